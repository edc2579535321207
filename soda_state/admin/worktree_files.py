"""The project's own worktrees, and copying the files in them that no commit holds."""

import shutil
from contextlib import suppress
from pathlib import Path

from soda_state.admin import archive
from soda_state.git.checkout import Checkout, fields
from soda_state.git.resolve_paths import Registered, list_worktrees
from soda_state.git.status import read_status
from soda_state.landing import unwanted
from soda_state.landing.worktree import CHECKS, lasting_paths
from soda_state.system.git_folders import own_git_folder

_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")


def own_worktrees(main: Checkout) -> list[Registered]:
    root, lasting = main.ctx.project.worktree_root(), lasting_paths(main.ctx)
    added = main.ctx.db.execute(
        "SELECT json_extract(result, '$.path') FROM receipts WHERE kind = 'worktree.add'"
    )
    named = {Path(path) for (path,) in added if path}
    # A root that a person chose may also hold worktrees of their own.
    is_default_root = root == main.ctx.project.resolve_worktree_root(None)
    return [
        one
        for one in list_worktrees(main)
        if not one.is_main and not _is_anothers(main, one.path)
        if one.path in lasting
        or (one.path.is_relative_to(root) and (is_default_root or one.path in named))
    ]


def _is_anothers(main: Checkout, path: Path) -> bool:
    """A copy of a repository still lists the worktrees of the original."""
    record = own_git_folder(path)
    return record.is_dir() and not record.parent.parent.samefile(main.shared_folder)


def worked_in(main: Checkout, worktrees: list[Registered]) -> list[Checkout]:
    """Those that are there, other than the checks'."""
    paths = (one.path for one in worktrees if one.path.parent.name != CHECKS)
    return [main.at(path) for path in paths if (path / ".git").exists()]


def copy_uncommitted(worktree: Checkout, backup: Path) -> None:
    _copy(worktree, read_status(worktree).uncommitted, backup)


def copy_ignored(worktree: Checkout, backup: Path) -> None:
    _copy(worktree, set(fields(worktree.read(*_IGNORED))), backup)


def _copy(worktree: Checkout, paths: set[str], backup: Path) -> None:
    """Caches and installs are left out, since they can be made again."""
    folder = backup / "worktrees" / worktree.path.parent.name / worktree.path.name
    for path in paths.difference(unwanted.caches(worktree, paths, "HEAD")):
        source, target = worktree.path / path, folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # An agent may be at work there.
            if path.endswith("/"):  # Git does not list the files of a repository of its own.
                archive.copy_outputs(source, target)
            elif source.is_file() or source.is_symlink():
                shutil.copy2(source, target, follow_symlinks=False)
