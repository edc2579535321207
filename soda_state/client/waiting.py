"""Waiting on the writer. With no worker, a caller runs the writer inline until it has an answer."""

import time
from collections.abc import Callable
from typing import TypeVar

from soda_state.client.queries import Queries
from soda_state.client.transport import still_queued
from soda_state.client.upgrading import too_old
from soda_state.commands.receipt import Receipt
from soda_state.commands.status import WorkerInfo
from soda_state.errors import CannotRunHere, Failed, SodaError, StoreError
from soda_state.queue.message import Key
from soda_state.queue.notifier import Notifier
from soda_state.system.sockets import Listener
from soda_state.writer.inline import InlineWriter

T = TypeVar("T")

POLL_SECONDS = 0.25
FALLBACK_SECONDS = 2.0  # How long to wait for another writer, when this process cannot write.
WORKER_GRACE_SECONDS = 1.0  # For a worker that has only just heard of this project.


class GaveUp(Exception):
    def __init__(self, timeout_seconds: float, problem: str | None) -> None:
        super().__init__(problem or f"The wait of {timeout_seconds:g} s is over.")
        self.problem = problem


class Waiter:
    """`own_id` is the one command that may fail because this process lacks a tool or a right."""

    def __init__(self, inline: InlineWriter, queries: Queries, notifier: Notifier) -> None:
        self._inline, self._queries, self._notifier = inline, queries, notifier
        self._is_closed = False
        self._sleeping = set[Listener]()

    def close(self) -> None:
        """End the waits of other threads now, since a program cannot exit until they end."""
        self._is_closed = True
        for listener in list(self._sleeping):
            listener.wake()

    def until(
        self,
        answer: Callable[[], T | None],
        listener: Listener,
        timeout_seconds: float,
        *,
        own_id: str | None = None,
        runs_writer: bool = True,
        poll_seconds: float | None = None,
        deadline: float | None = None,
    ) -> T:
        """Look for an answer after each notification, and be the writer whenever nobody else is.

        A `deadline` continues a wait that has begun. Otherwise even a timeout of 0 writes once.
        An answer that is found while writing is asked for again, once the writer's lock is free.
        """
        started = time.monotonic()
        may_write_late = deadline is None
        deadline = started + timeout_seconds if deadline is None else deadline
        last_error: SodaError | None = None
        while (found := answer()) is None:
            needs_writer = runs_writer and has_work(self._queries)
            is_early = time.monotonic() - started < WORKER_GRACE_SECONDS
            is_in_time, may_write_late = may_write_late or time.monotonic() < deadline, False
            if needs_writer and is_in_time and not (is_early and self._notifier.wake_worker()):
                try:
                    if self._write_until(answer, deadline, own_id):
                        last_error = None
                except (StoreError, CannotRunHere) as error:
                    if own_id is None and not self._queries.is_migrated():
                        raise
                    last_error, deadline = error, min(deadline, time.monotonic() + FALLBACK_SECONDS)
                if (found := answer()) is not None:
                    break
            remaining = deadline - time.monotonic()
            if remaining <= 0 or self._is_closed:
                raise GaveUp(timeout_seconds, self._describe(last_error))
            pause = poll_seconds or (POLL_SECONDS if needs_writer else 4 * POLL_SECONDS)
            self._sleep(listener, min(remaining, pause))
        listener.wait(0)
        return found

    def write_once(self, own_id: str, deadline: float) -> None:
        """One batch, which is usually all that a call needs.

        `until` deals with any error, unless no time is left for it to meet that error again.
        """
        try:
            with self._inline.hold_lock(own_id, deadline=deadline) as writer:
                if writer is not None:
                    writer.step()
        except (StoreError, CannotRunHere) as error:
            if time.monotonic() >= deadline:
                raise still_queued(own_id, self._describe(error)) from None

    def _sleep(self, listener: Listener, seconds: float) -> None:
        self._sleeping.add(listener)
        try:
            listener.wait(0 if self._is_closed else seconds)
        finally:
            self._sleeping.discard(listener)

    def _write_until(
        self, answer: Callable[[], object], deadline: float, own_id: str | None
    ) -> bool:
        with self._inline.hold_lock(own_id, deadline=deadline) as writer:
            while writer and answer() is None and not writer.is_stale() and writer.step():
                if time.monotonic() >= deadline:
                    break
            return writer is not None

    def _describe(self, last_error: SodaError | None) -> str | None:
        if isinstance(last_error, CannotRunHere):
            return (
                f"This process cannot apply command {last_error.command_id}: {last_error} "
                "A worker applies it, or fails it if it cannot either."
            )
        if last_error is not None:
            return f"Nothing can be written: {last_error}"
        return worker_problem(self._notifier.worker())


def has_work(queries: Queries) -> bool:
    """Whether the writer has commands to apply, or a database to migrate."""
    return not queries.is_migrated() or bool(queries.waiting())


def receipt_unless_lost(queries: Queries, key: Key, may_be_queued: bool) -> Receipt | None:
    """None while the command waits. Read the queue for `may_be_queued` before calling this."""
    receipt = queries.receipt(key)
    if receipt is None and not may_be_queued:
        raise Failed(
            "queue_lost",
            f"Command {key.id} is neither queued nor in the journal: it was lost or refused on its "
            "way, the queue was deleted, or its receipt was pruned.",
        )
    return receipt


def worker_problem(worker: WorkerInfo | None) -> str | None:
    if error := too_old(worker):
        return error.message
    return f"The worker is paused: {worker.paused}" if worker and worker.paused else None
