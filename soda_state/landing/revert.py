"""Reverting landings, through the same queue and the same check."""

from functools import partial

from soda_state.commands.attempts import Reverted, RevertTask
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.errors import Rejected
from soda_state.git.checkout import refusal_over
from soda_state.git.runner import CallerRunner, GitRunner
from soda_state.handlers.tasks.session import open_session
from soda_state.landing import candidate, holder, rows, target, task_updates
from soda_state.landing.commits import with_trailers
from soda_state.landing.landing_queue import Entry
from soda_state.landing.rows import AttemptRow
from soda_state.landing.target import Proposal
from soda_state.landing.worktree import actor_lock
from soda_state.trackers.graph import find_task
from soda_state.trackers.select import read_view


@prepares(RevertTask)
def prepare_revert(command: RevertTask, ctx: PreparationContext) -> None:
    holder.require_permitted(ctx)
    with actor_lock(ctx, ctx.actor):
        landings = _landings(ctx, command)
        target.propose(
            ctx,
            Entry(command.kind, landings[0].task_id, ctx.actor, landings[0].target, None),
            Proposal([landing.id for landing in landings], landings[0].target),
            partial(_build, CallerRunner(ctx, ctx.root), landings, command.reason),
        )


@handles(RevertTask, Effect.EXTERNAL)
def revert_task(command: RevertTask, ctx: CommandContext) -> Reverted:
    proposal = holder.require_prepared(ctx, Proposal)
    landings = [rows.by_id(ctx.db, attempt_id) for attempt_id in proposal.attempt_ids]
    task_ids = list(dict.fromkeys(landing.task_id for landing in landings))

    def verify() -> None:
        for landing in landings:
            find_task(read_view(ctx), landing.task_id)
            if landing.ending != "landed":
                raise Rejected("wrong_status", f"{landing.task_id} has been reverted already.")

    def expect() -> None:
        for landing, commit in zip(landings, proposal.commits, strict=True):
            task_updates.expect_revert(ctx, landing.id, commit, command.reason)

    target.move(ctx, proposal, verify, expect)
    with open_session(ctx) as session:
        target.update_tasks(session, proposal)
        for task_id in task_ids:
            session.note(task_id, command.reason)
        tasks = [session.task(task_id) for task_id in task_ids]
    return Reverted(tasks[0], proposal.commits[-1], proposal.target, tasks, proposal.check)


def _landings(ctx: QueryContext, command: RevertTask) -> list[AttemptRow]:
    """Newest first, and all on one target."""
    if command.task_id:
        find_task(read_view(ctx), command.task_id)
    column, value = ("task_id", command.task_id) if command.task_id else ("actor", command.by_actor)
    found = rows.select(ctx.db, f"{column} = ? AND ending = 'landed'", value)
    found.sort(key=lambda landing: landing.landed_order or 0, reverse=True)
    if not found:
        raise Rejected(
            "wrong_status",
            f"{value!r:.100} has no landing to revert. `soda-state task attempts` lists them.",
        )
    if command.task_id:
        return found[:1]
    on_target = [landing for landing in found if landing.target == found[0].target]
    if len(on_target) < len(found):
        ctx.warn("That actor has also landed on other branches. Run this again to revert those.")
    return on_target


def _build(
    repository: GitRunner, landings: list[AttemptRow], reason: str | None, base: str
) -> list[str] | Rejected:
    commits = [base]
    for landing in landings:
        landed, task_id = landing.landed_commit, landing.task_id
        assert landed is not None
        if not repository.is_ancestor(landed, base):
            return Rejected(
                "wrong_status",
                f"{landing.target} no longer holds {landed[:12]}, which landed {task_id}. To open "
                "the task again, use task.reopen.",
            )
        merged = candidate.revert(repository, landing.target, commits[-1], landed)
        if merged.conflicts:
            names, details = refusal_over(merged.conflicts)
            return Rejected(
                "conflict",
                f"Later work has changed what {task_id} did in {names}, so nothing was reverted. "
                "Revert that work first, or make a task of it.",
                details,
            )
        subject = candidate.read_commit(repository, landed).message.partition("\n")[0]
        text = f'Revert "{subject}"\n\nThis reverts commit {landed}.\n\n{reason or ""}'
        message = with_trailers(text, {"Reverts-task": task_id, "Actor": repository.ctx.actor})
        commits.append(candidate.commit(repository, merged.tree, commits[-1:], message))
    return commits[1:]
