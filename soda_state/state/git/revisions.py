"""Resolving names to commits."""

from soda_state.errors import Rejected
from soda_state.state.context import Reading
from soda_state.system import processes


def find_commit(ctx: Reading, name: str) -> str | None:
    if "\0" in name:
        return None
    git = processes.run(
        ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"],
        cwd=ctx.location.checkout,
        timeout_seconds=ctx.project.settings().child_timeout_seconds,
    )
    return git.stdout.decode().strip() if git.status == 0 else None


def commit_of(ctx: Reading, name: str) -> str:
    if commit := find_commit(ctx, name):
        return commit
    raise Rejected("not_found", f"{name!r} names no commit. Give a branch, a tag or a commit's id.")
