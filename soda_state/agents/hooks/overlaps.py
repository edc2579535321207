"""Who else has changed a file that an actor has: read from git, however the edits were made."""

from collections.abc import Iterator
from contextlib import suppress

from soda_state.agents.hooks.news import Overlap
from soda_state.agents.hooks.view import live_attempts
from soda_state.core.context import QueryContext
from soda_state.errors import SodaError
from soda_state.git.checkout import HEADS, Checkout, fields, shown
from soda_state.git.status import changes_between, read_status
from soda_state.landing import rows
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import path_of


def find(ctx: QueryContext) -> Iterator[Overlap]:
    """With other live attempts, and with landings that the actor's worktree lacks."""
    attempts = [attempt for attempt in live_attempts(ctx) if not attempt.review_of]
    own = next((attempt for attempt in attempts if attempt.actor == ctx.actor), None)
    if own is None or not (changed := _changed_by(ctx, own)):
        return
    for other, paths in _others(ctx, own, attempts):
        if shared := changed & paths:
            yield Overlap(own.id, other.id, other.ending == "landed", sorted(map(shown, shared)))


def _others(
    ctx: QueryContext, own: AttemptRow, attempts: list[AttemptRow]
) -> Iterator[tuple[AttemptRow, set[str]]]:
    for other in attempts:
        if other is not own and other.target == own.target:
            with suppress(SodaError, OSError):  # Its worktree may be gone.
                yield other, _changed_by(ctx, other)
    worktree = Checkout(ctx, path_of(ctx, own))
    lacked = worktree.read("rev-list", "--first-parent", f"HEAD..{HEADS}{own.target}", "--").split()
    for landed in rows.select(ctx.db, "ending = 'landed' AND ended_at >= ?", own.started_at):
        if (commit := landed.landed_commit) and commit.encode() in lacked:
            changes = changes_between(worktree, f"{commit}^", commit)
            yield landed, {change.path for change in changes}


def _changed_by(ctx: QueryContext, attempt: AttemptRow) -> set[str]:
    worktree = Checkout(ctx, path_of(ctx, attempt))
    if not (worktree.path / ".git").is_file():
        return set()
    since_target = f"{HEADS}{attempt.target}...HEAD"
    committed = worktree.read("diff", "--name-only", "--no-renames", "-z", since_target, "--")
    return {*fields(committed), *read_status(worktree).uncommitted}
