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
from soda_state.landing import landing_queue, rows
from soda_state.landing.landing_queue import QueueEntry
from soda_state.landing.shell import tail
from soda_state.trackers.graph import find_task
from soda_state.trackers.select import read_view


@handles(ListAttempts)
def list_attempts(query: ListAttempts, ctx: QueryContext) -> Attempts:
    matching = "base IS NOT NULL AND coalesce(task_id = ?, true) AND coalesce(actor = ?, true)"
    found = rows.select(ctx.db, matching, query.task_id, query.by_actor)
    if query.task_id and not found:
        find_task(read_view(ctx), query.task_id)
    return Attempts(history.describe(ctx, found))


@handles(ShowLandingQueue)
def show_landing_queue(query: ShowLandingQueue, ctx: QueryContext) -> LandingQueue:
    entries = landing_queue.entries(ctx.project)
    leaders = {id: leader for leader in entries for id in leader.batch}
    return LandingQueue([_shown(entry, leaders.get(entry.id, entry)) for entry in entries])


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
