"""A project as one session's actor sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from soda_state.agents.hooks.session import Session
from soda_state.client.client import Client
from soda_state.client.local import LocalTransport
from soda_state.commands.attempts import ListAttempts
from soda_state.core.context import QueryContext
from soda_state.handlers.tasks import leases
from soda_state.landing import rows
from soda_state.project.folder import default_home
from soda_state.project.identity import open_project
from soda_state.queue.message import seal


class View:
    def __init__(self, session: Session, timeout_seconds: float) -> None:
        self.actor = session.read("actor")
        opened = open_project(Path(session.read("checkout")), default_home())
        self._transport = LocalTransport(opened.project, opened.checkout)
        self.client = Client(self._transport, self.actor, timeout_seconds)

    @contextmanager
    def reading(self) -> Iterator[QueryContext]:
        """What a query's handler would be given."""
        query, transport = ListAttempts(by_actor=self.actor), self._transport
        if not transport.queries.is_migrated():
            self.client.call(query)
        with transport.queries.connection() as db:
            yield QueryContext(transport.project, db, seal(query, actor=self.actor))

    def close(self) -> None:
        self.client.close()


def own_leases(ctx: QueryContext) -> list[leases.Lease]:
    return [x for x in leases.of_actor(ctx) if x.is_live]


def live_attempts(ctx: QueryContext) -> list[rows.AttemptRow]:
    """Everybody's, reviews included."""
    live = {lease.claim_id for lease in leases.by_task(ctx).values() if lease.is_live}
    unended = rows.select(ctx.db, "ending IS NULL AND base IS NOT NULL")
    return [attempt for attempt in unended if attempt.claim_id in live]
