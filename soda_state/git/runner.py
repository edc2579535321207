"""Running git so that it may be killed at any moment, and knowing afterwards what it did."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from soda_state.core.context import CommandContext
from soda_state.core.preparation import PreparationContext
from soda_state.errors import CannotRunHere, Failed
from soda_state.git import locks
from soda_state.git.checkout import HEADS, Checkout, as_input, is_limit_of_process
from soda_state.git.locks import Locks
from soda_state.project import index_lock
from soda_state.system import faults, files, worktree_races
from soda_state.system.processes import Finished

T = TypeVar("T")

_SETTINGS = (
    "core.fsync=added,reference",  # What a receipt reports must outlive a power cut.
    "core.fsyncMethod=batch",
    "core.logAllRefUpdates=true",  # The reflog is how a change is recognised after a crash.
    "i18n.commitEncoding=UTF-8",
    "maintenance.auto=false",  # It would run on in the background, with our private index.
    "rerere.enabled=false",
    "submodule.recurse=false",
)
OPTIONS = [word for setting in _SETTINGS for word in ("-c", setting)]
_CHANGE_REFS = ("checkout", "merge", "update-ref")  # Of those that a preparation runs.
_REFTABLE_IS_LOCKED = b"cannot lock references"


class GitRunner(Checkout):
    """A checkout that a command changes. A handler gets its first from `open_runner`.

    A preparation makes its own, and leaves refs and the real index to the writer.
    """

    ctx: CommandContext | PreparationContext

    @property
    def writer(self) -> CommandContext:
        """The context, for a step that only the writer may take."""
        assert isinstance(self.ctx, CommandContext), "A preparation may not do this."
        return self.ctx

    @property
    def caller(self) -> PreparationContext:
        """The context, for a step of a preparation."""
        assert isinstance(self.ctx, PreparationContext), "The writer may not do this."
        return self.ctx

    def attempt(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        takes: Locks | None = None,
    ) -> Finished:
        """Run git, whatever its exit status. `takes` lists the shared locks that it will need."""
        is_caller = isinstance(self.ctx, PreparationContext)
        if is_caller and args[0] in _CHANGE_REFS and self.uses_reftable:
            return self._attempt_with_reftable(args, env, stdin)
        argv = ["git", *OPTIONS, *args]
        if not takes:
            return self._start(argv, env, stdin)
        argv = locks.watch(argv, takes, self.writer.project, self.timeout_seconds)
        faults.point("git.before_change")
        try:
            git = self._start(argv, env, stdin)
        except Failed as error:
            error.message = error.message.replace(f"`{argv[0]}`", f"`git {args[0]}`")
            raise
        finally:
            locks.clear_ref_locks(self.ctx.project)
        faults.point("git.changed")
        if git.status != 0 and not is_limit_of_process(git):
            self._raise_if_locked_out(git, takes)
        for folder in {lock.parent for lock in takes}:  # Git syncs a ref, but not its new name.
            with suppress(FileNotFoundError, NotADirectoryError):
                files.sync_folder(folder)
        return git

    def run(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        takes: Locks | None = None,
    ) -> bytes:
        return self.output_of(self.attempt(*args, stdin=stdin, env=env, takes=takes), args[0])

    def _attempt_with_reftable(
        self, args: Sequence[str], env: Mapping[str, str] | None, stdin: bytes
    ) -> Finished:
        """All refs share one lock, so a caller contends for it even over a branch of its own."""
        lock = self.ref_lock("any")
        locks.wait_for(self.caller, [lock])
        lock_timeout = f"reftable.lockTimeout={index_lock.FOREIGN_LOCK_SECONDS * 1000:.0f}"
        git = self._start(["git", *OPTIONS, "-c", lock_timeout, *args], env, stdin)
        if git.status != 0:
            self._raise_if_locked_out(git, [lock])
        return git

    def _raise_if_locked_out(self, git: Finished, needed: Collection[Path]) -> None:
        for lock in needed:
            if self.uses_reftable and not os.access(lock.parent, os.W_OK):  # Git gives no cause.
                raise CannotRunHere("git_failed", f"This process may not write in {lock.parent}.")
            is_named = os.fsencode(lock) in git.stderr and b"Unable to create" in git.stderr
            if is_named or _REFTABLE_IS_LOCKED in git.stderr:
                raise locks.held(lock)

    def _start(self, argv: list[str], env: Mapping[str, str] | None, stdin: bytes) -> Finished:
        run = (
            self.ctx.run
            if isinstance(self.ctx, PreparationContext)
            else partial(self.ctx.run, inherit=self.environment)
        )
        return worktree_races.retrying(lambda: run(argv, cwd=self.path, env=env, stdin=stdin))

    def ref_locks(self, branch: str | None, content: str | None) -> Locks:
        """What git locks to move a branch, or a detached HEAD. None stands for any content."""
        lock, head = self.ref_lock(branch), self.ref_lock(None)
        if self.uses_reftable:
            return {lock: None, head: None}
        return {lock: content, head: ""} if branch and branch == self.branch() else {lock: content}

    def move_branch(self, branch: str, old: str | None, new: str, reason: str) -> None:
        """It fails unless the branch is at `old`, or for None, does not exist."""
        self.run(
            *("update-ref", "-m", reason, HEADS + branch, new, old or ""),
            takes=self.ref_locks(branch, new),
        )

    def advance_own_branch(self, branch: str, old: str, new: str, reason: str) -> None:
        """`move_branch` for the one checked out here. As a merge does, it sets ORIG_HEAD."""
        takes: dict[Path, str | None] = {self.ref_lock(branch): None, self.ref_lock(None): None}
        if not self.uses_reftable:
            contents = {self.ref_lock(branch): new, self.ref_lock(None): ""}
            takes = {**contents, self.own_folder / "ORIG_HEAD.lock": old}
        updates = [f"update {HEADS}{branch}", new, old, "update ORIG_HEAD", old, ""]
        self.run("update-ref", "-m", reason, "-z", "--stdin", stdin=as_input(updates), takes=takes)

    def logged(self, branch: str | None, mark: str) -> str | None:
        """The commit that we put on a branch with this reflog mark, if the branch moved to it."""
        ref = HEADS + branch if branch else "HEAD"
        log = self.ask(
            *("log", "--walk-reflogs", "--no-show-signature", "--format=%H", "--max-count=1"),
            *("--fixed-strings", f"--grep-reflog={mark}", ref, "--"),
        )
        commit = log.stdout.decode().strip()
        # Git writes the log just before it moves the branch, and may be killed in between.
        return commit if commit and self.is_ancestor(commit, ref) else None

    def identity(self) -> dict[str, str]:
        """The caller is the author, and also the committer if git finds no identity here."""
        origin = self.ctx.envelope.origin
        if "author_name" not in origin:
            return {}
        has_own = self.ask("var", "GIT_COMMITTER_IDENT").status == 0
        return {
            f"GIT_{role}_{part.upper()}": origin.get(f"author_{part}", "").replace("\0", "")
            for role in (["AUTHOR"] if has_own else ["AUTHOR", "COMMITTER"])
            for part in ("name", "email")
        }


def open_runner(ctx: CommandContext) -> GitRunner:
    """The caller's checkout, after removing stale locks that a crashed writer left."""
    locks.clear_ref_locks(ctx.project)
    index_lock.release(ctx.project)
    return GitRunner(ctx)


class Plans(Generic[T]):
    """One command's intents. If a try had no effect, the next plans again from the new state."""

    def __init__(self, ctx: CommandContext, shape: type[T], name: str = "git") -> None:
        self._ctx, self._shape, self._name, self._count = ctx, shape, name, 0
        self.last: T | None = None
        while (plan := ctx.recall(f"{name}.{self._count}", shape)) is not None:
            self.last, self._count = plan, self._count + 1

    def intend(self, plan: T) -> T:
        self._ctx.intend(f"{self._name}.{self._count}", self._shape, lambda: plan)
        self._count += 1
        return plan


def new_mark() -> str:
    """Goes into the reflog, to tell our change from anyone else's."""
    return f"soda-state {os.urandom(6).hex()}"
