"""Listing attempts, and showing the landing queue."""

from pathlib import Path

from soda_state.commands.attempts import (
    Attempts,
    LandingQueue,
    ListAttempts,
    QueuedLanding,
    ShowLandingQueue,
)
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.handlers.tasks import history
from soda_state.landing import failures, landing_queue, rows
from soda_state.landing.landing_queue import QueueEntry, Waiter
from soda_state.landing.shell import tail
from soda_state.trackers.graph import find_task
from soda_state.trackers.select import read_view, titles_of


@handles(ListAttempts)
def list_attempts(query: ListAttempts, ctx: QueryContext) -> Attempts:
    matching = "base IS NOT NULL AND coalesce(task_id = ?, true) AND coalesce(actor = ?, true)"
    found = rows.select(ctx.db, matching, query.task_id, query.by_actor)
    if query.task_id and not found:
        find_task(read_view(ctx), query.task_id)
    return Attempts(history.describe(ctx, found))


@handles(ShowLandingQueue)
def show_landing_queue(query: ShowLandingQueue, ctx: QueryContext) -> LandingQueue:
    waiters = landing_queue.waiters(ctx.project)
    leaders = [waiter.entry for waiter in waiters if waiter.entry.batch]
    batches = {id: number for number, leader in enumerate(leaders, 1) for id in leader.batch}
    titles = titles_of(ctx, (waiter.entry.task_id for waiter in waiters))
    landings = []
    for waiter in waiters:
        entry, batch = waiter.entry, batches.get(waiter.entry.id)
        shown = _shown(entry, leaders[batch - 1] if batch else entry)
        shown.title, shown.batch, shown.cause = (
            titles.get(entry.task_id),
            batch,
            _cause(ctx, waiter),
        )
        landings.append(shown)
    return LandingQueue(landings)


def _cause(ctx: QueryContext, waiter: Waiter) -> str | None:
    """Why it does not simply land with the next batch."""
    group, target = waiter.group(), waiter.entry.target
    if group.is_suspect:
        return "Its batch could not land, and is checked in parts to find the change at fault."
    if (fix := failures.task_to_fix(ctx, target)) not in (None, waiter.entry.task_id):
        return f"{target} failed its check by itself, and {fix} is the task to fix it."
    if group.limit_seconds:
        return "Its batch ran out of time, so its check has a shorter limit."
    return (
        "It is checked alone, because the target fails or its check is slow." if group.id else None
    )


def _shown(entry: QueueEntry, leader: QueueEntry) -> QueuedLanding:
    """A member of a batch has the state and the output of the one that leads it."""
    return QueuedLanding(
        task_id=entry.task_id,
        actor=entry.actor,
        kind=entry.kind,
        into=entry.target,
        state=leader.state,
        queued_at=entry.queued_at,
        commit=leader.batch.get(entry.id),
        output=tail(Path(leader.output_path)) if leader.output_path else "",
        output_path=leader.output_path,
    )
