"""The way to a writer on this machine: the queue file out, and a socket or the journal back."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from soda_state.client.helping import HelpingHand
from soda_state.client.reads import Reads
from soda_state.commands.base import Query, WaitingQuery
from soda_state.commands.receipt import Receipt
from soda_state.errors import Failed, Rejected, SodaError, StillQueued, StoreError, ToolMissing
from soda_state.project import Project
from soda_state.queue.envelope import Envelope, Key, pack
from soda_state.queue.file import QueueFile
from soda_state.queue.wakeups import Wakeups, read_letter
from soda_state.state.context import WRITER_CHILD_VARIABLE
from soda_state.state.registry import open_envelope
from soda_state.system.pool import Pool
from soda_state.system.sockets import Mailbox

T = TypeVar("T")

POLL_SECONDS = 0.25
GIVE_WAY_SECONDS = 2.0  # How long we hope for a better placed writer, when we cannot be one.
NO_WORKER = (
    "No worker is running, so submitted commands stay queued. They are applied by "
    "`soda-state worker`, by `soda-state queue wait`, or by the next command that waits."
)


class LocalTransport:
    """`remote` marks all that passes through as a remote caller's, as the web server does."""

    def __init__(self, project: Project, checkout: Path | None, *, remote: bool = False) -> None:
        self.project, self.project_id, self.checkout = project, project.id, checkout
        self._checkout = None if checkout is None else str(checkout)
        self._remote = remote
        self._wakeups = Wakeups(project)
        self._queues = Pool(lambda: QueueFile(project))
        self._mailboxes = Pool(self._wakeups.caller_mailbox, delays_fork=False)
        self._reads = Reads(project)
        self._hand = HelpingHand(project)
        self._submitted: dict[int, int] = {}  # Each thread's last position in the queue.
        self._is_closed = self._has_looked = False

    def submit(self, envelope: Envelope, *, is_new: bool) -> Receipt:
        if not is_new and (earlier := self._reads.receipt(envelope.key())):
            return earlier
        with self._queues.borrow() as queue:
            self._submitted[threading.get_ident()] = queue.put(pack(self._stamp(envelope)))
            served = self._wakeups.wake_worker()
            _sync(queue, envelope)
        if served or self._is_inside_writer():
            return Receipt(envelope.id, envelope.kind, "queued", None, None, None)
        self._wakeups.nudge_watchers()
        return Receipt(envelope.id, envelope.kind, "queued", None, None, None, [NO_WORKER])

    def call(self, envelope: Envelope, timeout_seconds: float, *, is_new: bool) -> Receipt:
        self._refuse_inside_writer()
        # The first look also refuses a database that we cannot read, before anything is queued.
        if not (is_new and self._has_looked) and (earlier := self._reads.receipt(envelope.key())):
            return earlier
        self._has_looked = True
        with self._mailboxes.borrow() as mailbox:
            envelope.reply_to = mailbox.name
            with self._queues.borrow() as queue:
                # Left unsynced: the receipt is, and without one we sync before we return.
                position = queue.put(pack(self._stamp(envelope)))
            served = self._wakeups.wake_worker()
            try:
                if served and is_new:  # An id in use may have a late reply to another command.
                    reply = read_letter(mailbox.receive(min(timeout_seconds, POLL_SECONDS)))
                    if reply is not None and reply.id == envelope.id:
                        return reply
                return self._wait_for_receipt(envelope.key(), mailbox, timeout_seconds)
            except BaseException:
                self._submitted[threading.get_ident()] = position
                with self._queues.borrow() as queue:
                    _sync(queue, envelope)
                raise

    def wait(self, key: Key, timeout_seconds: float) -> Receipt:
        if receipt := self._reads.receipt(key):
            return receipt
        self._refuse_inside_writer()
        with closing(self._wakeups.watcher_mailbox()) as mailbox:
            return self._wait_for_receipt(key, mailbox, timeout_seconds)

    def ask(self, envelope: Envelope, timeout_seconds: float) -> Receipt:
        query = open_envelope(self._stamp(envelope))
        if not isinstance(query, Query):
            raise Rejected("invalid", f"{envelope.kind} is a command, not a query.")
        self._catch_up(timeout_seconds)
        if isinstance(query, WaitingQuery):
            return self._answer_patiently(query, envelope)
        receipt = self._reads.answer(query, envelope)
        with suppress(SodaError):  # The queue's troubles do not stop a read.
            if self._waiting() and not self._wakeups.wake_worker() and self._hand.is_free():
                receipt.warnings.append(NO_WORKER)
        return receipt

    def close(self) -> None:
        self._is_closed = True
        # The writer last: only its connection can fold the write-ahead log into `soda.db`.
        for part in (self._reads, self._mailboxes, self._queues, self._hand):
            part.close()

    def _stamp(self, envelope: Envelope) -> Envelope:
        envelope.checkout = self._checkout
        envelope.remote |= self._remote
        return envelope

    def _waiting(self) -> range:
        with self._queues.borrow() as queue:
            return queue.span()

    def _wait_for_receipt(self, key: Key, mailbox: Mailbox, timeout_seconds: float) -> Receipt:
        def receipt() -> Receipt | None:
            was_empty = not self._waiting()
            found = self._reads.receipt(key)
            if found is None and was_empty:
                raise Failed(
                    "queue_lost",
                    f"Command {key.id} is neither queued nor in the journal: the queue was "
                    "deleted, or its receipt was pruned.",
                )
            return found

        try:
            return self._wait_until(receipt, mailbox, timeout_seconds, own_id=key.id)
        except (_GaveUp, StoreError) as reason:
            error = StillQueued(
                "still_queued",
                f"Command {key.id} is still queued, and will be applied. {reason} "
                "To wait for it again, repeat it with this id.",
            )
            error.command_id = key.id
            raise error from None

    def _catch_up(self, timeout_seconds: float) -> None:
        """Wait until there is a database, and our own submits are in it."""
        last = 0 if self._is_inside_writer() else max(self._submitted.copy().values(), default=0)

        def caught_up() -> bool | None:
            behind = last and (waiting := self._waiting()) and waiting.start <= last < waiting.stop
            return True if not behind and self._reads.is_prepared() else None

        if caught_up():
            return
        with closing(self._wakeups.watcher_mailbox()) as mailbox:
            try:
                self._wait_until(caught_up, mailbox, timeout_seconds)
            except _GaveUp as reason:
                raise StillQueued(
                    "still_queued", f"The query waits for {self._name_at(last)}. {reason}"
                ) from None

    def _name_at(self, position: int) -> str:
        from soda_state.queue.envelope import unpack

        with self._queues.borrow() as queue:
            found = queue.peek(1, after=position - 1) if position else []
        if not found:
            return f"{self.project.database} to be made ready"
        return f"command {unpack(found[0].data).id}, which is still queued"

    def _answer_patiently(self, query: WaitingQuery[Any], envelope: Envelope) -> Receipt:
        def satisfying() -> Receipt | None:
            receipt = self._reads.answer(query, envelope)
            return receipt if query.is_satisfied(receipt.result) else None

        with closing(self._wakeups.watcher_mailbox()) as mailbox:
            try:
                patience = query.patience_seconds()
                return self._wait_until(satisfying, mailbox, patience, helps=query.lends_a_hand)
            except _GaveUp as reason:
                receipt = self._reads.answer(query, envelope)
                receipt.warnings += [reason.trouble] if reason.trouble else []
                return receipt

    def _wait_until(
        self,
        answer: Callable[[], T | None],
        mailbox: Mailbox,
        timeout_seconds: float,
        *,
        own_id: str | None = None,
        helps: bool = True,
    ) -> T:
        """Look for an answer after each nudge, and be the writer whenever nobody else is."""
        deadline = time.monotonic() + timeout_seconds
        trouble: SodaError | None = None
        while (found := answer()) is None:
            needs_writer = helps and (self._waiting() or not self._reads.is_prepared())
            if needs_writer and not self._is_left_to_worker(deadline - timeout_seconds):
                try:
                    if self._write_until(answer, deadline, own_id):
                        trouble = None
                except (StoreError, ToolMissing) as error:
                    if own_id is None and not self._reads.is_prepared():
                        raise
                    trouble, deadline = error, min(deadline, time.monotonic() + GIVE_WAY_SECONDS)
                if (found := answer()) is not None:
                    break
            remaining = deadline - time.monotonic()
            if remaining <= 0 or self._is_closed:
                raise _GaveUp(timeout_seconds, self._describe(trouble))
            mailbox.wait(min(remaining, POLL_SECONDS if needs_writer else 4 * POLL_SECONDS))
        mailbox.wait(0)
        return found

    def _is_left_to_worker(self, waiting_since: float) -> bool:
        """A worker that has only just heard of this project gets a moment to take the lock."""
        return time.monotonic() - waiting_since < 1 and self._wakeups.wake_worker()

    def _write_until(
        self, answer: Callable[[], object], deadline: float, own_id: str | None
    ) -> bool:
        with self._hand.take_turn() as writer:
            if writer is None:
                return False
            writer.may_fail = lambda envelope: envelope.id == own_id
            while answer() is None and not writer.is_stale() and writer.step():
                if time.monotonic() >= deadline:
                    break
            return True

    def _describe(self, trouble: SodaError | None) -> str | None:
        if isinstance(trouble, ToolMissing):
            return (
                f"This process cannot apply command {trouble.command_id}: {trouble} "
                "A worker applies it, or fails it if it cannot either."
            )
        if trouble is not None:
            return f"Nothing can be written: {trouble}"
        worker = self._wakeups.worker()
        return f"The worker is paused: {worker.paused}" if worker and worker.paused else None

    def _is_inside_writer(self) -> bool:
        inherited = os.environ.get(WRITER_CHILD_VARIABLE) == self.project_id
        return inherited and self.project.child_record.exists()

    def _refuse_inside_writer(self) -> None:
        if self._is_inside_writer():
            raise Rejected(
                "would_deadlock",
                "The writer is waiting for this process, such as a git hook, so it cannot wait for "
                "the writer. Use submit, or --no-wait.",
            )


def _sync(queue: QueueFile, envelope: Envelope) -> None:
    try:
        queue.sync()
    except StoreError as error:
        error.message += f" Command {envelope.id} may yet be applied: repeat it only with this id."
        error.command_id = envelope.id
        raise


class _GaveUp(Exception):
    def __init__(self, timeout_seconds: float, trouble: str | None) -> None:
        super().__init__(trouble or f"The wait of {timeout_seconds:g} s is over.")
        self.trouble = trouble
