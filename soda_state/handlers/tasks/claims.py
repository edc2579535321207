"""Claiming tasks, and renewing and releasing claims."""

from soda_state.commands.tasks import (
    Claim,
    ClaimTask,
    HandBackTask,
    ReleaseTask,
    RenewClaim,
    Task,
)
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Rejected
from soda_state.handlers.tasks import leases, limits
from soda_state.handlers.tasks.leases import WORKABLE, Caller
from soda_state.handlers.tasks.queries import root_or_default
from soda_state.handlers.tasks.readiness import Readiness
from soda_state.handlers.tasks.session import TrackerSession, open_session
from soda_state.handlers.tasks.trace_rollback import require_none_vanished
from soda_state.landing import rows
from soda_state.trackers.base import Changes, TaskView
from soda_state.trackers.graph import (
    descendants,
    find_task,
    unclosed_under,
)


@handles(ClaimTask, Effect.TRACKER)
def claim_task(command: ClaimTask, ctx: CommandContext) -> Claim:
    if ctx.actor is None:
        raise Rejected("invalid", "A claim needs an actor. Give --actor, or set SODA_ACTOR.")
    with open_session(ctx) as session:
        choose = _named if command.task_id else _most_urgent
        task_id = session.decide(str, lambda view: choose(command, ctx, view))
        if not task_id:
            return Claim(None, None, None)
        session.tracker.update(task_id, Changes(status="in_progress"))
        leases.grant(ctx, task_id, ctx.actor, command.lease_seconds)
        return _claim_on(session, task_id)


@handles(RenewClaim, Effect.TRACKER)
def renew_claim(command: RenewClaim, ctx: CommandContext) -> Claim:
    with open_session(ctx) as session:
        task = session.task(command.task_id)
        leases.check_caller(ctx, task, Caller(ctx.actor, command.claim_id, command.force))
        lease = leases.on_task(ctx, task.id)
        is_renewable = lease and (command.force or leases.is_held(ctx, lease))
        if lease is None or task.status == "closed" or not is_renewable:
            raise Rejected(
                "wrong_status",
                f"{task.id} is {task.status} and has no claim to renew. Use task.claim.",
            )
        leases.extend(ctx, task.id, command.lease_seconds or lease.seconds)
        return _claim_on(session, task.id)


@handles(ReleaseTask, Effect.TRACKER)
def release_task(command: ReleaseTask, ctx: CommandContext) -> Task:
    task_id, caller = command.task_id, Caller(ctx.actor, command.claim_id, command.force)

    def must_open(view: TaskView) -> bool:
        task, lease = find_task(view, task_id), leases.on_task(ctx, task_id)
        leases.require_claim(ctx, task, command.if_claim, "released")
        # A late release is harmless, as long as nobody else has claimed the task.
        if not (lease and caller.owns(lease)):
            leases.check_caller(ctx, task, caller)
        return task.status == "in_progress" and (lease is not None or command.force)

    with open_session(ctx) as session:
        opens = session.decide(bool, must_open) and task_id not in rows.withheld(ctx.db)
        is_unchanged = not opens and leases.on_task(ctx, task_id) is None
        is_exhausted = opens and limits.is_reached(ctx, task_id)
        session.note(task_id, command.reason)
        if is_exhausted:
            limits.block(session, task_id)
        elif opens:
            session.tracker.update(task_id, Changes(status="open"))
        leases.end(ctx, task_id, caller, "released", command.reason)
        if is_exhausted:
            limits.ask_a_person(ctx, task_id)
        task = session.task(task_id)
    if is_unchanged:
        state = rows.withheld(ctx.db).get(task.id, f"is {task.status}")
        way_out = " To open it, use force." * (state == "is in_progress")
        ctx.warn(f"Nothing was released: {task.id} {state}, and has no claim.{way_out}")
    return task


@handles(HandBackTask, Effect.TRACKER)
def hand_back_task(command: HandBackTask, ctx: CommandContext) -> Task:
    lease = leases.on_task(ctx, command.task_id)
    if lease and Caller(ctx.actor, command.claim_id).owns(lease):
        ctx.db.execute("UPDATE attempts SET is_counted = 0 WHERE claim_id = ?", (lease.claim_id,))
    return release_task(ReleaseTask(command.task_id, command.reason, command.claim_id), ctx)


def _most_urgent(command: ClaimTask, ctx: CommandContext, view: TaskView) -> str:
    """The task's id, or an empty string if none is ready."""
    readiness = Readiness(ctx, view)
    root = root_or_default(ctx, view, command.root)
    if readiness.held and not command.another:
        held = (id for id in unclosed_under(view, root) if id in readiness.held)
        if task_id := next((id for id in held if find_task(view, id).status in WORKABLE), None):
            return task_id
    if task_id := readiness.most_urgent(unclosed_under(view, root)):
        return task_id
    require_none_vanished(ctx, view)
    return ""


def _named(command: ClaimTask, ctx: CommandContext, view: TaskView) -> str:
    assert command.task_id
    if view.task(command.task_id) is None:
        require_none_vanished(ctx, view)
    task = find_task(view, command.task_id)
    if command.root and task.id not in descendants(view, command.root):
        raise Rejected("invalid", f"{task.id} is not under {command.root}. Leave out root.")
    Readiness(ctx, view).require_takeable(task)
    return task.id


def _claim_on(session: TrackerSession, task_id: str) -> Claim:
    lease = leases.on_task(session.ctx, task_id)
    assert lease is not None
    return Claim(session.task(task_id), lease.claim_id, lease.expires_at)
