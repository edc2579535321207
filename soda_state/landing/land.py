"""Landing a task, from top to bottom.

The caller commits its worktree, waits in the landing queue (`speculation.py`) for its candidate
(`candidate.py`) to be checked (`checks.py`), and proposes the result to the writer. The writer
verifies the proposal, moves the target (`target.py`) and closes the task (`task_updates.py`).
"""

from contextlib import closing

from soda_state.commands.attempts import Landed, LandTask
from soda_state.commands.tasks import Task
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.errors import Failed, Rejected, SodaError
from soda_state.handlers.tasks import leases
from soda_state.handlers.tasks.commands import require_closed_children, warn_of_blockers
from soda_state.handlers.tasks.session import open_session
from soda_state.handlers.tasks.trace_rollback import require_none_vanished
from soda_state.landing import content, holder, prune, review, rows, target, task_updates
from soda_state.landing.change import change_to_land
from soda_state.landing.commits import merge_into_worktree
from soda_state.landing.landing_queue import QueueEntry
from soda_state.landing.rows import AttemptRow
from soda_state.landing.speculation import Speculation
from soda_state.landing.target import Proposal
from soda_state.landing.worktree import LastingWorktree, path_of
from soda_state.trackers.graph import find_task
from soda_state.trackers.select import read_view


@prepares(LandTask)
def prepare_landing(command: LandTask, ctx: PreparationContext) -> None:
    holder.require_permitted(ctx)
    with (
        review.if_a_person_is_needed(ctx, command),
        holder.locked_attempt(ctx, command.task_id, command.claim_id) as attempt,
    ):
        task = _landable_task(ctx, attempt)
        worktree = LastingWorktree(ctx, path_of(ctx, attempt))
        landing = change_to_land(worktree, command, attempt, task)

        entry = QueueEntry(command.kind, task.id, attempt.actor, attempt.target, attempt.claim_id)
        proposal = Proposal([attempt.review_of or attempt.id], attempt.target, landing.head.id)
        proposal.files, proposal.risk = landing.files, landing.risk
        with closing(Speculation(ctx, entry, landing)) as speculation:
            # The writer gives no receipt if the target has moved, and the merge is made again.
            while ctx.receipt is None:
                verdict = speculation.wait_for_verdict()
                if verdict.error and not attempt.review_of:
                    _show_failure(worktree, attempt, verdict.base, verdict.error)
                target.propose(ctx, proposal, verdict)
        target.run_post_merge_hook(ctx, attempt.target)
    prune.clear_former_roots(ctx)


@handles(LandTask, Effect.EXTERNAL)
def land_task(command: LandTask, ctx: CommandContext) -> Landed:
    proposal = holder.require_prepared(ctx, Proposal)
    work = rows.by_id(ctx.db, proposal.attempt_ids[0])

    if not target.has_moved_before_a_crash(ctx):
        with target.recording_the_check(ctx, proposal):
            attempt = holder.own_attempt(ctx, work.task_id, command.claim_id)
            if work.id not in (attempt.id, attempt.review_of):
                holder.require_live(ctx, work)
            leases.extend(ctx, attempt.task_id, attempt.lease_seconds)
            _landable_task(ctx, attempt)
            target.require_passed_and_current(ctx, proposal)
            task_updates.expect_landing(ctx, work.id, proposal.commits[-1], proposal.head)
            target.move(ctx, proposal)

    (landed,) = target.record_move(ctx, proposal)
    content.report_risk(ctx, landed, proposal.risk)
    with open_session(ctx) as session:
        task_updates.update_task(session, landed)
        task = session.task(landed.task_id)
    warn_of_blockers(ctx, task)
    return Landed(task, proposal.commits[-1], proposal.target, proposal.check, proposal.files)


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
    worktree: LastingWorktree, attempt: AttemptRow, base: str, error: SodaError
) -> None:
    """Merge the target in, so that the author sees the conflict, or the tree that was checked."""
    if error.code not in ("conflict", "check_failed") or worktree.is_ancestor(base, "HEAD"):
        return
    note = f"{attempt.target} has moved, and is now merged into your worktree."
    try:
        merge_into_worktree(worktree, base)
        worktree.update_submodules()  # Otherwise the next commit would move the submodules back.
    except Failed:  # The author has edited files since the commit.
        if error.code == "conflict":
            raise
        note = f"{attempt.target} has moved, and your edits kept it from being merged in."
    if error.code == "check_failed":
        error.message = f"{note} {error.message}"
