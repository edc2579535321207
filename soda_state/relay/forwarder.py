"""Moving errands from Redis, in order: commands into `queue.db`, and waits to the desk.

A message leaves Redis only after its command is synced. If we die in between, the next relay
queues that run of commands again, behind the first, and the writer knows them by their ids.
"""

import time
from contextlib import suppress
from hashlib import blake2b

import msgspec

from soda_state.commands.receipt import Receipt
from soda_state.errors import Failed, Rejected, SodaError, StoreError
from soda_state.log import Log
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope, pack
from soda_state.queue.notifier import Notifier
from soda_state.queue.storage import QueueFile
from soda_state.relay.pending import Held, envelope_of
from soda_state.relay.protocol import AnyErrand, Ask, Call, Submit, Wait, read_errand
from soda_state.relay.queue import Delivery, RelayEnd
from soda_state.relay.responder import Responder
from soda_state.system import faults

_KEPT_BYTES = 4096  # Of a message that cannot be read.


class Forwarder:
    def __init__(self, project: Project, end: RelayEnd, responder: Responder, log: Log) -> None:
        self._project, self._end, self._responder, self._log = project, end, responder, log
        self._notifier = Notifier(project)
        self._positions: dict[str, int] = {}  # In `queue.db`, by client or by a call's id.
        self._inherited: int | None = None  # Commands up to here may be anybody's.
        self._has_put = False

    def step(self) -> bool:
        """Move the next batch. False means that there was none."""
        deliveries = self._end.peek()
        if not deliveries:
            return False
        self._project.refuse_while_restoring()
        with self._responder.queues.borrow() as queue:
            self._forget_applied(queue.span())
            moved = self._move(deliveries, queue)
            if self._has_put:
                faults.point("relay.queued")
                self._notifier.wake_worker()
                queue.sync()
                self._has_put = False
        waits = [held for held in moved.values() if held]
        self._end.take(moved, {held.tag for held in waits})
        faults.point("relay.taken")
        self._responder.hold(waits)
        return True

    def adopt_unanswered(self) -> None:
        """Take up what a dead relay held, and whatever we could not send our reply to."""
        for tag in self._responder.lacks(self._end.held()):
            if delivery := self._end.read_held(tag):
                last = self._responder.queries.waiting().stop - 1
                try:
                    errand = read_errand(delivery.data)
                except Rejected as error:
                    self._responder.hold([Held.settled(tag, Receipt.of_error(error, None, None))])
                else:
                    self._responder.hold([Held.of(tag, errand, last)])

    def _move(self, deliveries: list[Delivery], queue: QueueFile) -> dict[bytes, Held | None]:
        """As many as the queue has room for, each with the wait that it leaves."""
        moved: dict[bytes, Held | None] = {}
        for delivery in deliveries:
            try:
                moved[delivery.tag] = self._admit(delivery, queue)
            except SodaError:
                if moved:
                    break
                self._responder.lend_a_hand()  # The queue may be full for want of a worker.
                raise
        return moved

    def _admit(self, delivery: Delivery, queue: QueueFile) -> Held | None:
        try:
            errand = read_errand(delivery.data)
        except Rejected as error:
            # The writer rejects this in its turn, which leaves a record in the journal.
            stand_in = _unreadable(delivery)
            self._put(stand_in, queue)
            return self._refuse(delivery.tag, error, stand_in)
        if isinstance(errand, Wait | Ask):
            return Held.of(delivery.tag, errand, self._position_before(errand, queue))
        return self._queue_command(delivery.tag, errand, queue)

    def _queue_command(self, tag: bytes, errand: Submit | Call, queue: QueueFile) -> Held | None:
        envelope = envelope_of(errand)
        wants_reply = isinstance(errand, Call) or errand.wants_reply
        with suppress(StoreError):  # Only a short cut: the writer, too, knows a repeat.
            if wants_reply and (earlier := self._responder.queries.receipt(envelope.key())):
                return Held.settled(tag, earlier)
        was_empty = not queue.span()
        try:
            position = self._put(envelope, queue)
        except Failed as error:
            if error.code != "backlog_full" or not was_empty:
                raise
            message = "This command is larger than the project's max_backlog_megabytes. Raise that."
            return self._refuse(tag, Failed("backlog_full", message), envelope)
        self._positions[errand.client if isinstance(errand, Submit) else errand.id] = position
        return Held.of(tag, errand, position) if wants_reply else None

    def _put(self, envelope: Envelope, queue: QueueFile) -> int:
        self._has_put = True
        return queue.put(pack(envelope))

    def _refuse(self, tag: bytes, error: SodaError, envelope: Envelope) -> Held:
        self._log.warning(
            "relay.refused", project=self._project.id, id=envelope.id, error=error.code
        )
        return Held.settled(tag, Receipt.of_error(error, envelope.id, envelope.kind))

    def _position_before(self, errand: AnyErrand, queue: QueueFile) -> int:
        """The last position that can hold a command which this errand waits for."""
        if isinstance(errand, Ask):
            unknown = self._inherited or 0
            return max((self._positions.get(name, unknown) for name in errand.after), default=0)
        return queue.span().stop - 1

    def _forget_applied(self, waiting: range) -> None:
        if self._inherited is None:
            self._inherited = waiting.stop - 1
        if not waiting:
            self._positions, self._inherited = {}, 0
        elif len(self._positions) > 2 * len(waiting):
            self._positions = {name: at for name, at in self._positions.items() if at in waiting}


def _unreadable(delivery: Delivery) -> Envelope:
    name = f"unreadable-{blake2b(delivery.tag, digest_size=8).hexdigest()}"
    args = msgspec.Raw(msgspec.msgpack.encode({"message": delivery.data[:_KEPT_BYTES]}))
    return Envelope(name, "unreadable", args, time.time(), remote=True)
