"""Moving requests from Redis, in order: commands into `queue.db`, and waits to the responder.

A message leaves Redis only after its command is synced. If we die in between, the next relay
queues that run of commands again, behind the first, and the writer knows them by their ids.
"""

import time
from contextlib import suppress
from hashlib import blake2b

import msgspec

from soda_state.broker.protocol import Ask, Call, Submit, Wait
from soda_state.broker.queue import Delivery, QueueConsumer
from soda_state.commands.receipt import Receipt
from soda_state.errors import Failed, SodaError, StoreError
from soda_state.log import Log
from soda_state.project.folder import Project
from soda_state.queue.message import UNREADABLE, Envelope, pack
from soda_state.queue.notifier import Notifier
from soda_state.queue.storage import QueueFile
from soda_state.relay.actor import Incoming, read_message
from soda_state.relay.pending import PendingReply, envelope_of
from soda_state.relay.responder import Responder
from soda_state.system import faults

_KEPT_BYTES = 4096  # Of a message that cannot be read.


class Forwarder:
    def __init__(
        self, project: Project, consumer: QueueConsumer, responder: Responder, log: Log
    ) -> None:
        self._project, self._log = project, log
        self._consumer, self._responder = consumer, responder
        self._notifier = Notifier(project)
        # The last position in `queue.db` of each client's submits, and of each call by its id.
        self._positions: dict[str, int] = {}
        # The last position that was queued before this relay began. We do not know who sent the
        # commands up to it, so any client's query waits for them.
        self._inherited: int | None = None
        self._has_put = False

    def step(self) -> bool:
        """Move the next batch. False means that there was none."""
        deliveries = self._consumer.peek()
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
        waits = [pending for pending in moved.values() if pending]
        self._consumer.take(moved, {pending.tag for pending in waits})
        faults.point("relay.taken")
        self._responder.add(waits)
        return True

    def recover_pending(self) -> None:
        """Take over what a dead relay left pending, and any reply that we failed to send."""
        for tag in self._responder.not_in_flight(self._consumer.pending()):
            if delivery := self._consumer.read_pending(tag):
                last = self._responder.queries.waiting().stop - 1
                request, _ = incoming = read_message(delivery.data)
                if isinstance(request, Call) and self._responder.callers.takes(request.kind):
                    self._responder.add([self._call_in_child(tag, request, incoming, last)])
                else:
                    self._responder.add([PendingReply.of(tag, incoming, last)])

    def _move(
        self, deliveries: list[Delivery], queue: QueueFile
    ) -> dict[bytes, PendingReply | None]:
        """As many as the queue has room for, each with the reply that it is due."""
        moved: dict[bytes, PendingReply | None] = {}
        for delivery in deliveries:
            try:
                moved[delivery.tag] = self._forward(delivery, queue)
            except SodaError:
                if moved:
                    break
                self._responder.run_writer_inline()  # The queue may be full for want of a worker.
                raise
        return moved

    def _forward(self, delivery: Delivery, queue: QueueFile) -> PendingReply | None:
        incoming = read_message(delivery.data)
        request = incoming.request
        if isinstance(request, Receipt):
            # The writer rejects the placeholder, which leaves a record in the journal.
            placeholder = _unreadable(delivery)
            self._put(placeholder, queue)
            if request.id is None:
                request.id, request.kind = placeholder.id, placeholder.kind
            self._log_refusal(placeholder.id, request)
            return PendingReply.of(delivery.tag, incoming)
        if isinstance(request, Ask) and incoming.result_for is None:
            return PendingReply.of(delivery.tag, incoming, self._last_position_of(request.after))
        if isinstance(request, Wait | Ask):
            return PendingReply.of(delivery.tag, incoming, queue.span().stop - 1)
        return self._queue_command(delivery.tag, request, incoming, queue)

    def _queue_command(
        self, tag: bytes, request: Submit | Call, incoming: Incoming, queue: QueueFile
    ) -> PendingReply | None:
        envelope = envelope_of(request)
        wants_reply = isinstance(request, Call) or request.wants_reply
        with suppress(StoreError):  # Only a short cut: the writer, too, detects a duplicate.
            if wants_reply and (earlier := self._responder.queries.receipt(envelope.key())):
                return PendingReply(tag, earlier, result_for=incoming.result_for)
        if isinstance(request, Call) and self._responder.callers.takes(request.kind):
            return self._call_in_child(tag, request, incoming, queue.span().stop - 1)
        was_empty = not queue.span()
        try:
            position = self._put(envelope, queue)
        except Failed as error:
            if error.code != "backlog_full" or not was_empty:
                raise
            message = "This command is larger than the project's max_backlog_megabytes. Raise that."
            receipt = Receipt.of_error(Failed("backlog_full", message), envelope.id, envelope.kind)
            self._log_refusal(envelope.id, receipt)
            return PendingReply(tag, receipt, result_for=incoming.result_for)
        self._positions[request.client if isinstance(request, Submit) else request.id] = position
        return PendingReply.of(tag, incoming, position) if wants_reply else None

    def _call_in_child(
        self, tag: bytes, call: Call, incoming: Incoming, after: int
    ) -> PendingReply:
        try:
            self._responder.callers.start(envelope_of(call), after)
        except SodaError as error:
            receipt = Receipt.of_error(error, call.id, call.kind)
            self._log_refusal(call.id, receipt)
            return PendingReply(tag, receipt, result_for=incoming.result_for)
        return PendingReply.of(tag, incoming)

    def _put(self, envelope: Envelope, queue: QueueFile) -> int:
        self._has_put = True
        return queue.put(pack(envelope))

    def _log_refusal(self, id: str, receipt: Receipt) -> None:
        code = receipt.error and receipt.error.code
        self._log.warning("relay.refused", project=self._project.id, id=id, error=code)

    def _last_position_of(self, names: list[str]) -> int:
        """The last position that can hold a command of these clients, or with these ids."""
        unknown = self._inherited or 0
        return max((self._positions.get(name, unknown) for name in names), default=0)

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
    return Envelope(name, UNREADABLE, args, time.time(), remote=True)
