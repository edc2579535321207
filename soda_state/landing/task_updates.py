"""Making a task follow its target: closed once its commit has landed, open once that is reverted.

An attempt gets the mark `needs_task_update` in the transaction that records the intent to move the
target. While it has that, its task is not handed out. The command that moves the target updates the
task at once. If that fails, every later `task.begin` tries again.
"""

from soda_state.core.context import CommandContext
from soda_state.db import messages
from soda_state.errors import Busy, Failed, Rejected, StoreError
from soda_state.git.checkout import HEADS, Checkout
from soda_state.git.status import changes_between
from soda_state.handlers.tasks import leases, limits
from soda_state.handlers.tasks.session import TrackerSession
from soda_state.landing import owed_receipts, rows
from soda_state.landing.rows import AttemptRow
from soda_state.trackers.base import Changes
from soda_state.trackers.select import backend


def finish_pending(session: TrackerSession) -> None:
    for attempt in rows.select(session.ctx.db, "needs_task_update"):
        if reconcile(session.ctx, attempt):
            update_task(session, attempt)


def expect_landing(ctx: CommandContext, attempt_id: int, commit: str, head: str | None) -> None:
    order = ctx.db.execute(
        "SELECT coalesce(max(landed_order), 0) + 1 FROM attempts WHERE id != ?", (attempt_id,)
    ).fetchone()[0]
    rows.update(
        ctx.db,
        attempt_id,
        head=head,
        landed_commit=commit,
        landed_order=order,
        needs_task_update=True,
    )


def expect_revert(ctx: CommandContext, attempt_id: int, commit: str, why: str | None) -> None:
    rows.update(ctx.db, attempt_id, revert_commit=commit, note=why, needs_task_update=True)


def reconcile(ctx: CommandContext, attempt: AttemptRow) -> bool:
    """Ask git whether the target did move for a marked attempt, and record the answer."""
    commit = attempt.revert_commit or attempt.landed_commit
    assert commit is not None
    is_recorded = attempt.ending == ("reverted" if attempt.revert_commit else "landed")
    if is_recorded or Checkout(ctx, ctx.root).is_ancestor(commit, HEADS + attempt.target):
        record(ctx, attempt)
        return True
    undone = (
        ("revert_commit", "note") if attempt.revert_commit else ("landed_commit", "landed_order")
    )
    rows.update(ctx.db, attempt.id, needs_task_update=False, **dict.fromkeys(undone))
    if not attempt.revert_commit:
        owed_receipts.remove(ctx.db, attempt.id)
    return False


def record(ctx: CommandContext, attempt: AttemptRow) -> None:
    """The target has moved, so the attempt and its claim are over."""
    if attempt.revert_commit:
        rows.update(ctx.db, attempt.id, ending="reverted")
    elif attempt.ending != "landed":
        lease = leases.on_task(ctx, attempt.task_id)
        rows.update(ctx.db, attempt.id, ending="landed", ended_at=ctx.now)
        rows.end(ctx.db, attempt.task_id, "approved", ctx.now)
        leases.end(ctx, attempt.task_id, leases.Caller(lease and lease.actor))
        limits.start_again(ctx, attempt.task_id)
        messages.follow_status(ctx.db, attempt.task_id, "closed")


def _merge_edits_to_tasks(ctx: CommandContext, landed: AttemptRow) -> None:
    """The landed commit keeps the target's copy of the tracker's files, so edits go in this way."""
    assert landed.head and landed.landed_commit
    if landed.head == landed.landed_commit:  # A head with such edits never lands as it is.
        return
    repository, tracker = Checkout(ctx, ctx.root), backend(ctx)
    base = repository.line("merge-base", f"{landed.landed_commit}^", landed.head)
    began = landed.base or base
    # After a rebase of the target, the commits up to where the attempt began are not its own.
    if began != base and repository.is_ancestor(base, began):
        base = repository.line("merge-base", began, landed.head)
    if any(change.path in tracker for change in changes_between(repository, base, landed.head)):
        tracker.merge_landed(ctx, base, landed.head)


def update_task(session: TrackerSession, attempt: AttemptRow) -> None:
    """Close the task of an attempt that has landed, or open that of one that was reverted."""
    ctx = session.ctx
    try:
        if not attempt.revert_commit:
            _merge_edits_to_tasks(ctx, attempt)
        if task := session.tracker.view().task(attempt.task_id):
            reopened = "open" if task.status == "closed" else task.status
            status = reopened if attempt.revert_commit else "closed"
            # The status is written even if the task has it, as Trace may need to finish a write
            # that a crash cut short.
            session.tracker.update(task.id, Changes(status=status))
    except (Failed, Rejected) as error:
        # The target has moved, so a lock that outlasts the retries must not fail the command.
        if isinstance(error, StoreError) or (isinstance(error, Busy) and not ctx.is_last_try):
            raise
        ctx.warn(
            f"{attempt.target} has moved, but the tracker could not update {attempt.task_id}. "
            f"Each later task.begin tries again, and until then the task is not handed out. {error}"
        )
    else:
        rows.update(ctx.db, attempt.id, needs_task_update=False)
