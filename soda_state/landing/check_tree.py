"""Giving a check's worktree the candidate's files, and nothing that an earlier check left.

Besides the tracked files it holds only what the setup made, as the setup left it; folders with a
`CACHEDIR.TAG`; what matches `check_keep`; and copies of the files of `.worktreeinclude`.
"""

import os
import shutil
import stat
from collections.abc import Container, Iterator
from contextlib import suppress

import msgspec

from soda_state.git.checkout import fields
from soda_state.git.status import read_status
from soda_state.landing import setup
from soda_state.landing.worktree import IS_WHOLE, LastingWorktree
from soda_state.settings import Settings
from soda_state.system import files

_RECORD = "soda-setup-made"  # In git's record of the worktree.
_FOLDER, _CACHE = "folder", "cache"

# Untracked paths, each with `_FOLDER`, `_CACHE`, or a file's size and the time of its last write.
Listing = dict[str, str]


class _Record(msgspec.Struct):
    """What the last setup made. While it runs, `digest` is empty."""

    digest: str = ""
    made: dict[bytes, str] = {}
    earlier_caches: list[bytes] | None = None  # Until it succeeds, any other cache may be its own.


def prepare(worktree: LastingWorktree, commit: str, settings: Settings) -> None:
    submodules = _check_out(worktree, commit)
    included = setup.included_files(worktree)
    spared = {*included, *_matching(worktree, settings.check_keep)}
    record, found = _read_record(worktree), _untracked(worktree, submodules, spared)
    made = {os.fsdecode(path): state for path, state in record.made.items()}
    caches = {path for path, state in found.items() if state == _CACHE and path not in made}
    if record.earlier_caches is not None:
        caches &= set(map(os.fsdecode, record.earlier_caches))

    line = settings.worktree_setup_command
    digest = setup.manifests_digest(worktree, line) if line else ""
    is_set_up = bool(line) and record.digest == digest and made.items() <= found.items()
    # A setup starts from nothing, since an installer may leave a dropped dependency in place.
    _remove(worktree, found, keep=caches | made.keys() if is_set_up else caches)
    setup.copy_in(worktree, included, overwrite=True)
    if not line:
        (worktree.own_folder / _RECORD).unlink(missing_ok=True)
    elif not is_set_up:
        _write_record(worktree, _Record(earlier_caches=list(map(os.fsencode, caches))))
        setup.run(worktree, settings)
        # Changes to tracked files fail the check. They would not be made again if this were kept.
        if not changed_files(worktree, commit):
            spared |= caches | _matching(worktree, settings.check_keep)
            made = _untracked(worktree, submodules, spared)
            _write_record(worktree, _Record(digest, {os.fsencode(p): made[p] for p in made}))


def changed_files(worktree: LastingWorktree, commit: str) -> set[str]:
    status = read_status(worktree, "--untracked-files=no", "--ignore-submodules=untracked")
    return {*status.staged, *status.unstaged, *(["HEAD"] if status.head != commit else [])}


def _check_out(worktree: LastingWorktree, commit: str) -> list[str]:
    """Make the tracked files the commit's, and give the folders of its submodules."""
    if worktree.exists():
        worktree.wait_for_git()
        worktree.run("checkout", "--quiet", "--force", "--detach", commit, "--")
    else:
        worktree.create(commit)
    # A new worktree inherits the main checkout's patterns, but a check needs the whole tree.
    if not worktree.marker(IS_WHOLE):
        if worktree.find("config", "--type=bool", "core.sparseCheckout") == "true":
            worktree.run("sparse-checkout", "disable")
        worktree.set_marker(IS_WHOLE, "yes")
    if not (worktree.path / ".gitmodules").exists():
        return []
    each = ("submodule", "foreach", "--quiet", "--recursive")
    worktree.attempt(*each, "git reset --quiet --hard")
    worktree.update_submodules()
    return fields(worktree.attempt(*each, r'printf "%s\0" "$displaypath"').stdout)


def _matching(worktree: LastingWorktree, patterns: list[str]) -> set[str]:
    if not patterns:
        return set()
    options = (f"--exclude={pattern}" for pattern in patterns)
    listed = fields(worktree.read("ls-files", "-z", "--others", "--ignored", *options))
    return {path.rstrip("/") for path in listed}


def _untracked(worktree: LastingWorktree, submodules: list[str], spared: Container[str]) -> Listing:
    """Each folder comes before what it holds. What a cache holds is not listed."""

    def walk(path: str) -> Iterator[tuple[str, str]]:
        if path in spared:
            return
        whole = f"{worktree.path}/{path}"
        found = os.lstat(whole)
        if not stat.S_ISDIR(found.st_mode):
            yield path, f"{found.st_size} {found.st_mtime_ns}"
        elif os.path.isfile(f"{whole}/CACHEDIR.TAG"):
            yield path, _CACHE
        else:
            yield path, _FOLDER
            _open_up(whole, found)
            for name in os.listdir(whole):
                yield from walk(f"{path}/{name}")

    listing: Listing = {}
    for folder in ("", *submodules):
        others = worktree.at(worktree.path / folder).read("ls-files", "-z", "-o", "--directory")
        for top in fields(others):
            listing.update(walk(os.path.join(folder, top.rstrip("/"))))
    return listing


def _remove(worktree: LastingWorktree, found: Listing, keep: Container[str]) -> None:
    for path, state in reversed(found.items()):
        if path in keep:
            continue
        whole = f"{worktree.path}/{path}"
        if state == _CACHE:
            for folder, _, _ in os.walk(whole):
                _open_up(folder, os.lstat(folder))
            shutil.rmtree(whole)
        elif state != _FOLDER:
            os.unlink(whole)
        elif not os.listdir(whole):
            os.rmdir(whole)


def _open_up(folder: str, found: os.stat_result) -> None:
    """Some tools, such as Go's, make folders that their owner may not delete from."""
    if found.st_mode & stat.S_IRWXU != stat.S_IRWXU:
        os.chmod(folder, found.st_mode | stat.S_IRWXU)


def _read_record(worktree: LastingWorktree) -> _Record:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.msgpack.decode((worktree.own_folder / _RECORD).read_bytes(), type=_Record)
    return _Record()


def _write_record(worktree: LastingWorktree, record: _Record) -> None:
    files.replace(worktree.own_folder / _RECORD, msgspec.msgpack.encode(record))
