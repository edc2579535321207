"""`/metrics`, in Prometheus's format. Each scrape reads what the journal has gained since the last.

Counters begin when the server does, as Prometheus expects, so pruning never makes one fall.
"""

import asyncio
import time
from datetime import datetime
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.exposition import choose_encoder
from starlette.responses import Response

from soda_state.commands.attempts import ApproveTask, LandTask, ShowLandingQueue
from soda_state.commands.base import KINDS, Command
from soda_state.commands.journal import Entry, ListJournal
from soda_state.commands.status import ShowStatus
from soda_state.errors import Code, SodaError
from soda_state.system import clock
from soda_state.web.projects import Projects

_PAGE = 5000
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300, 1800)
_LABELS = ("project", "project_id")
_GAUGES = {
    "project_up": "1 if the project could be read.",
    "worker_up": "1 if a worker serves the project and can write.",
    "queue_depth": "Commands that wait.",
    "queue_oldest_age_seconds": "How long the next command has waited.",
    "failures": "Failures that are not routine, and were neither retried nor dismissed.",
    "landing_queue_depth": "Landings and reverts that are under way.",
}

Labels = tuple[str, str]


class Metrics:
    def __init__(self, projects: Projects) -> None:
        self._projects = projects
        self._started_at = clock.timestamp(time.time())
        self._counted_through: dict[str, int] = {}
        self._lock = asyncio.Lock()
        self._registry = registry = CollectorRegistry()
        self._gauges = {
            name: Gauge(f"soda_{name}", summary, _LABELS, registry=registry)
            for name, summary in _GAUGES.items()
        }
        self._commands = Counter(
            "soda_commands", "Commands that ended.", (*_LABELS, "kind", "status"), registry=registry
        )
        self._landings = Counter(
            "soda_landings", "Landings that ended.", (*_LABELS, "outcome"), registry=registry
        )
        self._latency = Histogram(
            "soda_command_latency_seconds",
            "From a command's acceptance to its receipt.",
            (*_LABELS, "kind"),
            registry=registry,
            buckets=_BUCKETS,
        )

    async def scrape(self, accept: str) -> Response:
        async with self._lock:
            for gauge in self._gauges.values():
                gauge.clear()
            for project in self._projects.known().projects:
                labels = (project.name, project.id)
                try:
                    values = await self._read_gauges(project.id)
                    await self._count_new_entries(labels)
                except (SodaError, OSError):
                    values = {"project_up": 0}
                for name, value in values.items():
                    self._gauges[name].labels(*labels).set(value)
            encode, content_type = choose_encoder(accept)
            return Response(encode(self._registry), media_type=content_type)

    async def _read_gauges(self, project_id: str) -> dict[str, float]:
        gateway = self._projects.gateway(project_id)
        status = await gateway.ask(ShowStatus())
        oldest = status.oldest_queued_at
        age = time.time() - datetime.fromisoformat(oldest).timestamp() if oldest else 0
        return {
            "project_up": 1,
            "worker_up": status.worker is not None and not status.worker.paused,
            "queue_depth": status.queued,
            "queue_oldest_age_seconds": max(age, 0),
            "failures": status.failed - status.routine_refusals,
            "landing_queue_depth": len((await gateway.ask(ShowLandingQueue())).landings),
        }

    async def _count_new_entries(self, labels: Labels) -> None:
        """Reads back from the newest, which after a restore may be older than the last seen."""
        project_id = labels[1]
        gateway, counted = self._projects.gateway(project_id), self._counted_through.get(project_id)
        page = (await gateway.ask(ListJournal(limit=1))).entries
        newest = page[0].seq if page else 0
        found: list[Entry] = []
        while page:
            new = [e for e in page if e.seq > (counted or 0) and e.finished_at >= self._started_at]
            found += new
            if len(new) < len(page):
                break
            limit = min(page[0].seq - (counted or 0), _PAGE)
            page = (await gateway.ask(ListJournal(limit, before=page[0].seq))).entries
        if counted is None:
            self._start_at_zero(labels)
        self._counted_through[project_id] = newest
        await asyncio.to_thread(self._count, labels, found)

    def _start_at_zero(self, labels: Labels) -> None:
        """Prometheus sees no increase in a series that first appears with a count of 1."""
        for kind in (kind for kind, request in KINDS.items() if issubclass(request, Command)):
            for status in ("applied", "rejected", "failed"):
                self._commands.labels(*labels, kind, status)
        for outcome in ("landed", *get_args(Code)):
            self._landings.labels(*labels, outcome)

    def _count(self, labels: Labels, entries: list[Entry]) -> None:
        known = set(KINDS)  # Anybody can invent a kind, and each would be a series for ever.
        for entry in entries:
            kind = entry.kind if entry.kind in known else "unknown"
            self._commands.labels(*labels, kind, entry.status).inc()
            self._latency.labels(*labels, kind).observe((entry.wait_ms + entry.duration_ms) / 1000)
            if kind in (LandTask.kind, ApproveTask.kind):
                self._landings.labels(*labels, entry.error.code if entry.error else "landed").inc()
