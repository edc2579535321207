"""Reading one checkout through git. Nothing here takes a lock or writes."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from soda_state.commands.parsing import suggest
from soda_state.core.context import CommandContext, QueryContext
from soda_state.errors import CannotRunHere, Failed, Rejected
from soda_state.system import environment, processes, worktree_races
from soda_state.system.git_folders import abort_command, own_git_folder, rebase_or_merge
from soda_state.system.processes import Finished

HEADS = "refs/heads/"

# How git says that the fault lies with the process that ran it, such as one in a sandbox.
_LIMITS_OF_PROCESS = (
    b"Cannot allocate memory",
    b"insufficient permission",
    b"Operation not permitted",
    b"Out of memory",
    b"Permission denied",
    b"Read-only file system",
)

_UNFINISHED_REFS = {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


class Checkout:
    """The working tree whose top is `path`; by default the caller's."""

    def __init__(self, ctx: QueryContext, path: Path | None = None) -> None:
        if ctx.location.git_folder is None:
            raise Rejected(
                "bad_checkout",
                f"{ctx.root} is not a git repository. Run `git init` there.",
            )
        self.ctx = ctx
        self.path = path or ctx.location.checkout
        self.shared_folder = ctx.location.git_folder
        self.is_main = self.path == ctx.root
        self.timeout_seconds = ctx.project.settings().child_timeout_seconds

    def at(self, path: Path) -> Self:
        """Another checkout of the same repository."""
        return type(self)(self.ctx, path)

    @cached_property
    def environment(self) -> Mapping[str, str]:
        """What git inherits. The writer may be any caller, whose variables must not count."""
        if not isinstance(self.ctx, CommandContext):
            return os.environ
        envelope = self.ctx.envelope
        return environment.from_origin({} if envelope.remote else envelope.origin)

    @cached_property
    def own_folder(self) -> Path:
        return own_git_folder(self.path)

    @cached_property
    def uses_reftable(self) -> bool:
        return (self.shared_folder / "reftable").is_dir()

    @cached_property
    def is_sparse(self) -> bool:
        has_patterns = (self.own_folder / "info" / "sparse-checkout").exists()
        return has_patterns and self.is_set("core.sparseCheckout")

    def is_set(self, setting: str) -> bool:
        return self.find("config", "--type=bool", setting) == "true"

    def ref_lock(self, branch: str | None) -> Path:
        """What git locks to change a branch, or for None, this checkout's HEAD."""
        folder = self.shared_folder if branch else self.own_folder
        if self.uses_reftable:
            return folder / "reftable" / "tables.list.lock"
        return folder / (f"{HEADS}{branch}.lock" if branch else "HEAD.lock")

    @cached_property
    def empty_tree(self) -> str:
        return self.line("hash-object", "-t", "tree", "--stdin")

    def ask(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> Finished:
        run_git = partial(
            processes.run,
            ["git", *args],
            cwd=self.path,
            env={"GIT_OPTIONAL_LOCKS": "0", **(env or {})},
            stdin=stdin,
            timeout_seconds=self.timeout_seconds,
            inherit=self.environment,
        )
        return worktree_races.retrying(run_git)

    def read(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        return self.output_of(self.ask(*args, stdin=stdin, env=env), args[0])

    def line(self, *args: str) -> str:
        return os.fsdecode(self.read(*args)).rstrip("\n")

    def find(self, *args: str) -> str | None:
        """The line that git prints, or None where it answers no with exit status 1."""
        git = self.ask(*args)
        if git.status == 1:
            return None
        return os.fsdecode(self.output_of(git, args[0])).rstrip("\n")

    def output_of(self, git: Finished, verb: str) -> bytes:
        if git.status != 0:
            kind = CannotRunHere if is_limit_of_process(git) else Failed
            raise kind("git_failed", f"`git {verb}` failed in {self.path}: {git.error_text}")
        return git.stdout

    def branch(self) -> str | None:
        ref = self.find("symbolic-ref", "--quiet", "HEAD")
        return ref and ref.removeprefix(HEADS)

    def find_commit(self, name: str) -> str | None:
        if "\0" in name or name.startswith(("-", "^")):
            return None
        # Git fails, rather than exits with 1, on some names: `@{upstream}` if there is none.
        git = self.ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        if git.status != 0 and git.stderr:
            self.read("rev-parse", "--git-dir")  # The repository itself may be at fault.
        return git.stdout.decode().strip() if git.status == 0 else None

    def commit_of(self, name: str) -> str:
        if commit := self.find_commit(name):
            return commit
        if name == "HEAD":
            raise Rejected("not_found", f"{self.path} has no commits yet. Make one first.")
        raise Rejected(
            "not_found", f"{name!r} names no commit. Give a branch, a tag or a commit's id."
        )

    def branches(self) -> dict[str, str]:
        """The commit of each local branch."""
        lines = self.read("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", HEADS)
        return dict(os.fsdecode(line).split(" ") for line in lines.splitlines())

    def tip_of(self, branch: str) -> str:
        """The commit of a local branch: never a tag, a file or an expression such as `main~1`."""
        branches = self.branches()
        if branch in branches:
            return branches[branch]
        hint = suggest(branch, branches) or " `soda-state git branch` creates one."
        raise Rejected("not_found", f"There is no branch {branch!r}.{hint}")

    def content_of(self, path: str, blob: str) -> bytes:
        """A blob as git would write it to this path."""
        return self.read("cat-file", "--filters", f"--path={path}", blob)

    def read_blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        """The blobs as they are stored, by their ids, in at most one run of git."""
        asked = "\n".join(set(ids)).encode()
        output = self.read("cat-file", "--batch", stdin=asked) if asked else b""
        blobs, start = {}, 0
        while start < len(output):
            end = output.index(b"\n", start)
            id, _, size = output[start:end].decode().split()
            start = end + 1 + int(size) + 1
            blobs[id] = output[end + 1 : start - 1]
        return blobs

    def log(self, shape: str, *args: str) -> list[str]:
        """Each commit in the format `shape`, whatever a person has configured for `git log`."""
        plain = ("-z", "--no-show-signature", "--encoding=UTF-8")
        return fields(self.read("log", *plain, f"--format={shape}", *args, "--"))

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", commit, of).status == 0

    def is_referenced(self, commit: str) -> bool:
        """Whether a branch or a tag keeps the commit from being lost."""
        return bool(self.read("for-each-ref", "--count=1", f"--contains={commit}"))

    def unfinished(self) -> str | None:
        """The git operation that somebody is in the middle of here, such as a rebase."""
        if verb := rebase_or_merge(self.own_folder):
            return verb
        for name, verb in _UNFINISHED_REFS.items():
            if self.find_commit(name) if self.uses_reftable else (self.own_folder / name).exists():
                return verb
        return None

    def require_finished(self, *, but: str | None = None) -> None:
        if (verb := self.unfinished()) and verb != but:
            abort = abort_command(self.own_folder, verb)
            raise Rejected(
                "wrong_status",
                f"A {verb} is under way in {self.path}. Finish it, or run `{abort}`.",
                {"under_way": verb},
            )


def is_limit_of_process(git: Finished) -> bool:
    return any(words in git.stderr for words in _LIMITS_OF_PROCESS)


def fields(output: bytes) -> list[str]:
    """The fields of output made with `-z`. Paths need not be UTF-8, and survive as they are."""
    return os.fsdecode(output).split("\0")[:-1]


def as_input(lines: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(line) + b"\0" for line in lines)


def shown(name: str) -> str:
    """A name from git as valid Unicode, for a result or a message."""
    return os.fsencode(name).decode(errors="backslashreplace")


def refusal_over(paths: Iterable[str]) -> tuple[str, dict[str, list[str]]]:
    """The first few paths for an error's message, and all of them for its details."""
    names = sorted(map(shown, paths))
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return ", ".join(names[:20]) + more, {"paths": names}
