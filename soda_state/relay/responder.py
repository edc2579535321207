"""Replying to callers. A wait costs no thread, so any number of them delay nobody else."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import msgspec

from soda_state.broker.protocol import Reply
from soda_state.broker.queue import Outgoing, QueueConsumer
from soda_state.client.local import LocalTransport
from soda_state.client.queries import Queries
from soda_state.client.remote_callers import RemoteCallers
from soda_state.client.waiting import GaveUp, Waiter, has_work, receipt_unless_lost, worker_problem
from soda_state.commands.base import WaitingQuery
from soda_state.commands.receipt import Receipt
from soda_state.core.error_mapping import explain
from soda_state.core.registry import open_envelope
from soda_state.errors import SodaError, StillQueued
from soda_state.project.folder import Project
from soda_state.queue import preparations
from soda_state.queue.message import Envelope, Key
from soda_state.queue.notifier import Notifier
from soda_state.queue.storage import QueueFile
from soda_state.relay.pending import PendingReplies, PendingReply
from soda_state.system import faults
from soda_state.system.pool import Pool
from soda_state.writer.inline import InlineWriter

_QUERY_THREADS = 32
_INLINE_SECONDS = 1.0
_READ_AHEAD_BYTES = 256 * 1024
_DELEGATED = Reply(Receipt(None, None, "queued", None, None, None))  # Another thread will reply.

Step = Callable[[PendingReply, range], Reply | None]


class Responder:
    def __init__(self, project: Project, consumer: QueueConsumer) -> None:
        self.queues = Pool(lambda: QueueFile(project))
        self.queries = Queries(project, self.queues)
        self.callers = RemoteCallers(project)
        self._project, self._consumer = project, consumer
        self._notifier = Notifier(project)
        self._local = LocalTransport(project, None, remote=True)
        self._inline = InlineWriter(project)
        self._waiter = Waiter(self._inline, self.queries, self._notifier)
        self._threads = ThreadPoolExecutor(_QUERY_THREADS, "query")
        self._in_flight: set[bytes] = set()
        self._inline_lock = threading.Lock()
        self._inline_error: str | None = None  # What stopped the inline writer the last time.
        # Apart, so that asking many waiting queries again after a commit delays no receipt.
        self._for_writer = PendingReplies(
            project, lambda waits: self._advance(waits, self._after_writer)
        )
        self._long_polls = PendingReplies(
            project, lambda waits: self._advance(waits, self._ask_again)
        )

    def add(self, waits: list[PendingReply]) -> None:
        self._in_flight.update(pending.tag for pending in waits)
        self._for_writer.add(waits)

    def not_in_flight(self, tags: set[bytes]) -> set[bytes]:
        return tags - self._in_flight

    def run_writer_inline(self) -> None:
        """With no worker, apply what is queued, as any process that waits does."""
        if not self._notifier.wake_worker() and self._inline_lock.acquire(blocking=False):
            self._threads.submit(self._write_inline)

    def close(self) -> None:
        """What is unanswered stays in Redis, for the next relay."""
        self._for_writer.close()
        self._long_polls.close()
        self._threads.shutdown(cancel_futures=True)
        for part in (self.queries, self.queues, self._local, self._inline):
            part.close()

    def _advance(self, waits: list[PendingReply], step: Step) -> list[PendingReply]:
        """Take each wait a step further, and return those that go on."""
        try:
            # Read first: a command that has left the queue by now has its receipt.
            queued = self.queries.waiting()
        except SodaError as error:
            replies = [(pending, pending.failure(error)) for pending in waits]
        else:
            replies = [(pending, self._attempt(pending, step, queued)) for pending in waits]
        self._send([(p, reply) for p, reply in replies if reply and reply is not _DELEGATED])
        remaining = [pending for pending, reply in replies if reply is None]
        if any(pending.needs_writer for pending in remaining) and self._has_work():
            self.run_writer_inline()
        return remaining

    def _has_work(self) -> bool:
        with suppress(SodaError):
            return has_work(self.queries)
        return True  # The writer will report the error, or fix it.

    def _after_writer(self, pending: PendingReply, queued: range) -> Reply | None:
        subject = pending.subject
        if isinstance(subject, Receipt):
            return Reply(subject)
        if isinstance(subject, Key):
            may_be_queued = pending.position in queued or self._is_in_a_child(subject)
            if receipt := receipt_unless_lost(self.queries, subject, may_be_queued):
                return Reply(receipt, following=list(self._read_ahead(pending.following)))
        elif self.queries.is_migrated() and pending.position not in queued:
            return self._delegate(pending, subject)
        if not pending.is_due(pending.wait_seconds):
            return None
        return pending.reply(pending.receipt_of(self._why_queued(pending)), pending.wait_seconds)

    def _is_in_a_child(self, key: Key) -> bool:
        """One of ours, or of a relay that has since ended."""
        return self.callers.is_running(key) or preparations.find(self._project, key.id) is not None

    def _read_ahead(self, keys: list[Key]) -> Iterator[Receipt]:
        size = 0
        for key in keys:
            receipt = self.queries.receipt(key)
            size += len(msgspec.json.encode(receipt))
            if receipt is None or size > _READ_AHEAD_BYTES:
                return
            yield receipt

    def _delegate(self, pending: PendingReply, envelope: Envelope) -> Reply:
        query = open_envelope(envelope)
        if isinstance(query, WaitingQuery):
            pending.needs_writer = query.runs_writer
            self._long_polls.add([pending])
        else:
            self._threads.submit(self._answer, pending, envelope)
        return _DELEGATED

    def _answer(self, pending: PendingReply, envelope: Envelope) -> None:
        reply = self._attempt(pending, lambda *_: Reply(self._local.ask(envelope, 0)), range(0))
        assert reply is not None
        self._send([(pending, reply)])

    def _ask_again(self, pending: PendingReply, queued: range) -> Reply | None:
        assert isinstance(pending.subject, Envelope)
        query = open_envelope(pending.subject)
        assert isinstance(query, WaitingQuery)
        receipt = self.queries.answer(query, pending.subject)
        if query.is_satisfied(receipt.result):
            return Reply(receipt)
        if not pending.is_due(pending.long_poll_seconds):
            return None
        if queued and pending.needs_writer and (problem := self._writer_problem()):
            receipt.warnings.append(problem)
        return pending.reply(receipt, pending.long_poll_seconds)

    def _attempt(self, pending: PendingReply, step: Step, queued: range) -> Reply | None:
        try:
            return step(pending, queued)
        except Exception as error:
            return pending.failure(explain(error, self._project))

    def _send(self, replies: list[tuple[PendingReply, Reply]]) -> None:
        if not replies:
            return
        faults.point("relay.before_reply")
        try:
            with suppress(SodaError):  # The project's thread logs it, then recovers these.
                self._consumer.answer([Outgoing(p.tag, r, p.result_for) for p, r in replies])
        finally:
            self._in_flight.difference_update(pending.tag for pending, _ in replies)

    def _write_inline(self) -> None:
        """Duplicates count as work too: queries wait for their positions to leave the queue."""

        def is_drained() -> bool | None:
            return None if has_work(self.queries) else True

        try:
            with closing(self._notifier.watcher_listener()) as listener:
                self._waiter.until(is_drained, listener, _INLINE_SECONDS)
            self._inline_error = None
        except GaveUp as timeout:
            self._inline_error = timeout.problem
        except SodaError as error:
            self._inline_error = error.message
        finally:
            self._inline_lock.release()

    def _writer_problem(self) -> str | None:
        if worker := self._notifier.worker():
            return worker_problem(worker)
        return self._inline_error

    def _why_queued(self, pending: PendingReply) -> StillQueued:
        reason = self._writer_problem() or "The wait is over."
        if isinstance(pending.subject, Envelope) and (
            ahead := self.queries.id_at(pending.position)
        ):
            reason = f"It waits for command {ahead}, which is still queued. {reason}"
        return StillQueued("still_queued", reason)
