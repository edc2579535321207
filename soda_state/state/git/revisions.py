"""Resolving names to commits, for subjects other than git."""

from soda_state.state.context import Reading
from soda_state.state.git.checkout import Checkout


def find_commit(ctx: Reading, name: str) -> str | None:
    return Checkout(ctx).find_commit(name) if ctx.location.git_folder else None


def commit_of(ctx: Reading, name: str) -> str:
    return Checkout(ctx).commit_of(name)
