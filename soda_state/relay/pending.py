"""Requests that the relay has taken from Redis and not yet replied to."""

import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Self

import dramatiq
import msgspec

from soda_state.broker.protocol import Ask, Call, Reply, RequestWithArgs, Submit
from soda_state.client.commit_watcher import CommitWatcher
from soda_state.commands.base import KINDS
from soda_state.commands.plugins import plugin_of
from soda_state.commands.receipt import Receipt
from soda_state.errors import SodaError, StillQueued, StoreError
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope, Key
from soda_state.relay.actor import Incoming

POLL_SECONDS = 0.25
MAX_PENDING_SECONDS = 20.0  # After this, a caller must show that it is still there by asking again.

# The rest of an origin names files, programs and branches, which are not a remote caller's to say.
_TRUSTED_ORIGIN = ("author_name", "author_email", "image")


def envelope_of(request: RequestWithArgs) -> Envelope:
    """Stamped by our clock, since leases expire by it, and from the main checkout."""
    origin = {name: request.origin[name] for name in _TRUSTED_ORIGIN if name in request.origin}
    args = msgspec.Raw(request.args)
    envelope = Envelope(request.id, request.kind, args, time.time(), request.actor, origin=origin)
    envelope.remote = True
    if known := KINDS.get(request.kind):
        envelope.plugin = plugin_of(known.__module__)
    return envelope


class PendingReply(msgspec.Struct):
    tag: bytes
    subject: Key | Envelope | Receipt  # A command, a query, or a reply that is ready.
    position: int = 0  # In `queue.db`, of the last command that it waits for.
    wait_seconds: float = 0
    long_poll_seconds: float = 0
    following: list[Key] = []
    needs_writer: bool = True
    result_for: dramatiq.Message[Any] | None = None  # Its sender takes one reply, the final one.
    since: float = msgspec.field(default_factory=time.monotonic)

    @classmethod
    def of(cls, tag: bytes, incoming: Incoming, position: int = 0) -> Self:
        request, result_for = incoming
        if isinstance(request, Receipt):
            return cls(tag, request, result_for=result_for)
        if isinstance(request, Submit):
            return cls(tag, Receipt(request.id, request.kind, "queued", None, None, None))
        seconds = request.wait_seconds
        if isinstance(request, Ask):
            query, long_poll = envelope_of(request), request.long_poll_seconds
            return cls(tag, query, position, seconds, long_poll, result_for=result_for)
        if isinstance(request, Call):
            return cls(tag, envelope_of(request).key(), position, seconds, result_for=result_for)
        key = Key(request.id, request.kind, request.fingerprint)
        return cls(tag, key, position, seconds, following=request.following)

    def is_due(self, seconds: float) -> bool:
        if self.result_for is None:
            seconds = min(seconds, MAX_PENDING_SECONDS)
        return time.monotonic() - self.since >= seconds

    def reply(self, receipt: Receipt, seconds: float) -> Reply:
        """Final, unless we are cutting a wait of `seconds` short."""
        return Reply(receipt, is_final=time.monotonic() - self.since >= seconds)

    def failure(self, error: SodaError) -> Reply | None:
        """None if it must go on waiting, because its sender could not ask again."""
        if isinstance(self.subject, Receipt):
            return Reply(self.subject)
        if isinstance(self.subject, Key) and isinstance(error, StoreError):
            if self.result_for is not None:
                return None
            error = StillQueued("still_queued", error.message)  # It will be applied, once fixed.
        return Reply(self.receipt_of(error))

    def receipt_of(self, error: SodaError) -> Receipt:
        error.message = error.message.encode(errors="backslashreplace").decode()
        return Receipt.of_error(error, self.subject.id, self.subject.kind)


class PendingReplies:
    """Passes its replies to `advance` after each commit, and keeps those that are returned."""

    def __init__(
        self, project: Project, advance: Callable[[list[PendingReply]], list[PendingReply]]
    ) -> None:
        self._advance = advance
        self._added: SimpleQueue[list[PendingReply]] = SimpleQueue()
        self._replies: list[PendingReply] = []
        self._watcher = CommitWatcher(project, self._check)
        self._watcher.start()

    def add(self, replies: list[PendingReply]) -> None:
        if replies:
            self._added.put(replies)
            self._watcher.wake()

    def close(self) -> None:
        self._watcher.stop()
        self._watcher.join()

    def _check(self) -> float:
        while not self._added.empty():
            self._replies += self._added.get()
        self._replies = self._replies and self._advance(self._replies)
        return POLL_SECONDS if self._replies else 4 * POLL_SECONDS
