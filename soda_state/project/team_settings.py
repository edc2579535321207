"""Finding the version of `soda.toml` that counts, and keeping the last one that was read.

It is the target's, so that a change to it cannot judge itself, or else the main checkout's. Nearly
every command asks, so git and the TOML parser run only when a stamp of the files has changed.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from soda_state.errors import Failed, SodaError
from soda_state.project.checkouts import Location
from soda_state.settings import TEAM_FILE
from soda_state.system import files
from soda_state.system.git_folders import own_git_folder

S = TypeVar("S", bound=msgspec.Struct)

# An edit that is in no commit cannot remove these, because landings would then go unchecked.
_GUARDS = ("check_command", "require_review")
_GIT_SECONDS = 60
_MAX_TARGETS = 100


class TeamSettings(msgspec.Struct):
    """The values of the last sound version."""

    values: dict[str, Any] = {}
    source: str = ""
    tip: str | None = None  # The target's tip when they were first read.
    problem: str | None = None  # Why the version that should count now cannot be read.
    # The targets that have been seen with no settings. Another branch's do not carry over to them,
    # or looking at a stranger's branch would leave its commands to be run.
    targets_without: list[str] = []


class _Cached(msgspec.Struct):
    stamp: str
    team: TeamSettings


class TeamSettingsStore:
    def __init__(self, state_folder: Path, runtime: Path) -> None:
        self._kept_file = state_folder / "team-settings.json"
        # The cache changes with every commit, so it is a file of its own, which is never synced.
        self._cache_file = runtime / "team-settings"
        self.is_read_only = False

    def last_read(self) -> TeamSettings:
        return _load(self._kept_file, TeamSettings) or TeamSettings()

    def read(
        self, location: Location, branch: str | None, origin: Mapping[str, str]
    ) -> TeamSettings:
        """For the target `branch`, or with None, for whatever the main checkout is on."""
        branch = branch or _checked_out(location)
        stamp, cached = _stamp(location, branch), _load(self._cache_file, _Cached)
        if cached and cached.stamp == stamp:
            return cached.team
        kept = self.last_read()
        try:
            team = _Reader(location, branch, origin).read(kept)
        except (SodaError, OSError) as error:  # This may pass, so it is not cached.
            return replace(kept, problem=f"{TEAM_FILE} cannot be read: {error}")
        if self.is_read_only:
            return team
        with suppress(OSError):  # A caller in a sandbox may only read the state folder.
            if replace(team, tip=kept.tip, problem=kept.problem) != kept:
                files.replace(self._kept_file, msgspec.json.encode(team))
            files.replace_unsynced(self._cache_file, msgspec.json.encode(_Cached(stamp, team)))
        return team


class _Reader:
    def __init__(self, location: Location, branch: str | None, origin: Mapping[str, str]) -> None:
        self._location, self._branch, self._origin = location, branch, origin

    def read(self, kept: TeamSettings) -> TeamSettings:
        tip, content = self._committed()
        name = self._target_name()
        others = [target for target in kept.targets_without if target != name][-_MAX_TARGETS:]
        if content is not None:
            team = _parsed(content, f"{TEAM_FILE} on {name}", tip, kept)
            return replace(team, targets_without=others)
        is_without = name in kept.targets_without or not kept.values
        if is_without or (tip and self._was_removed_by_a_commit(kept.tip, tip)):
            kept = TeamSettings(targets_without=[*others, name])
        remembered = replace(kept, source=f"{TEAM_FILE} as last read", problem=None)
        content = files.read(self._location.root / TEAM_FILE)
        if content is None or self._may_be_a_strangers():
            return remembered
        team = _parsed(content, f"{TEAM_FILE} in the main checkout", tip, kept)
        if any(kept.values.get(name) and not team.values.get(name) for name in _GUARDS):
            return remembered
        return team

    def _may_be_a_strangers(self) -> bool:
        """Whether the working file is as a branch other than the target or the default has it.

        Its lines would be run, so merely looking at somebody's branch must not bring them in.
        """
        if self._location.git_folder is None:
            return False
        if self._git("--no-optional-locks", "status", "--porcelain", "--ignored", "--", TEAM_FILE):
            return False
        checked_out = os.fsdecode(self._git("branch", "--show-current")).strip()
        default = self._git(
            "for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/origin/HEAD"
        )
        return checked_out not in (os.fsdecode(default).split() or ["main", "master"])

    def _target_name(self) -> str:
        branch = self._branch
        if branch is None and self._location.git_folder:
            branch = os.fsdecode(self._git("branch", "--show-current")).strip()
        return os.fsencode(branch or "HEAD").decode(errors="replace")

    def _committed(self) -> tuple[str | None, bytes | None]:
        """The target's tip and its file, each None if there is none."""
        if self._location.git_folder is None or "\n" in (self._branch or ""):
            return None, None
        ref = f"refs/heads/{self._branch}" if self._branch else "HEAD"
        # The file is asked for last, so that all after its header is its content.
        asked = f"info {ref}\ncontents {ref}:{TEAM_FILE}\n"
        output = self._git("cat-file", "--batch-command", stdin=os.fsencode(asked))
        tip, blob, content = output.split(b"\n", 2)
        commit = tip.split()[0].decode() if b" commit " in tip else None
        return commit, content[:-1] if b" blob " in blob else None

    def _was_removed_by_a_commit(self, earlier_tip: str | None, tip: str) -> bool:
        """A switch or a reset to a commit from before the file existed does not count."""
        since = [f"^{earlier_tip}"] if earlier_tip else []
        options = ("--max-count=1", "--ignore-missing")
        return bool(self._git("rev-list", *options, tip, *since, "--", TEAM_FILE))

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        from soda_state.system import environment, processes

        git = processes.run(
            ["git", *args],
            cwd=self._location.root,
            env=environment.from_origin(self._origin),
            stdin=stdin,
            timeout_seconds=_GIT_SECONDS,
        )
        if git.status != 0:
            raise Failed("git_failed", git.error_text)
        return git.stdout


def _parsed(content: bytes, source: str, tip: str | None, kept: TeamSettings) -> TeamSettings:
    from soda_state.project import soda_toml

    try:
        return TeamSettings(soda_toml.parse(content, source), source, tip)
    except Failed as error:
        return replace(kept, problem=error.message)


def _checked_out(location: Location) -> str | None:
    """None for a detached HEAD, and under reftable, whose HEAD file holds a placeholder."""
    head = os.fsdecode(_content(own_git_folder(location.root) / "HEAD")).strip()
    branch = head.removeprefix("ref: refs/heads/")
    return None if branch in (head, ".invalid") else branch


def _stamp(location: Location, branch: str | None) -> str:
    """It changes whenever the target's tip or the main checkout's file may have."""
    parts: list[object] = [location.root, branch, files.version(location.root / TEAM_FILE)]
    if shared := location.git_folder:
        own = own_git_folder(location.root)
        ref = os.fsencode(f"ref: refs/heads/{branch}") if branch else _content(own / "HEAD")
        for _ in range(5):  # Git follows symbolic refs no further than this.
            if ref.startswith(b"ref: "):
                parts.append(ref)
                ref = _content(shared / os.fsdecode(ref.removeprefix(b"ref: ").strip()))
        parts.append(ref or files.version(shared / "packed-refs"))
        if not ref:
            parts += [_content(folder / "reftable" / "tables.list") for folder in (shared, own)]
    return ascii(parts)


def _content(path: Path) -> bytes:
    with suppress(OSError, ValueError):
        return path.read_bytes()
    return b""


def _load(path: Path, shape: type[S]) -> S | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=shape)
    return None
