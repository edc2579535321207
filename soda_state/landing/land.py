"""Landing a task, from top to bottom.

The caller commits its worktree, and takes its turn in the landing queue (`turn.py`). There one
caller builds the candidates (`candidate.py`) of a batch, checks the last (`checks.py`), and sends
them to the writer. The writer verifies that proposal, moves the target (`target.py`) and closes the
tasks (`task_updates.py`). Each member's own command then gets its receipt (`owed_receipts.py`).
"""

from contextlib import closing

from soda_state.commands.attempts import Landed, LandTask
from soda_state.commands.receipt import Receipt
from soda_state.commands.tasks import Task
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.errors import Busy, Failed, Rejected, StalePreparation, StoreError
from soda_state.handlers.tasks import leases
from soda_state.handlers.tasks.commands import require_closed_children, warn_of_blockers
from soda_state.handlers.tasks.session import open_session
from soda_state.handlers.tasks.trace_rollback import require_none_vanished
from soda_state.landing import (
    content,
    holder,
    landing_queue,
    owed_receipts,
    prune,
    review,
    rows,
    setup,
    target,
    task_updates,
)
from soda_state.landing.candidate import (
    LandingChange,
    commit_to_merge,
    with_accepted_message,
)
from soda_state.landing.change import change_to_land
from soda_state.landing.commits import merge_into_worktree
from soda_state.landing.landing_queue import QueueEntry
from soda_state.landing.owed_receipts import Owed
from soda_state.landing.rows import AttemptRow
from soda_state.landing.target import Member, Proposal
from soda_state.landing.turn import Turn
from soda_state.landing.worktree import LastingWorktree, path_of
from soda_state.system import faults
from soda_state.trackers.graph import find_task
from soda_state.trackers.select import read_view


@prepares(LandTask)
def prepare_landing(command: LandTask, ctx: PreparationContext) -> None:
    holder.require_permitted(ctx)
    if owed_receipts.has_landed(ctx):  # A batch landed it, and then its first caller died.
        return
    with (
        review.if_a_person_is_needed(ctx, command),
        holder.locked_attempt(ctx, command.task_id, command.claim_id) as attempt,
    ):
        worktree = land_attempt(ctx, command, attempt)
        # The target may have been merged in, with new dependencies. The queue does not wait now.
        if ctx.receipt and ctx.receipt.error and ctx.receipt.error.code == "check_failed":
            setup.prepare_for_actor(worktree, attempt.target, is_new_attempt=False)
    prune.clear_idle(ctx)


def land_attempt(
    ctx: PreparationContext, command: LandTask, attempt: AttemptRow
) -> LastingWorktree:
    task = _landable_task(ctx, attempt)
    worktree = LastingWorktree(ctx, path_of(ctx, attempt))
    landing = change_to_land(worktree, command, attempt, task)
    _queue_and_land(worktree, with_accepted_message(worktree, landing))
    return worktree


def _queue_and_land(worktree: LastingWorktree, landing: LandingChange) -> None:
    ctx, attempt = worktree.ctx, landing.attempt
    entry = QueueEntry(
        ctx.envelope.kind, attempt.task_id, attempt.actor, attempt.target, attempt.claim_id
    )
    with closing(Turn(ctx, entry, landing, _require_landable)) as turn:
        for proposal in turn.proposals():
            if proposal.failure and proposal.base and not attempt.review_of:
                _show_failure(worktree, attempt, proposal.base, proposal.failure)
            ctx.apply(proposal)
    if proposal.members:
        target.run_post_merge_hook(ctx, attempt.target)


@handles(LandTask, Effect.EXTERNAL)
def land_task(command: LandTask, ctx: CommandContext) -> Landed:
    has_moved = target.has_moved_before_a_crash(ctx)
    if has_moved or not _was_landed_in_a_batch(ctx):
        proposal = holder.require_prepared(ctx, Proposal)
        if not has_moved:
            _move_target(ctx, proposal)
        target.record_move(ctx, proposal)
        _close_tasks(ctx, proposal)

    owed = owed_receipts.find(ctx)
    assert owed is not None
    owed_receipts.remove(ctx.db, owed.attempt_id)
    landed = rows.by_id(ctx.db, owed.attempt_id)
    assert landed.landed_commit is not None
    with open_session(ctx) as session:
        task = session.task(landed.task_id)
    ctx.warnings += owed.warnings
    warn_of_blockers(ctx, task)
    target.warn_if_unchecked(ctx, owed.check)
    return Landed(task, landed.landed_commit, landed.target, owed.check, owed.files)


def _was_landed_in_a_batch(ctx: CommandContext) -> bool:
    """The command that moved the target may have been cut short, so git has the last word."""
    if (owed := owed_receipts.find(ctx)) is None:
        return False
    attempt = rows.by_id(ctx.db, owed.attempt_id)
    if not attempt.needs_task_update:
        return True
    if not task_updates.reconcile(ctx, attempt):
        return False
    owed_receipts.put(ctx.db, ctx.envelope.id, owed._replace(warnings=[]))  # It is tried again.
    with open_session(ctx) as session:
        task_updates.update_task(session, rows.by_id(ctx.db, attempt.id))
    return True


def _move_target(ctx: CommandContext, proposal: Proposal) -> None:
    with target.recording_the_verdict(ctx, proposal):
        own, *others = proposal.members
        attempt = holder.require_live(ctx, _own_attempt(ctx, own))
        leases.extend(ctx, attempt.task_id, attempt.lease_seconds)
        _require_landable(ctx, attempt)
        target.require_passed_and_current(ctx, proposal, attempt)
        _require_still_waiting(ctx, others)
        for member in proposal.members:
            (work_id,) = member.attempt_ids
            task_updates.expect_landing(ctx, work_id, member.commits[-1], member.head)
            owed_receipts.put(
                ctx.db, member.command_id, Owed(work_id, proposal.check, member.files, [])
            )
        target.move(ctx, proposal)


def _require_still_waiting(ctx: CommandContext, members: list[Member]) -> None:
    """A member that cannot land is left out of the next batch, and told why in its own turn."""
    waiting = landing_queue.waiting_ids(ctx.project) if members else set()
    for member in members:
        answered = ctx.db.execute("SELECT 1 FROM receipts WHERE id = ?", (member.command_id,))
        if member.place_id not in waiting or answered.fetchone():
            raise StalePreparation("conflict", "A member of the batch has left.")
        try:
            _require_landable(holder.as_of_now(ctx), _own_attempt(ctx, member))
        except (Busy, StoreError):
            raise
        except (Failed, Rejected) as error:
            raise StalePreparation("conflict", error.message) from error


def _close_tasks(ctx: CommandContext, proposal: Proposal) -> None:
    """Each is closed in its own actor's name, and its warnings wait for its own receipt."""
    actor, warnings = ctx.actor, ctx.warnings
    with open_session(ctx) as session:
        for member in proposal.members:
            (work_id,) = member.attempt_ids
            if proposal.check:
                rows.add_check(ctx.db, work_id, proposal.check)
            ctx.actor, ctx.warnings = member.actor, []
            content.report_risk(ctx, rows.by_id(ctx.db, work_id), member.risk)
            task_updates.update_task(session, rows.by_id(ctx.db, work_id))
            owed = Owed(work_id, proposal.check, member.files, ctx.warnings)
            owed_receipts.put(ctx.db, member.command_id, owed)
            ctx.actor, ctx.warnings = actor, warnings
            faults.point("landing.task_closed")


def _own_attempt(ctx: QueryContext, member: Member) -> AttemptRow:
    assert member.own_attempt_id is not None
    return rows.by_id(ctx.db, member.own_attempt_id)


def _require_landable(ctx: QueryContext, attempt: AttemptRow) -> None:
    _landable_task(ctx, holder.require_live(ctx, rows.by_id(ctx.db, attempt.id)))


def _landable_task(ctx: QueryContext, attempt: AttemptRow) -> Task:
    view = read_view(ctx)
    if view.task(attempt.task_id) is None:
        require_none_vanished(ctx, view)
    task = find_task(view, attempt.task_id)
    if task.status in ("closed", "blocked"):
        raise Rejected("wrong_status", f"{task.id} has been {task.status}, so it cannot land.")
    require_closed_children(view, task)
    if ctx.gate_settings(attempt.target).require_review and not attempt.review_of:
        raise Rejected(
            "review_required",
            f"Somebody else must review {task.id} and land it. Run `soda-state task "
            "request-review`.",
        )
    return task


def _show_failure(
    worktree: LastingWorktree, attempt: AttemptRow, base: str, failure: Receipt
) -> None:
    """Merge the target in, so that the author sees the conflict, or the tree that was checked."""
    problem = failure.error
    assert problem is not None
    if problem.code not in ("conflict", "check_failed", "review_required"):
        return
    other = commit_to_merge(worktree, attempt, base, "HEAD")
    if worktree.is_ancestor(other, "HEAD"):
        return
    note = f"{attempt.target} has moved, and is now merged into your worktree."
    try:
        merge_into_worktree(worktree, other)
        worktree.update_submodules()  # Otherwise the next commit would move the submodules back.
    except Failed:  # The author has edited files since the commit.
        if problem.code != "check_failed":
            raise
        note = f"{attempt.target} has moved, and your edits kept it from being merged in."
    if problem.code == "check_failed":
        problem.message = f"{note} {problem.message}"
