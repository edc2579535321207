"""Running git so that it may be killed at any moment, and knowing afterwards what it did."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from soda_state.core.context import HOOK_RECORD_VARIABLE, CommandContext
from soda_state.core.preparation import PreparationContext, wait_is_over
from soda_state.errors import CannotRunHere, Failed
from soda_state.git import index_lock, locks
from soda_state.git.checkout import HEADS, Checkout, as_input, is_limit_of_process
from soda_state.git.locks import Locks
from soda_state.system import faults, files, worktree_races
from soda_state.system.processes import Finished

T = TypeVar("T")

HOOK_RECORD = "soda-state-hook"

_SETTINGS = (
    "core.fsync=added,reference",  # What a receipt reports must outlive a power cut.
    "core.fsyncMethod=batch",
    "core.logAllRefUpdates=true",  # The reflog is how a change is recognised after a crash.
    "i18n.commitEncoding=UTF-8",
    "maintenance.auto=false",  # Maintenance would run on with our private index.
    "rerere.enabled=false",
    "submodule.recurse=false",
)
OPTIONS = [word for setting in _SETTINGS for word in ("-c", setting)]
_CHANGE_REFS = {"checkout", "commit", "merge", "update-ref"}  # Of those that a preparation runs.
_GRACE_SECONDS = 1.0  # For a hook that reaches its time limit to be stopped.
_REFTABLE_IS_LOCKED = b"cannot lock references"


class GitRunner(Checkout, ABC):
    """A checkout in which git may write objects and private files, and run hooks and filters.

    Work that either side can do, such as building a commit, takes one of these.
    """

    def attempt(
        self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> Finished:
        """Run git, whatever its exit status."""
        return worktree_races.retrying(lambda: self._start(["git", *OPTIONS, *args], env, stdin))

    def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        return self.output_of(self.attempt(*args, stdin=stdin, env=env), args[0])

    @abstractmethod
    def start_hook(self, argv: list[str], env: Mapping[str, str]) -> Finished:
        """Run a hook so that others can wait for it if this process dies."""

    @abstractmethod
    def wait_for_turn(self, wait: Callable[[float], bool]) -> None:
        """Wait for another command here. `wait` is given seconds, and says if that has ended."""

    @abstractmethod
    def _start(self, argv: list[str], env: Mapping[str, str] | None, stdin: bytes) -> Finished: ...

    @property
    def hook_record(self) -> Path:
        """The file that names the hook that a caller is running here."""
        return self.own_folder / HOOK_RECORD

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

    def _raise_if_locked_out(self, git: Finished, needed: Collection[Path]) -> None:
        for lock in needed:
            if self.uses_reftable and not os.access(lock.parent, os.W_OK):  # Git gives no cause.
                raise CannotRunHere("git_failed", f"This process may not write in {lock.parent}.")
            is_named = os.fsencode(lock) in git.stderr and b"Unable to create" in git.stderr
            if is_named or _REFTABLE_IS_LOCKED in git.stderr:
                raise locks.held(lock)


class CallerRunner(GitRunner):
    """Git in a waiting caller's process. It leaves shared branches and indexes to the writer."""

    ctx: PreparationContext

    def __init__(self, ctx: PreparationContext, path: Path | None = None) -> None:
        super().__init__(ctx, path)

    def attempt(
        self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> Finished:
        verb = args[2] if args[0] == "-c" else args[0]
        if not (verb in _CHANGE_REFS and self.uses_reftable):
            return super().attempt(*args, stdin=stdin, env=env)
        # All refs share one lock, so a caller contends for it even over a branch of its own.
        lock = self.ref_lock("any")
        locks.wait_for(self.ctx, [lock])
        lock_timeout = f"reftable.lockTimeout={index_lock.FOREIGN_LOCK_SECONDS * 1000:.0f}"
        git = super().attempt("-c", lock_timeout, *args, stdin=stdin, env=env)
        if git.status != 0:
            self._raise_if_locked_out(git, [lock])
        return git

    def start_hook(self, argv: list[str], env: Mapping[str, str]) -> Finished:
        env = {**env, HOOK_RECORD_VARIABLE: f"{self.ctx.project.id}:{self.hook_record}"}
        return self.ctx.run(argv, cwd=self.path, env=env, record=self.hook_record)

    def wait_for_turn(self, wait: Callable[[float], bool]) -> None:
        if not wait(0):
            self.ctx.report(f"Waiting for another command in {self.path}")
            if not wait(self.ctx.seconds_left):
                raise wait_is_over()

    def _start(self, argv: list[str], env: Mapping[str, str] | None, stdin: bytes) -> Finished:
        return self.ctx.run(argv, cwd=self.path, env=env, stdin=stdin)


class WriterRunner(GitRunner):
    """Git in the writer, where it may move refs. A handler gets its first from `open_runner`."""

    ctx: CommandContext

    def __init__(self, ctx: CommandContext, path: Path | None = None) -> None:
        super().__init__(ctx, path)

    def run(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        takes: Locks | None = None,
    ) -> bytes:
        """`takes` lists the shared locks that git will need, which are cleared if it is killed."""
        if not takes:
            return super().run(*args, stdin=stdin, env=env)
        argv = locks.watch(["git", *OPTIONS, *args], takes, self.ctx.project, self.timeout_seconds)
        faults.point("git.before_change")
        try:
            git = worktree_races.retrying(lambda: self._start(argv, env, stdin))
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
        return self.output_of(git, args[0])

    def start_hook(self, argv: list[str], env: Mapping[str, str]) -> Finished:
        return self._start(argv, env, b"")

    def wait_for_turn(self, wait: Callable[[float], bool]) -> None:
        """The writer needs a limit too, because a caller that is suspended keeps its lock."""
        if not wait(self.timeout_seconds + _GRACE_SECONDS):
            raise Failed(
                "locked",
                f"Another caller has been running hooks in {self.path} for longer than "
                "child_timeout_seconds. If it is suspended, resume or end it; then try again.",
            )

    def _start(self, argv: list[str], env: Mapping[str, str] | None, stdin: bytes) -> Finished:
        return self.ctx.run(argv, cwd=self.path, env=env, stdin=stdin, inherit=self.environment)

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


def open_runner(ctx: CommandContext) -> WriterRunner:
    """The caller's checkout, after removing stale locks that a crashed writer left."""
    locks.clear_ref_locks(ctx.project)
    index_lock.release(ctx.project)
    return WriterRunner(ctx)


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
    """A mark for the reflog, by which we tell our change from anyone else's."""
    return f"soda-state {os.urandom(6).hex()}"
