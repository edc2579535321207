"""What a caller means by a path or by the name of a worktree."""

import os
from pathlib import Path
from typing import NamedTuple, TypeVar

from soda_state.commands.git import Worktree
from soda_state.errors import Failed, Rejected
from soda_state.git.checkout import HEADS, Checkout, fields, shown

C = TypeVar("C", bound=Checkout)


class Registered(NamedTuple):
    """A worktree as git knows it. Its folder may be gone."""

    path: Path
    branch: str | None
    commit: str | None
    is_main: bool
    is_locked: bool

    def as_result(self) -> Worktree:
        branch = self.branch and shown(self.branch)
        return Worktree(shown(str(self.path)), branch, self.commit, self.is_main)

    def present_path(self) -> Path:
        if not (self.path / ".git").exists():
            raise Failed(
                "bad_checkout",
                f"The worktree {self.path} is gone. Bring it back, or forget it with "
                "`soda-state worktree remove`.",
            )
        return self.path


def list_worktrees(checkout: Checkout) -> list[Registered]:
    listed: list[dict[str, str]] = []
    for line in fields(checkout.read("worktree", "list", "--porcelain", "-z")):
        name, _, value = line.partition(" ")
        if name == "worktree":
            listed.append({})
        listed[-1][name] = value
    root, paths = checkout.ctx.root, [Path(found["worktree"]) for found in listed]
    if root not in paths:  # For a submodule or a separate git folder, git gives that folder.
        paths[0] = root
    worktrees = [
        Registered(
            path=path,
            branch=found.get("branch", "").removeprefix(HEADS) or None,
            commit=found["HEAD"] if found.get("HEAD", "").strip("0") else None,
            is_main=path == root,
            is_locked="locked" in found,
        )
        for path, found in zip(paths, listed, strict=True)
        if "bare" not in found
    ]
    return sorted(worktrees, key=lambda worktree: not worktree.is_main)


def find_worktree(checkout: Checkout, name: str) -> Registered:
    worktrees = list_worktrees(checkout)
    path = Path(os.path.realpath(path_from(checkout, name)))
    matches = [w for w in worktrees if w.branch == name] or [w for w in worktrees if w.path == path]
    if not matches:
        raise Rejected(
            "not_found",
            f"No worktree has the branch or path {name!r}. `soda-state worktree list` shows them.",
        )
    return matches[0]


def in_worktree(own: C, worktree: str | None) -> C:
    """The named worktree, or else the caller's own checkout."""
    return own if worktree is None else own.at(find_worktree(own, worktree).present_path())


def holder_of(checkout: Checkout, branch: str) -> Registered | None:
    """The worktree that is on a branch, or has left it only to rebase or bisect it."""
    for worktree in list_worktrees(checkout):
        if worktree.branch == branch:
            return worktree
        if worktree.branch is None:
            folder = checkout.at(worktree.path).own_folder
            left = [*folder.glob("rebase-*/head-name"), *folder.glob("BISECT_START")]
            if branch in (os.fsdecode(f.read_bytes()).strip().removeprefix(HEADS) for f in left):
                return worktree
    return None


def path_from(checkout: Checkout, given: str) -> Path:
    """As in git's `HEAD:./file`, only a path that starts with a dot is from the current folder."""
    if "\0" in given:
        raise Rejected("invalid", f"The path {given!r} holds a NUL character. Remove it.")
    is_from_here = given.partition("/")[0] in (".", "..")
    start = current_folder(checkout) if is_from_here else checkout.path
    return Path(os.path.normpath(start / given))


def current_folder(checkout: Checkout) -> Path:
    ctx = checkout.ctx
    is_callers = checkout.path == ctx.location.checkout and not ctx.envelope.remote
    return checkout.path / ctx.envelope.origin.get("folder", "") if is_callers else checkout.path
