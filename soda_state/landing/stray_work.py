"""Work in a worktree that a commit of its files would not hold."""

import os
import shutil
import tempfile
from pathlib import Path

from soda_state.git import submodules
from soda_state.git.checkout import Checkout, fields, refusal_over
from soda_state.git.runner import GitRunner
from soda_state.git.status import Status, hidden_edits, read_status
from soda_state.landing import unwanted

SET_ASIDE = "set-aside"  # A folder in `worktree_root`.


def in_other_repositories(worktree: Checkout, status: Status) -> dict[str, str]:
    """Nested repositories and submodules with edits, each with words that follow its path."""
    nested = [path for path in status.untracked if path.endswith("/")]
    installs = unwanted.caches(worktree, status.untracked, "HEAD") if nested else {}
    found = {path[:-1]: "is a repository of its own" for path in nested if path not in installs}
    return found | dict.fromkeys(_edited_submodules(worktree), "is a submodule with edits")


def warn_of_stashes(repository: Checkout, *branches: str | None) -> None:
    """All worktrees share one stash, and each entry names the branch on which it was made."""
    if not (repository.uses_reftable or (repository.shared_folder / "logs/refs/stash").exists()):
        return
    signs = [f"n {branch}: " for branch in branches if branch]  # From "On" or "WIP on".
    # Git fails if somebody pops the last entry just then, and there is then nothing to warn of.
    listed = repository.ask("stash", "list", "--format=%h %gs").stdout
    for entry in listed.decode(errors="replace").splitlines():
        if any(sign in entry for sign in signs):
            repository.ctx.warn(
                "Stashed work neither lands nor is handed over. To get it back, run "
                f"`git stash apply {entry.split()[0]}`."
            )


def warn_of_hidden_edits(worktree: Checkout) -> None:
    if hidden := hidden_edits(worktree):
        worktree.ctx.warn(
            f"Your edits to {refusal_over(hidden)[0]} do not land, because git was told to "
            "overlook them, with assume-unchanged or skip-worktree."
        )


def set_aside(worktree: GitRunner) -> None:
    """Move out what an earlier task left in a fresh checkout, lest it land with this one.

    That is any repository of its own, edits in submodules, and files that only its own
    `.gitignore` hid. Everything else was saved to a ref, or is still ignored.
    """
    left = fields(worktree.read("ls-files", "-z", "--others", "--exclude-standard"))
    caches = unwanted.caches(worktree, left, "HEAD")
    moved = [path.rstrip("/") for path in left if path not in caches]
    if not (paths := [*moved, *_edited_submodules(worktree)]):
        return
    parent = worktree.ctx.project.worktree_root() / SET_ASIDE
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{worktree.path.name}-", dir=parent))
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(worktree.path / path, folder / path)
        if path not in moved:
            (worktree.path / path).mkdir()  # The submodule is checked out here again.
    worktree.ctx.warn(
        f"Your last task left work that no commit holds: {refusal_over(paths)[0]}. It has been "
        f"moved to {folder}."
    )


def _edited_submodules(checkout: Checkout) -> list[str]:
    return [path for path in submodules.paths_in(checkout) if _is_edited(checkout, path)]


def _is_edited(checkout: Checkout, path: str) -> bool:
    folder = checkout.path / path
    if folder.is_symlink() or not folder.is_dir() or ".." in path.split("/") or path[:1] in "/":
        return False
    if not (folder / ".git").exists():
        # Git overlooks files in the folder of a submodule that is not checked out.
        is_link = checkout.read("ls-files", "--stage", "--", path).startswith(b"160000")
        return is_link and bool(os.listdir(folder))
    submodule = checkout.at(folder)
    status = read_status(submodule, "--ignore-submodules=dirty")
    return unwanted.has_edits(submodule, status) or bool(_edited_submodules(submodule))
