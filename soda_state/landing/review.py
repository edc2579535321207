"""Asking for a review, and sending work back. A task that awaits review stays in progress."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from soda_state.commands.attempts import LandTask, RequestChanges, RequestReview
from soda_state.commands.tasks import Task
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.errors import Rejected
from soda_state.handlers.tasks import leases, limits
from soda_state.handlers.tasks.leases import Caller
from soda_state.handlers.tasks.session import open_session
from soda_state.landing import content, holder, rows
from soda_state.landing.commits import commit_message
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import LastingWorktree, path_of
from soda_state.trackers.base import Changes, TaskView
from soda_state.trackers.graph import find_task
from soda_state.trackers.select import read_view


class _Committed(msgspec.Struct):
    attempt_id: int
    head: str
    needs_person: str | None = None


class NeedsPerson(Exception):
    """An author's landing holds what only a person may approve. Its text follows "it"."""


@contextmanager
def if_a_person_is_needed(ctx: PreparationContext, command: LandTask) -> Iterator[None]:
    """Turn such a landing into a request for review. That takes the actor's lock by itself."""
    try:
        yield
    except NeedsPerson as reason:
        task = ctx.call(
            RequestReview(command.task_id, command.claim_id, command.message, command.allow_paths)
        )
        raise Rejected(
            "review_required",
            f"{task.id} has not landed, because it {reason}. It now awaits a person's review, with "
            f"`soda-state task begin {task.id} --review`. You may begin another task.",
            {"needs_person": str(reason)},
        ) from None


@prepares(RequestReview)
def commit_for_review(command: RequestReview, ctx: PreparationContext) -> None:
    holder.require_permitted(ctx)
    with holder.locked_attempt(ctx, command.task_id, command.claim_id) as attempt:
        if attempt.review_of:
            raise Rejected(
                "wrong_status",
                f"You are reviewing {attempt.task_id}. Use task.land or task.request_changes.",
            )
        task = find_task(read_view(ctx), attempt.task_id)
        message = commit_message(ctx.db, command.message, task, attempt)
        worktree = LastingWorktree(ctx, path_of(ctx, attempt))
        found = content.commit_and_judge(worktree, attempt, message, command.allow_paths)
        ctx.apply(_Committed(attempt.id, found.head.id, found.needs_person))


@handles(RequestReview, Effect.TRACKER)
def request_review(command: RequestReview, ctx: CommandContext) -> Task:
    committed = holder.require_prepared(ctx, _Committed)
    attempt = holder.require_live(ctx, rows.by_id(ctx.db, committed.attempt_id))
    rows.update(
        ctx.db,
        attempt.id,
        head=committed.head,
        needs_person=committed.needs_person,
        review_requested_at=ctx.now,
    )
    caller = Caller(attempt.actor)
    leases.end(ctx, attempt.task_id, caller, "review_requested", command.message)
    with open_session(ctx) as session:
        return session.task(attempt.task_id)


@handles(RequestChanges, Effect.TRACKER)
def request_changes(command: RequestChanges, ctx: CommandContext) -> Task:
    task_id, caller = command.task_id, Caller(ctx.actor)
    work = rows.awaiting_review(ctx.db, task_id)

    def is_last_attempt(view: TaskView) -> bool:
        task = find_task(view, task_id)
        work_in_review(ctx, task, command.head)
        leases.check_caller(ctx, task, caller)
        return limits.is_reached(ctx, task.id)

    with open_session(ctx) as session:
        is_last = session.decide(bool, is_last_attempt)
        assert work is not None
        session.note(task_id, command.reason)
        if is_last:
            limits.block(session, task_id)
        else:
            session.tracker.update(task_id, Changes(status="open"))
        rows.update(ctx.db, work.id, ending="sent_back", ended_at=ctx.now, note=command.reason)
        leases.end(ctx, task_id, caller, "sent_back", command.reason)
        if is_last:
            limits.ask_a_person(ctx, task_id)
            ctx.warn(
                f"{task_id} has used up its attempts, so it is now blocked, and no agent will make "
                f"these changes until you run `soda-state task unblock {task_id}`."
            )
        return session.task(task_id)


def work_in_review(ctx: QueryContext, task: Task, head: str | None) -> AttemptRow:
    """With `head`, a verdict on work that somebody has read cannot fall on later work."""
    work = rows.awaiting_review(ctx.db, task.id)
    if work is None or task.status == "closed":
        raise Rejected("wrong_status", f"{task.id} does not await review.")
    if head and not str(work.head).startswith(head):
        raise Rejected(
            "conflict",
            f"The work on {task.id} that awaits review is {str(work.head)[:12]}, not "
            f"{head[:12]}. Read that first.",
        )
    return work
