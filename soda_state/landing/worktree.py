"""Lasting worktrees: one for each actor to work in, and one for each slot that runs checks.

New ones go under the setting `worktree_root`. An attempt is not tied to that setting: git records
where each worktree is, and a marker beside that record names the attempt that it holds. So an
attempt stays in the folder in which it began, whatever the setting says later.

These worktrees are changed only by a caller that holds their lock, and never by the writer.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from soda_state.core.context import QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed
from soda_state.git import index_lock
from soda_state.git.plain_merge import git_subcommand, processes_in
from soda_state.git.runner import CallerRunner
from soda_state.landing.rows import AttemptRow, safe_name
from soda_state.system import faults, files
from soda_state.system.git_folders import own_git_folder
from soda_state.system.polling import poll

ACTORS, CHECKS = "actors", "checks"  # The two folders in `worktree_root`.

# The markers, which are files in git's record of a worktree and so are deleted with it.
ATTEMPT = "soda-attempt"  # The branch of the attempt whose files it holds, or empty for none.
IS_WHOLE = "soda-is-whole"  # A check's worktree has been made sure not to be sparse.
SETUP = "soda-setup"  # The `worktree_setup_command` that last succeeded, and its manifests' digest.

_ORPHAN_SECONDS = 10.0  # How long the git of a caller that was killed may take to finish.
_STALE_SECONDS = 2.0


def folder_name(actor: str | None) -> str:
    """A revert needs no actor, and still takes a lock."""
    return safe_name(actor or "no actor")


def work_path(ctx: QueryContext, actor: str) -> Path:
    """Where the actor's next attempt goes."""
    return ctx.project.worktree_root() / ACTORS / folder_name(actor)


def path_of(ctx: QueryContext, attempt: AttemptRow) -> Path:
    """The worktree that holds the attempt's files, or if none does, where one would be made."""
    holders = []
    for path, record in _records(ctx):
        with suppress(FileNotFoundError):  # Another caller may be removing that worktree.
            marker = record / ATTEMPT
            if marker.read_text() == attempt.branch and own_git_folder(path) == record:
                holders.append((marker.stat().st_mtime, path))
    # There are two if a worktree was lost, made again elsewhere, and then brought back.
    return max(holders)[1] if holders else work_path(ctx, attempt.actor)


def lasting_paths(ctx: QueryContext) -> set[Path]:
    """All actors' and checks' worktrees, under the present `worktree_root` or an earlier one."""
    root = ctx.project.worktree_root()
    return {
        path
        for path, record in _records(ctx)
        if path.parent.name in (ACTORS, CHECKS)
        if path.parent.parent == root or (record / ATTEMPT).exists() or (record / IS_WHOLE).exists()
    }


def lock_of(ctx: QueryContext, name: str) -> files.FileLock:
    """One lock covers all worktrees of an actor, since their folders have the same name."""
    folder = ctx.project.runtime / "actors"
    folder.mkdir(mode=0o700, exist_ok=True)
    return files.FileLock(folder / name)


def actor_lock(ctx: PreparationContext, actor: str | None) -> AbstractContextManager[None]:
    lock = lock_of(ctx, folder_name(actor))
    return holding(ctx, lock, "Waiting for another command of this actor")


@contextmanager
def holding(
    ctx: PreparationContext, lock: files.FileLock, progress: str, *, is_delay: bool = False
) -> Iterator[None]:
    """Take the lock, within the caller's time, and close it afterwards."""
    with closing(lock):
        if not lock.acquire(wait=False):
            ctx.report(progress, is_delay=is_delay)
            ctx.wait_until(lambda: lock.acquire(wait=False) or None)
        yield


class LastingWorktree(CallerRunner):
    def exists(self) -> bool:
        """False also for another repository's worktree, as two projects may share a root."""
        if not (self.path / ".git").is_file():
            return False
        is_ours = self.own_folder.parent == (self.shared_folder / "worktrees").resolve()
        return is_ours and (self.own_folder / "index").exists()

    def create(self, commit: str) -> None:
        """Make it with a detached HEAD. It takes the place of one whose folder was deleted."""
        self._clear_if_half_made()
        if self.path.exists() and set(os.listdir(self.path)) - {".git"}:
            raise Failed(
                "bad_checkout",
                f"{self.path} is not a worktree of this repository. If the repository has moved, "
                f"run `git worktree repair` in {self.ctx.root}. Otherwise move that folder away, "
                "or give this project a worktree_root of its own. Then try again.",
            )
        (self.path / ".git").unlink(missing_ok=True)
        self.ctx.report(f"Making the worktree {self.path}")
        add = ("worktree", "add", "--quiet", "--force", "--force", "--detach")
        CallerRunner(self.ctx, self.ctx.root).run(*add, str(self.path), commit)
        vars(self).pop("own_folder", None)  # The cached answer is from before there was a record.
        faults.point("attempt.worktree_added")

    def remove(self) -> None:
        """The folder is first renamed, so that nobody ever finds half of one."""
        trash = self.path.with_name(f".{self.path.name}.removing")
        if self.path.exists():
            shutil.rmtree(trash, ignore_errors=True)
            self.path.rename(trash)
        faults.point("attempt.worktree_renamed")
        shutil.rmtree(trash, ignore_errors=True)
        CallerRunner(self.ctx, self.ctx.root).run("worktree", "remove", "--force", str(self.path))

    def wait_for_git(self) -> None:
        """Wait for git's locks here, and clear those that a git that was killed has left."""
        locks = [*self.own_folder.glob("*.lock")]
        if self.uses_reftable:  # Its lock for branches is the whole repository's, and not ours.
            locks.append(self.ref_lock(None))
        elif branch := self.marker(ATTEMPT):
            locks.append(self.ref_lock(branch))
        poll(lambda: all(map(self._is_gone_or_cleared, locks)), _ORPHAN_SECONDS)

    def _is_gone_or_cleared(self, lock: Path) -> bool:
        """A git in another container cannot be seen, so a lock must also be some seconds old."""
        with suppress(FileNotFoundError):
            is_recent = abs(time.time() - lock.stat().st_mtime) < _STALE_SECONDS
            if is_recent or index_lock.is_signed(lock, self.ctx.project) or self._is_git_running():
                return False
            lock.unlink()
        return True

    def _is_git_running(self) -> bool:
        """A file system monitor and an editor's `cat-file` run all day, and hold no lock."""
        verbs = {git_subcommand(command_line) for _, command_line in processes_in(self.path)}
        return bool(verbs - {None, "fsmonitor--daemon", "cat-file"})

    def _clear_if_half_made(self) -> None:
        """Git keeps a worktree locked until it has written the files. Nobody has worked there."""
        if not (self.path / ".git").is_file():
            return
        record = self.own_folder
        is_ours = record.parent == (self.shared_folder / "worktrees").resolve()
        if is_ours and (record / "locked").exists() and not any(record.glob("soda-*")):
            poll(lambda: not self._is_git_running(), _ORPHAN_SECONDS)
            shutil.rmtree(self.path)

    def update_submodules(self) -> None:
        if (self.path / ".gitmodules").exists():
            git = self.attempt("submodule", "update", "--init", "--recursive", "--checkout")
            if git.status != 0:
                self.ctx.warn(f"The submodules in {self.path} were not updated: {git.error_text}")

    def marker(self, name: str) -> str:
        """Its text, which is empty if it has never been set."""
        return (files.read(self.own_folder / name) or b"").decode()

    def set_marker(self, name: str, text: str) -> None:
        if text != self.marker(name):
            files.replace(self.own_folder / name, text.encode())

    def held_branch(self) -> str | None:
        """The branch of the attempt whose files it holds."""
        return (self.exists() and self.marker(ATTEMPT)) or None


def _records(ctx: QueryContext) -> Iterator[tuple[Path, Path]]:
    """Each linked worktree's folder, with git's record of it. Reading them needs no run of git."""
    if ctx.location.git_folder is None:
        return
    for record in (ctx.location.git_folder / "worktrees").resolve().glob("*/"):
        if link := files.read(record / "gitdir"):
            yield Path(os.path.normpath(record / os.fsdecode(link).rstrip("\n"))).parent, record
