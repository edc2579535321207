"""Claiming tasks, renewing the lease and letting go."""

from soda_state.commands.tasks import (
    DEFAULT_LEASE_SECONDS,
    Claim,
    ClaimTask,
    ReleaseTask,
    RenewClaim,
    Task,
)
from soda_state.errors import Rejected
from soda_state.state.context import Writing
from soda_state.state.registry import handles
from soda_state.state.tasks import claims
from soda_state.state.tasks.claims import WORKABLE, Caller, Lease
from soda_state.state.tasks.desk import Desk, open_desk
from soda_state.state.tasks.graph import find_task, name_some, unclosed_children, under
from soda_state.state.tasks.reading import root_or_default
from soda_state.state.tasks.tracker import Board, Changes


@handles(ClaimTask)
def claim_task(command: ClaimTask, ctx: Writing) -> Claim:
    if ctx.actor is None:
        raise Rejected("invalid", "A claim needs an actor. Give --actor, or set SODA_ACTOR.")
    with open_desk(ctx) as desk:
        choose = _named if command.task_id else _most_urgent
        task_id = desk.decide(str, lambda board: choose(command, ctx, board))
        if not task_id:
            return Claim(None, None, None)
        is_own = _is_own(ctx, claims.on_task(ctx, task_id))
        desk.tracker.update(task_id, Changes(status="in_progress"))
        if not is_own:
            claims.grant(ctx, task_id, ctx.actor, command.lease_seconds or DEFAULT_LEASE_SECONDS)
        elif command.lease_seconds:
            claims.extend(ctx, task_id, command.lease_seconds)
        return _claim_on(desk, task_id)


@handles(RenewClaim)
def renew_claim(command: RenewClaim, ctx: Writing) -> Claim:
    with open_desk(ctx) as desk:
        task = desk.task(command.task_id)
        claims.check_caller(ctx, task, Caller(ctx.actor, command.claim_id, command.force))
        lease = claims.on_task(ctx, task.id)
        if lease is None or task.status == "closed" or not (lease.is_live or command.force):
            raise Rejected(
                "wrong_status",
                f"{task.id} is {task.status} and has no claim to renew. Use task.claim.",
            )
        claims.extend(ctx, task.id, command.lease_seconds or lease.seconds)
        return _claim_on(desk, task.id)


@handles(ReleaseTask)
def release_task(command: ReleaseTask, ctx: Writing) -> Task:
    task_id, caller = command.task_id, Caller(ctx.actor, command.claim_id, command.force)

    def must_open(board: Board) -> bool:
        task, lease = find_task(board, task_id), claims.on_task(ctx, task_id)
        # Letting go late harms nobody, as long as nobody else has taken the task.
        if not (lease and caller.owns(lease)):
            claims.check_caller(ctx, task, caller)
        return task.status == "in_progress" and (lease is not None or command.force)

    with open_desk(ctx) as desk:
        opens = desk.decide(bool, must_open)
        desk.note(task_id, command.reason)
        if opens:
            desk.tracker.update(task_id, Changes(status="open"))
        claims.end(ctx, task_id, caller)
        return desk.task(task_id)


def _most_urgent(command: ClaimTask, ctx: Writing, board: Board) -> str:
    """The task's id, or an empty string if none is ready."""
    tasks = under(board, root_or_default(ctx, board, command.root))
    leases = claims.by_task(ctx)
    held = (t for t in tasks if t.status in WORKABLE and _is_own(ctx, leases.get(t.id)))
    if not command.another and (task := next(held, None)):
        return task.id
    ready = (task.id for task in tasks if claims.is_ready(task, leases.get(task.id)))
    return next((id for id in ready if not unclosed_children(board, id)), "")


def _named(command: ClaimTask, ctx: Writing, board: Board) -> str:
    assert command.task_id
    task, lease = find_task(board, command.task_id), claims.on_task(ctx, command.task_id)
    if command.root and task not in under(board, command.root):
        raise Rejected("invalid", f"{task.id} is not under {command.root}. Leave out root.")
    if task.archived or task.status not in WORKABLE:
        obstacle = f"is {'archived' if task.archived else task.status}"
    elif _is_own(ctx, lease):
        return task.id
    elif lease and lease.is_live:
        raise claims.held_by_another(lease, "Claim another task.")
    elif task.blocked_by:
        obstacle = f"waits for {name_some(task.blocked_by)}"
    elif children := unclosed_children(board, task.id):
        obstacle = f"has unclosed children: {name_some(children)}"
    else:
        return task.id
    raise Rejected("wrong_status", f"{task.id} {obstacle}. Leave out task_id to get a ready task.")


def _is_own(ctx: Writing, lease: Lease | None) -> bool:
    return lease is not None and lease.is_live and lease.actor == ctx.actor


def _claim_on(desk: Desk, task_id: str) -> Claim:
    lease = claims.on_task(desk.ctx, task_id)
    assert lease is not None
    return Claim(desk.task(task_id), lease.claim_id, lease.expires_at)
