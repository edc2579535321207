"""Waiting on the writer. With no worker, whoever waits is the writer until they are answered."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from soda_state.client.queries import Queries
from soda_state.errors import SodaError, StoreError, ToolMissing
from soda_state.queue.notifier import Notifier
from soda_state.system.sockets import Listener
from soda_state.writer.inline import InlineWriter

T = TypeVar("T")

POLL_SECONDS = 0.25
GIVE_WAY_SECONDS = 2.0  # How long we hope for a better placed writer, when we cannot be one.
WORKER_GRACE_SECONDS = 1.0  # For a worker that has only just heard of this project.


class GaveUp(Exception):
    def __init__(self, timeout_seconds: float, trouble: str | None) -> None:
        super().__init__(trouble or f"The wait of {timeout_seconds:g} s is over.")
        self.trouble = trouble


class Waiter:
    """`own_id` is the one command that may fail because this process lacks a tool."""

    def __init__(self, inline: InlineWriter, queries: Queries, notifier: Notifier) -> None:
        self.is_closed = False
        self._inline, self._queries, self._notifier = inline, queries, notifier

    def until(
        self,
        answer: Callable[[], T | None],
        listener: Listener,
        timeout_seconds: float,
        *,
        own_id: str | None = None,
        helps: bool = True,
    ) -> T:
        """Look for an answer after each nudge, and be the writer whenever nobody else is."""
        started = time.monotonic()
        deadline = started + timeout_seconds
        trouble: SodaError | None = None
        while (found := answer()) is None:
            needs_writer = helps and (not self._queries.is_prepared() or self._queries.waiting())
            is_early = time.monotonic() - started < WORKER_GRACE_SECONDS
            if needs_writer and not (is_early and self._notifier.wake_worker()):
                try:
                    if self._write_until(answer, deadline, own_id):
                        trouble = None
                except (StoreError, ToolMissing) as error:
                    if own_id is None and not self._queries.is_prepared():
                        raise
                    trouble, deadline = error, min(deadline, time.monotonic() + GIVE_WAY_SECONDS)
                if (found := answer()) is not None:
                    break
            remaining = deadline - time.monotonic()
            if remaining <= 0 or self.is_closed:
                raise GaveUp(timeout_seconds, self._describe(trouble))
            listener.wait(min(remaining, POLL_SECONDS if needs_writer else 4 * POLL_SECONDS))
        listener.wait(0)
        return found

    def write_once(self, own_id: str) -> None:
        """One batch, which is usually all that a call needs. `until` deals with any trouble."""
        with suppress(StoreError, ToolMissing), self._inline.hold_lock(own_id) as writer:
            if writer is not None:
                writer.step()

    def _write_until(
        self, answer: Callable[[], object], deadline: float, own_id: str | None
    ) -> bool:
        with self._inline.hold_lock(own_id) as writer:
            while writer and answer() is None and not writer.is_stale() and writer.step():
                if time.monotonic() >= deadline:
                    break
            return writer is not None

    def _describe(self, trouble: SodaError | None) -> str | None:
        if isinstance(trouble, ToolMissing):
            return (
                f"This process cannot apply command {trouble.command_id}: {trouble} "
                "A worker applies it, or fails it if it cannot either."
            )
        if trouble is not None:
            return f"Nothing can be written: {trouble}"
        worker = self._notifier.worker()
        return f"The worker is paused: {worker.paused}" if worker and worker.paused else None
