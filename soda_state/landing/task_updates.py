"""Making a task follow its target: closed once its commit has landed, open once that is reverted.

An attempt gets the mark `needs_task_update` in the transaction that records the intent to move the
target. While it has that, its task is not handed out. The command that moves the target updates the
task at once. If that fails, every later `task.begin` tries again.
"""

from soda_state.core.context import CommandContext
from soda_state.db import messages
from soda_state.errors import Busy, Failed, Rejected, StoreError
from soda_state.git.checkout import HEADS, Checkout
from soda_state.handlers.tasks import leases, limits
from soda_state.handlers.tasks.session import TrackerSession
from soda_state.landing import rows
from soda_state.landing.rows import AttemptRow
from soda_state.trackers.base import Changes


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


def own_commits(ctx: CommandContext, landed: AttemptRow) -> tuple[str, str]:
    """A landed attempt's merge base with the target as it was before the landing, and its head.

    What differs between the two in the tracker's files is what the attempt did to the tasks. The
    landed commit leaves that out, as it keeps the target's copy of those files.
    """
    assert landed.head and landed.landed_commit
    repository = Checkout(ctx, ctx.root)
    return repository.line("merge-base", f"{landed.landed_commit}^", landed.head), landed.head


def update_task(session: TrackerSession, attempt: AttemptRow) -> None:
    """Close the task of an attempt that has landed, or open that of one that was reverted."""
    ctx = session.ctx
    try:
        if task := session.tracker.view().task(attempt.task_id):
            reopened = "open" if task.status == "closed" else task.status
            status = reopened if attempt.revert_commit else "closed"
            # The status is written even if the task has it, as Trace may need to finish a write
            # that a crash cut short.
            session.tracker.update(task.id, Changes(status=status))
    except (Busy, StoreError):
        raise
    except (Failed, Rejected) as error:
        ctx.warn(
            f"{attempt.target} has moved, but the tracker could not update {attempt.task_id}. "
            f"Each later task.begin tries again, and until then the task is not handed out. {error}"
        )
    else:
        rows.update(ctx.db, attempt.id, needs_task_update=False)
