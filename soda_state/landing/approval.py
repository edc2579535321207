"""Approving work in one command: a review that has no worktree, and lands at once.

It needs none of its actor's locks, so one person's approvals can share a batch.
"""

from contextlib import suppress

from soda_state.commands.attempts import ApproveTask, Landed, LandTask, OpenApproval, Opened
from soda_state.commands.tasks import ReleaseTask
from soda_state.core.context import CommandContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.errors import Failed, Rejected, SodaError
from soda_state.handlers.tasks import leases
from soda_state.handlers.tasks.session import open_session
from soda_state.landing import holder, land, landing_queue, owed_receipts, rows
from soda_state.landing.begin import add_attempt
from soda_state.landing.review import work_in_review
from soda_state.landing.rows import AttemptRow

# No lease runs out in the landing queue, so this only says how soon a dead caller's review is free.
_LEASE_SECONDS = 30


@prepares(ApproveTask)
def prepare_approval(command: ApproveTask, ctx: PreparationContext) -> None:
    holder.require_permitted(ctx)
    holder.require_actor(ctx)  # Otherwise the error would name the inner command.
    if owed_receipts.has_landed(ctx):
        return
    attempt_id = ctx.call(OpenApproval(command)).attempt_id
    assert attempt_id is not None
    review = rows.by_id(ctx.db, attempt_id)
    try:
        land.land_attempt(ctx, LandTask(review.task_id), review)
    except (Failed, Rejected) as error:
        _release(ctx, review, error.message)
        raise
    if ctx.receipt and ctx.receipt.error and ctx.receipt.status != "queued":
        _release(ctx, review, ctx.receipt.error.message)


@handles(OpenApproval, Effect.TRACKER)
def open_approval(command: OpenApproval, ctx: CommandContext) -> Opened:
    holder.require_permitted(ctx)
    actor = holder.require_actor(ctx)
    with open_session(ctx) as session:
        task = session.task(command.request.task_id)
    work = work_in_review(ctx, task, command.request.head)
    if work.actor == actor:
        raise Rejected(
            "wrong_status", f"{task.id} is your own work. Somebody else must approve it."
        )
    if (lease := leases.on_task(ctx, task.id)) and lease.is_live:
        is_landing = any(x.claim_id == lease.claim_id for x in landing_queue.entries(ctx.project))
        if lease.actor != actor or is_landing:
            raise leases.held_by_another(lease, "Its review is under way.")
    leases.end(ctx, task.id, leases.Caller(actor))
    leases.grant(ctx, task.id, actor, _LEASE_SECONDS)
    attempt_id = add_attempt(ctx, task.id, actor, work.target)
    rows.update(ctx.db, attempt_id, base=work.base)
    return Opened(attempt_id)


@handles(ApproveTask, Effect.EXTERNAL)
def approve_task(command: ApproveTask, ctx: CommandContext) -> Landed:
    return land.land_task(LandTask(command.task_id), ctx)


def _release(ctx: PreparationContext, review: AttemptRow, problem: str) -> None:
    """The review may have ended already, in which case there is nothing to free."""
    if holder.is_live(ctx, rows.by_id(ctx.db, review.id)):
        first_line = problem.partition("\n")[0]
        reason = f"It was approved, but could not land. {first_line:.1000}"
        with suppress(SodaError):
            ctx.call(ReleaseTask(review.task_id, reason, review.claim_id))
