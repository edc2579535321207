"""Replying to callers. A wait costs no thread, so any number of them hold up nobody else."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec

from soda_state.client.local import LocalTransport
from soda_state.client.queries import Queries
from soda_state.commands.base import WaitingQuery
from soda_state.commands.journal import WaitForQueue
from soda_state.commands.receipt import Receipt
from soda_state.core.error_mapping import explain
from soda_state.core.registry import open_envelope
from soda_state.errors import Failed, SodaError, StillQueued
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope, Key, seal
from soda_state.queue.notifier import Notifier
from soda_state.queue.storage import QueueFile
from soda_state.relay.pending import Held, WaitingRoom
from soda_state.relay.protocol import Reply
from soda_state.relay.queue import RelayEnd
from soda_state.system import faults
from soda_state.system.pool import Pool

_QUERY_THREADS = 32
_HELP_SECONDS = 1.0
_READ_AHEAD_BYTES = 256 * 1024
_PASSED_ON = Reply(Receipt(None, None, "queued", None, None, None))  # Another thread will reply.

Step = Callable[[Held, range], Reply | None]


class Responder:
    def __init__(self, project: Project, end: RelayEnd) -> None:
        self.queues = Pool(lambda: QueueFile(project))
        self.queries = Queries(project, self.queues)
        self._project, self._end = project, end
        self._notifier = Notifier(project)
        self._local = LocalTransport(project, None, remote=True)
        self._threads = ThreadPoolExecutor(_QUERY_THREADS, "query")
        self._in_hand: set[bytes] = set()
        self._helping = threading.Lock()
        self._trouble: str | None = None  # What stopped us the last time that we lent a hand.
        # Apart, so that asking many waiting queries again after a commit delays no receipt.
        self._for_writer = WaitingRoom(project, lambda waits: self._see(waits, self._after_writer))
        self._for_news = WaitingRoom(project, lambda waits: self._see(waits, self._ask_again))

    def hold(self, waits: list[Held]) -> None:
        self._in_hand.update(held.tag for held in waits)
        self._for_writer.admit(waits)

    def lacks(self, tags: set[bytes]) -> set[bytes]:
        return tags - self._in_hand

    def lend_a_hand(self) -> None:
        """With no worker, apply what is queued, as any process that waits does."""
        if not self._notifier.wake_worker() and self._helping.acquire(blocking=False):
            self._threads.submit(self._help)

    def close(self) -> None:
        """What is unanswered stays on record in Redis, for the next relay."""
        self._for_writer.close()
        self._for_news.close()
        self._threads.shutdown(cancel_futures=True)
        for part in (self.queries, self.queues, self._local):
            part.close()

    def _see(self, waits: list[Held], step: Step) -> list[Held]:
        """Take each wait a step further, and give back those that go on."""
        try:
            queued = (
                self.queries.waiting()
            )  # First: a command that has left by now has its receipt.
        except SodaError as error:
            self._send([(held.tag, Reply(held.refusal(error))) for held in waits])
            return []
        replies = [(held, self._attempt(held, step, queued)) for held in waits]
        self._send([(h.tag, reply) for h, reply in replies if reply and reply is not _PASSED_ON])
        remaining = [held for held, reply in replies if reply is None]
        if any(held.needs_writer for held in remaining) and (queued or not self._has_database()):
            self.lend_a_hand()
        return remaining

    def _has_database(self) -> bool:
        with suppress(SodaError):
            return self.queries.is_prepared()
        return False

    def _after_writer(self, held: Held, queued: range) -> Reply | None:
        subject = held.subject
        if isinstance(subject, Receipt):
            return Reply(subject)
        if isinstance(subject, Key):
            if receipt := self.queries.receipt(subject):
                return Reply(receipt, following=list(self._read_ahead(held.following)))
            if held.position not in queued:
                raise _lost(subject)
        elif self.queries.is_prepared() and held.position not in queued:
            return self._pass_on(held, subject)
        if not held.is_due(held.wait_seconds):
            return None
        return held.reply(held.refusal(self._why_queued(held)), held.wait_seconds)

    def _read_ahead(self, keys: list[Key]) -> Iterator[Receipt]:
        size = 0
        for key in keys:
            receipt = self.queries.receipt(key)
            size += len(msgspec.json.encode(receipt))
            if receipt is None or size > _READ_AHEAD_BYTES:
                return
            yield receipt

    def _pass_on(self, held: Held, envelope: Envelope) -> Reply:
        query = open_envelope(envelope)
        if isinstance(query, WaitingQuery):
            held.needs_writer = query.runs_writer
            self._for_news.admit([held])
        else:
            self._threads.submit(self._answer, held, envelope)
        return _PASSED_ON

    def _answer(self, held: Held, envelope: Envelope) -> None:
        reply = self._attempt(held, lambda *_: Reply(self._local.ask(envelope, 0)), range(0))
        assert reply is not None
        self._send([(held.tag, reply)])

    def _ask_again(self, held: Held, queued: range) -> Reply | None:
        assert isinstance(held.subject, Envelope)
        query = open_envelope(held.subject)
        assert isinstance(query, WaitingQuery)
        receipt = self.queries.answer(query, held.subject)
        if query.is_satisfied(receipt.result):
            return Reply(receipt)
        if not held.is_due(held.patience_seconds):
            return None
        if queued and held.needs_writer and (trouble := self._writer_trouble()):
            receipt.warnings.append(trouble)
        return held.reply(receipt, held.patience_seconds)

    def _attempt(self, held: Held, step: Step, queued: range) -> Reply | None:
        try:
            return step(held, queued)
        except Exception as error:
            return Reply(held.refusal(explain(error, self._project)))

    def _send(self, replies: list[tuple[bytes, Reply]]) -> None:
        if not replies:
            return
        faults.point("relay.before_reply")
        try:
            with suppress(SodaError):  # The lane reports Redis's trouble, then adopts these anew.
                self._end.answer(replies)
        finally:
            self._in_hand.difference_update(tag for tag, _ in replies)

    def _help(self) -> None:
        try:
            receipt = self._local.ask(seal(WaitForQueue(_HELP_SECONDS)), _HELP_SECONDS)
            self._trouble = " ".join(receipt.warnings) or None
        except SodaError as error:
            self._trouble = error.message
        finally:
            self._helping.release()

    def _writer_trouble(self) -> str | None:
        if worker := self._notifier.worker():
            return f"The worker is paused: {worker.paused}" if worker.paused else None
        return self._trouble

    def _why_queued(self, held: Held) -> StillQueued:
        reason = self._writer_trouble() or "The wait is over."
        if isinstance(held.subject, Envelope) and (ahead := self.queries.id_at(held.position)):
            reason = f"It waits for command {ahead}, which is still queued. {reason}"
        return StillQueued("still_queued", reason)


def _lost(key: Key) -> Failed:
    return Failed(
        "queue_lost",
        f"Command {key.id} is neither queued nor in the journal: Redis lost it, the relay refused "
        "it, the queue was deleted, or its receipt was pruned.",
    )
