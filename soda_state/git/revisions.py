"""Resolving names to commits, for subjects other than git."""

from soda_state.core.context import QueryContext
from soda_state.git.checkout import Checkout


def find_commit(ctx: QueryContext, name: str) -> str | None:
    return Checkout(ctx).find_commit(name) if ctx.location.git_folder else None


def commit_of(ctx: QueryContext, name: str) -> str:
    return Checkout(ctx).commit_of(name)
