"""Keeping plain git out while `trc` writes its file, which git could overwrite or stash."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from soda_state.errors import Busy
from soda_state.git.index_lock import held, is_signed, release, take
from soda_state.project.folder import Project
from soda_state.system.git_folders import abort_command, own_git_folder, rebase_or_merge


def obstacle(project: Project, root: Path) -> Busy | None:
    """Why the file cannot be written now."""
    git_folder = own_git_folder(root)
    lock = git_folder / "index.lock"
    if os.path.lexists(lock) and not is_signed(lock, project) and os.path.lexists(lock):
        return held(lock)
    if verb := rebase_or_merge(git_folder):
        return Busy(
            "locked",
            f"A {verb} is under way in {root}, and could undo a change to the tasks. Finish it, or "
            f"run `{abort_command(git_folder, verb)}`; then try again.",
        )
    return None


@contextmanager
def holding(project: Project, root: Path) -> Iterator[None]:
    """Within a git command of ours, the lock is held already."""
    if is_signed(own_git_folder(root) / "index.lock", project):
        yield
        return
    try:
        take(project, root)
        if busy := obstacle(project, root):
            raise busy
        yield
    finally:
        release(project)
