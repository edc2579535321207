"""Attempts as callers see them."""

from contextlib import suppress

from msgspec.structs import replace

from soda_state.commands.attempt_results import Attempt
from soda_state.core.context import QueryContext
from soda_state.errors import SodaError
from soda_state.landing import rows
from soda_state.landing.rows import AttemptRow

_HAS_LANDED = ("landed", "reverted")
_OUTPUTS = """
    SELECT id FROM output_usage JOIN agent_outputs ON id = output_id
    WHERE task_id = ? AND actor = ? AND created_at BETWEEN ? AND coalesce(?, created_at) ORDER BY id
"""


def describe(ctx: QueryContext, attempts: list[AttemptRow]) -> list[Attempt]:
    saved = _saved_refs(ctx) if any(attempt.ending for attempt in attempts) else []
    return [describe_one(ctx, one, one.saved_ref in saved) for one in as_rebased(ctx, attempts)]


def as_rebased(ctx: QueryContext, attempts: list[AttemptRow]) -> list[AttemptRow]:
    """The attempts, with the commits that their landings have become if a person rebased them."""
    if not (landings := [attempt for attempt in attempts if attempt.ending in _HAS_LANDED]):
        return attempts
    from soda_state.git.checkout import Checkout
    from soda_state.landing import landed

    with suppress(SodaError):
        commits = landed.present_commits(Checkout(ctx, ctx.root), landings)
        return [replace(x, landed_commit=commits.get(x.id) or x.landed_commit) for x in attempts]
    return attempts


def describe_one(ctx: QueryContext, attempt: AttemptRow, is_saved: bool = False) -> Attempt:
    ending, checks = attempt.ending, rows.checks_of(ctx.db, attempt.id)
    # Once the work has landed, only a revert is checked under its attempt.
    landed_at = attempt.ended_at if ending in _HAS_LANDED else None
    revert_checks = [check for check in checks if landed_at and check.finished_at > landed_at]
    during = (attempt.started_at, attempt.review_requested_at or attempt.ended_at)
    outputs = ctx.db.execute(_OUTPUTS, (attempt.task_id, attempt.actor, *during))
    return Attempt(
        task_id=attempt.task_id,
        attempt=attempt.number,
        actor=attempt.actor,
        is_review=attempt.review_of is not None,
        ending=ending,
        note=attempt.note,
        branch=attempt.branch,
        into=attempt.target,
        run_id=attempt.run_id,
        started_at=attempt.started_at,
        ended_at=attempt.ended_at,
        commit=attempt.landed_commit if ending in _HAS_LANDED else None,
        revert_commit=attempt.revert_commit if ending == "reverted" else None,
        saved=attempt.saved_ref if is_saved else None,
        checks=[check for check in checks if check not in revert_checks],
        head=attempt.head,
        needs_person=attempt.needs_person,
        review_requested_at=attempt.review_requested_at,
        revert_checks=revert_checks,
        output_ids=[id for (id,) in outputs],
    )


def _saved_refs(ctx: QueryContext) -> list[str]:
    from soda_state.git.checkout import Checkout

    with suppress(SodaError):  # The rest is worth showing even if the repository has gone.
        repository = Checkout(ctx, ctx.root)
        return repository.line("for-each-ref", "--format=%(refname)", rows.SAVED).split()
    return []
