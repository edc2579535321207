"""Creating, changing and linking tasks."""

from collections.abc import Callable
from typing import NamedTuple

from soda_state.commands.attempt_results import Ending
from soda_state.commands.tasks import (
    BlockTask,
    CloseTask,
    Comment,
    CommentOnTask,
    CreateTask,
    LinkTasks,
    ReopenTask,
    Task,
    TaskLink,
    UnblockTask,
    UnlinkTasks,
    UpdateTask,
)
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.db import messages
from soda_state.errors import Rejected
from soda_state.handlers.tasks import leases, limits
from soda_state.handlers.tasks.leases import Caller
from soda_state.handlers.tasks.session import open_session
from soda_state.handlers.tasks.unlanded import require_landed
from soda_state.trackers.base import Changes, Link, NewTask, TaskView
from soda_state.trackers.graph import find_task, name_some, refuse_cycle, unclosed_children

_ENDINGS: dict[str | None, Ending] = {"blocked": "blocked", "closed": "closed"}


class _Moved(NamedTuple):
    task: Task
    has_moved: bool


@handles(CreateTask, Effect.TRACKER)
def create_task(command: CreateTask, ctx: CommandContext) -> Task:
    task = as_new_task(command)

    def check(view: TaskView) -> None:
        for other in filter(None, (task.parent, *task.blocked_by)):
            find_task(view, other)
        if task.parent:
            for blocker in task.blocked_by:
                refuse_cycle(view, task.parent, blocker)

    with open_session(ctx) as session:
        session.check(check)
        return session.task(session.tracker.create(task))


@handles(UpdateTask, Effect.TRACKER)
def update_task(command: UpdateTask, ctx: CommandContext) -> Task:
    changes = Changes(**{name: getattr(command, name) for name in Changes.__struct_fields__})
    if changes == Changes():
        raise Rejected("invalid", "task.update was given nothing to change. Name a field.")
    if command.tags is not None:
        changes.tags = _distinct(command.tags)
    caller = Caller(ctx.actor, command.claim_id, command.force)

    def ends_claim(view: TaskView) -> bool:
        task = find_task(view, command.task_id)
        if changes.parent and changes.parent != task.parent:
            refuse_cycle(view, find_task(view, changes.parent).id, task.id)
        if changes.status is None and not changes.archived:
            return False
        if task.status != "closed":
            leases.check_caller(ctx, task, caller)
            if changes.status == "closed":
                require_closed_children(view, task)
            if changes.status == "closed" or changes.archived:
                require_landed(ctx, task.id, command.force)
        is_held = leases.shown_on(task, leases.on_task(ctx, task.id)).claimed_by is not None
        return bool(changes.archived) or changes.status != "in_progress" or not is_held

    with open_session(ctx) as session:
        ends = session.decide(bool, ends_claim)
        session.tracker.update(command.task_id, changes)
        if ends:
            leases.end(ctx, command.task_id, caller, _ENDINGS.get(changes.status, "released"))
        if changes.status:
            messages.follow_status(ctx.db, command.task_id, changes.status)
        task = session.task(command.task_id)
        if changes.status == "closed":
            warn_of_blockers(ctx, task)
        return task


@handles(CommentOnTask, Effect.TRACKER)
def comment_on_task(command: CommentOnTask, ctx: CommandContext) -> Comment:
    with open_session(ctx) as session:
        session.check(lambda view: find_task(view, command.task_id))
        return session.tracker.comment(command.task_id, command.text)


@handles(CloseTask, Effect.TRACKER)
def close_task(command: CloseTask, ctx: CommandContext) -> Task:
    caller = Caller(ctx.actor, command.claim_id, command.force)

    def is_due(view: TaskView, task: Task) -> bool:
        leases.require_claim(ctx, task, command.if_claim, "closed")
        leases.check_caller(ctx, task, caller)
        if task.status != "closed":
            require_closed_children(view, task)
            require_landed(ctx, task.id, command.force)
        return task.status != "closed"

    task, has_moved = _move(ctx, command.task_id, "closed", command.message, caller, is_due)
    if has_moved:
        warn_of_blockers(ctx, task)
    return task


@handles(ReopenTask, Effect.TRACKER)
def reopen_task(command: ReopenTask, ctx: CommandContext) -> Task:
    def is_due(view: TaskView, task: Task) -> bool:
        if task.status not in ("closed", "open"):
            raise Rejected(
                "wrong_status",
                f"{task.id} is {task.status}, not closed. Use task.release, task.unblock or "
                "task.update.",
            )
        return task.status == "closed"

    return _move(ctx, command.task_id, "open", command.reason, Caller(ctx.actor), is_due).task


@handles(BlockTask, Effect.TRACKER)
def block_task(command: BlockTask, ctx: CommandContext) -> Task:
    caller = Caller(ctx.actor, command.claim_id, command.force)

    def is_due(view: TaskView, task: Task) -> bool:
        if task.status == "closed":
            raise Rejected("wrong_status", f"{task.id} is closed. Reopen it first.")
        leases.check_caller(ctx, task, caller)
        return True

    return _move(ctx, command.task_id, "blocked", command.reason, caller, is_due).task


@handles(UnblockTask, Effect.TRACKER)
def unblock_task(command: UnblockTask, ctx: CommandContext) -> Task:
    def is_due(view: TaskView, task: Task) -> bool:
        if task.status == "closed":
            raise Rejected("wrong_status", f"{task.id} is closed. Use task.reopen.")
        if task.status != "blocked" and task.blocked_by:
            raise Rejected(
                "wrong_status",
                f"{task.id} is not marked blocked, but waits for {name_some(task.blocked_by)}. "
                "Close those, or use task.unlink.",
            )
        return task.status == "blocked"

    task, has_moved = _move(ctx, command.task_id, "open", command.reason, Caller(ctx.actor), is_due)
    if not has_moved:
        ctx.warn(f"Nothing changed: {task.id} is {task.status}, not blocked.")
    return task


@handles(LinkTasks, Effect.TRACKER)
def link_tasks(command: LinkTasks, ctx: CommandContext) -> TaskLink:
    link = Link(command.source, command.type, command.target)
    if link.source == link.target:
        raise Rejected("invalid", f"{link.source} cannot be linked to itself. Name another target.")
    waiter, awaited = link.source, link.target
    if link.type == "blocks":
        waiter, awaited = awaited, waiter

    def check(view: TaskView) -> None:
        # An id that is not a task may be a spec, which the tracker checks.
        if link.type in ("blocks", "depends_on") and view.task(waiter) and view.task(awaited):
            refuse_cycle(view, waiter, awaited)

    with open_session(ctx) as session:
        session.check(check)
        session.tracker.link(link)
        return TaskLink(*link)


@handles(UnlinkTasks, Effect.TRACKER)
def unlink_tasks(command: UnlinkTasks, ctx: CommandContext) -> TaskLink:
    link = Link(command.source, command.type, command.target)
    with open_session(ctx) as session:
        session.tracker.unlink(link)
        return TaskLink(*link)


def _move(
    ctx: CommandContext,
    task_id: str,
    status: str,
    note: str | None,
    caller: Caller,
    is_due: Callable[[TaskView, Task], bool],
) -> _Moved:
    """Set the task's status and end its claim, unless `is_due` returns False or rejects."""
    with open_session(ctx) as session:
        if moves := session.decide(bool, lambda view: is_due(view, find_task(view, task_id))):
            session.note(task_id, note)
            session.tracker.update(task_id, Changes(status=status))
            leases.end(ctx, task_id, caller, _ENDINGS.get(status, "released"), note)
            limits.start_again(ctx, task_id)
            messages.follow_status(ctx.db, task_id, status)
        return _Moved(session.task(task_id), moves)


def warn_of_blockers(ctx: CommandContext, task: Task) -> None:
    if task.status == "closed" and task.blocked_by:
        ctx.warn(f"{task.id} is closed, though it waits for {name_some(task.blocked_by)}.")


def require_closed_children(view: TaskView, task: Task) -> None:
    if children := unclosed_children(view, task.id):
        raise Rejected(
            "wrong_status",
            f"{task.id} has unclosed children: {name_some(children)}. Close them first.",
            {"children": children},
        )


def as_new_task(command: CreateTask) -> NewTask:
    task = NewTask(**{name: getattr(command, name) for name in NewTask.__struct_fields__})
    task.blocked_by, task.tags = _distinct(command.blocked_by), _distinct(command.tags)
    return task


def _distinct(names: list[str]) -> list[str]:
    return list(dict.fromkeys(name for name in names if name.strip()))
