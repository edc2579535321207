"""Reverting landings, through the same queue and the same check."""

from contextlib import closing

from soda_state.commands.attempts import Reverted, RevertTask
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.db import merge_tasks
from soda_state.errors import Rejected
from soda_state.git.runner import CallerRunner
from soda_state.handlers.tasks.session import open_session
from soda_state.landing import holder, rows, target, task_updates
from soda_state.landing.candidate import plan_revert
from soda_state.landing.landing_queue import QueueEntry
from soda_state.landing.rows import AttemptRow
from soda_state.landing.target import Proposal
from soda_state.landing.turn import Turn
from soda_state.landing.worktree import actor_lock
from soda_state.trackers.graph import find_task
from soda_state.trackers.select import read_view


@prepares(RevertTask)
def prepare_revert(command: RevertTask, ctx: PreparationContext) -> None:
    holder.require_permitted(ctx)
    with actor_lock(ctx, ctx.actor):
        landings = _landings(ctx, command)
        branch = landings[0].target
        entry = QueueEntry(command.kind, landings[0].task_id, ctx.actor, branch, None)
        revert = plan_revert(CallerRunner(ctx, ctx.root), landings, command.reason)
        with closing(Turn(ctx, entry, revert._replace(force=command.force))) as turn:
            for proposal in turn.proposals():
                ctx.apply(proposal)
        target.run_post_merge_hook(ctx, branch)


@handles(RevertTask, Effect.EXTERNAL)
def revert_task(command: RevertTask, ctx: CommandContext) -> Reverted:
    proposal = holder.require_prepared(ctx, Proposal)
    if not target.has_moved_before_a_crash(ctx):
        with target.recording_the_verdict(ctx, proposal):
            (own,) = proposal.members
            for landing in (rows.by_id(ctx.db, id) for id in own.attempt_ids):
                find_task(read_view(ctx), landing.task_id)
                if landing.ending != "landed":
                    raise Rejected("wrong_status", f"{landing.task_id} has been reverted already.")
            target.require_passed_and_current(ctx, proposal, None)
            for attempt_id, commit in zip(own.attempt_ids, own.commits, strict=True):
                task_updates.expect_revert(ctx, attempt_id, commit, command.reason)
            target.move(ctx, proposal)

    target.record_move(ctx, proposal)
    (own,) = proposal.members
    reverted = [rows.by_id(ctx.db, id) for id in own.attempt_ids]
    task_ids = list(dict.fromkeys(attempt.task_id for attempt in reverted))
    with open_session(ctx) as session:
        for attempt in reverted:
            task_updates.update_task(session, attempt)
        for task_id in task_ids:
            session.note(task_id, command.reason)
        tasks = [session.task(task_id) for task_id in task_ids]
    target.warn_if_unchecked(ctx, proposal.check)
    return Reverted(tasks[0], own.commits[-1], proposal.target, tasks, proposal.check)


def _landings(ctx: QueryContext, command: RevertTask) -> list[AttemptRow]:
    """Newest first, and all on one target."""
    if command.task_id:
        find_task(read_view(ctx), command.task_id)
    column, value = ("task_id", command.task_id) if command.task_id else ("actor", command.by_actor)
    found = rows.select(ctx.db, f"{column} = ? AND ending = 'landed'", value)
    found.sort(key=lambda landing: landing.landed_order or 0, reverse=True)
    problem = f"{value!r:.100} has no landing to revert. `soda-state task attempts` lists them."
    for merge in [x for x in found if merge_tasks.commit_of(ctx.db, x.task_id, x.target)]:
        found.remove(merge)
        problem = (
            f"{merge.task_id} merged the team's work from upstream, which a revert would take "
            "back, so it stays. To correct that merge, create a task."
        )
        if found:
            ctx.warn(problem)
    if not found:
        raise Rejected("wrong_status", problem)
    if command.task_id:
        return found[:1]
    on_target = [landing for landing in found if landing.target == found[0].target]
    if len(on_target) < len(found):
        ctx.warn("That actor has also landed on other branches. Run this again to revert those.")
    return on_target
