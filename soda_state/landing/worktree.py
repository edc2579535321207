"""An actor's lasting worktrees: one to work in, and one for its checks.

They are changed only by a caller that holds the actor's lock, and never by the writer.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from soda_state.core.context import QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed
from soda_state.git.index import PrivateIndex
from soda_state.git.runner import CallerRunner, GitRunner
from soda_state.landing.rows import safe_name
from soda_state.system import faults, files
from soda_state.system.git_folders import exclude
from soda_state.system.polling import poll

FOLDER = ".soda-worktrees"
_ORPHAN_SECONDS = 10.0  # For the git of a caller that was killed to finish.


def work_path(ctx: QueryContext, actor: str) -> Path:
    return ctx.root / FOLDER / "actors" / safe_name(actor)


def check_path(ctx: QueryContext, actor: str | None) -> Path:
    return ctx.root / FOLDER / "checks" / safe_name(actor or "no actor")


def lock_of(ctx: QueryContext, path: Path) -> files.FileLock:
    """One lock covers both worktrees of an actor."""
    folder = ctx.project.runtime / "actors"
    folder.mkdir(mode=0o700, exist_ok=True)
    return files.FileLock(folder / path.name)


@contextmanager
def actor_lock(ctx: PreparationContext, actor: str | None) -> Iterator[None]:
    with closing(lock_of(ctx, check_path(ctx, actor))) as lock:
        if not lock.acquire(wait=False):
            ctx.report("Waiting for another command of this actor")
            ctx.wait_until(lambda: lock.acquire(wait=False) or None)
        yield


@contextmanager
def scratch_index(runner: GitRunner) -> Iterator[PrivateIndex]:
    with tempfile.TemporaryDirectory(prefix="soda-index-") as folder:
        yield PrivateIndex(runner, Path(folder, "index"))


class Worktree(CallerRunner):
    ctx: PreparationContext

    def exists(self) -> bool:
        return (self.path / ".git").is_file() and (self.own_folder / "index").exists()

    def create(self, commit: str) -> None:
        """With a detached HEAD. It takes the place of one that was deleted."""
        if self.path.exists() and set(os.listdir(self.path)) - {".git"}:
            raise Failed(
                "bad_checkout",
                f"{self.path} is no longer a worktree of this repository. Run `git worktree "
                "repair` on it, or move it away; then try again.",
            )
        (self.path / ".git").unlink(missing_ok=True)
        exclude(self.shared_folder, f"/{FOLDER}/")
        self.ctx.report(f"Making the worktree {self.path}")
        add = ("worktree", "add", "--quiet", "--force", "--force", "--detach")
        CallerRunner(self.ctx, self.ctx.root).run(*add, str(self.path), commit)
        vars(self).pop("own_folder", None)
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
        poll(lambda: not (self.own_folder / "index.lock").exists(), _ORPHAN_SECONDS)

    def update_submodules(self) -> None:
        if (self.path / ".gitmodules").exists():
            git = self.attempt("submodule", "update", "--init", "--recursive", "--checkout")
            if git.status != 0:
                self.ctx.warn(f"The submodules in {self.path} were not updated: {git.error_text}")

    def marker(self, name: str) -> str | None:
        """A note that is kept with git's record of the worktree, and goes with it."""
        content = files.read(self.own_folder / f"soda-{name}")
        return None if content is None else content.decode()

    def set_marker(self, name: str, text: str | None) -> None:
        if text is None:
            (self.own_folder / f"soda-{name}").unlink(missing_ok=True)
        else:
            files.replace(self.own_folder / f"soda-{name}", text.encode())
