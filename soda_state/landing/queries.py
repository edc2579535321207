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
    return LandingQueue(
        [
            QueuedLanding(
                task_id=entry.task_id,
                actor=entry.actor,
                kind=entry.kind,
                into=entry.target,
                state=entry.state,
                queued_at=entry.queued_at,
                commit=entry.candidate,
                output=tail(Path(entry.output_path)) if entry.output_path else "",
                output_path=entry.output_path,
            )
            for entry in landing_queue.entries(ctx.project)
        ]
    )
