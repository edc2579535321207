"""The local transport, with each command applied at once instead of queued."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from soda_state.client.local import LocalTransport, receipt_of_unprepared
from soda_state.commands.receipt import Receipt, Stale
from soda_state.errors import Failed
from soda_state.queue.message import Envelope
from soda_state.writer.writer import Writer

_RETRY_SECONDS = 0.005


class ImmediateTransport(LocalTransport):
    def submit(self, envelope: Envelope, *, is_new: bool) -> Receipt:
        if not is_new and (earlier := self.queries.receipt(envelope.key())):
            return earlier
        return receipt_of_unprepared(self._queue_and_wait(envelope, 0))

    def _queue_and_wait(self, envelope: Envelope, timeout_seconds: float) -> Receipt | Stale:
        with self._queues.borrow() as queue:
            self._mark_if_drop(queue, envelope)
        with self._as_writer() as writer:
            writer.retries.may_fail = lambda envelope: True
            while writer.step():  # What other processes queued comes first.
                pass
            outcome = writer.apply_now(self._stamp(envelope))
            while writer.step():  # What a retry or a git hook queued.
                pass
        return self.queries.receipt(envelope.key()) or outcome.receipt

    @contextmanager
    def _as_writer(self) -> Iterator[Writer]:
        """Another caller soon lets go of the lock, but a worker never does."""
        while not (worker := self._notifier.worker()):
            with self._inline.hold_lock() as writer:
                if writer is not None:
                    yield writer
                    return
            time.sleep(_RETRY_SECONDS)
        raise Failed(
            "unsupported",
            f"A worker (process {worker.pid}) serves this project, so the `soda` fixture and "
            "immediate_client cannot apply commands themselves. Use Client.open beside a worker.",
        )

    def _stamp(self, envelope: Envelope) -> Envelope:
        if "trace_home" in envelope.origin:
            envelope.origin["trace_home"] = str(self.project.home / "trace")
        return super()._stamp(envelope)
