"""Work in submodules, which no commit of the checkout around them holds."""

import os
from pathlib import Path

from soda_state.git.checkout import Checkout, fields


def paths_in(checkout: Checkout) -> list[str]:
    """The paths that `.gitmodules` declares."""
    if not (checkout.path / ".gitmodules").is_file():
        return []
    git = checkout.ask("config", "-z", "--file=.gitmodules", "--get-regexp", r"\.path$")
    return [record.partition("\n")[2] for record in fields(git.stdout)]


def is_published(submodule: Checkout, commit: str) -> bool:
    """Whether another clone could fetch the commit, as far as this one knows."""
    git = submodule.ask("rev-list", "--max-count=1", commit, "--not", "--remotes", "--")
    if git.status == 0 and not git.stdout:
        return True
    # A release's tag need not be on any branch. One that was fetched is on no branch here either.
    refs = submodule.ask("for-each-ref", "--format=%(refname)", f"--contains={commit}").stdout
    return b"refs/tags/" in refs and b"refs/heads/" not in refs


def have_own_commits(checkout: Checkout, record: Path) -> bool:
    """Whether deleting git's record of a worktree would lose a commit or a stash of a submodule."""
    for folder, folders, names in os.walk(record / "modules"):
        if "HEAD" in names and "objects" in folders:
            folders[:] = set(folders) & {"modules"}
            own = ("HEAD", "--branches", "--glob=refs/stas[h]", "--not", "--remotes", "--")
            env = {"GIT_DIR": folder, "GIT_WORK_TREE": folder}
            if checkout.read("rev-list", "--max-count=1", "--ignore-missing", *own, env=env):
                return True
    return False
