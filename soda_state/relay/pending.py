"""Errands that the relay holds until it can reply."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Self

import msgspec

from soda_state.commands.receipt import Receipt
from soda_state.errors import SodaError, StillQueued, StoreError
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope, Key
from soda_state.queue.notifier import Notifier
from soda_state.relay.protocol import AnyErrand, Ask, Call, Carrying, Reply, Submit
from soda_state.system.sockets import Sender

POLL_SECONDS = 0.25
HOLD_SECONDS = 20.0  # After this, a caller must show that it is still there by asking again.

# The rest of an origin names files, programs and branches, which are not a remote caller's to say.
_TRUSTED_ORIGIN = ("author_name", "author_email")


def envelope_of(errand: Carrying) -> Envelope:
    """Stamped by our clock, since leases expire by it, and from the main checkout."""
    origin = {name: errand.origin[name] for name in _TRUSTED_ORIGIN if name in errand.origin}
    args = msgspec.Raw(errand.args)
    return Envelope(
        errand.id, errand.kind, args, time.time(), errand.actor, origin=origin, remote=True
    )


class Held(msgspec.Struct):
    tag: bytes
    subject: Key | Envelope | Receipt  # A command, a query, or a reply that is ready.
    position: int = 0  # In `queue.db`, of the last command that it waits for.
    wait_seconds: float = 0
    patience_seconds: float = 0
    following: list[Key] = []
    needs_writer: bool = True
    since: float = msgspec.field(default_factory=time.monotonic)

    @classmethod
    def of(cls, tag: bytes, errand: AnyErrand, position: int) -> Self:
        if isinstance(errand, Submit):
            return cls.settled(tag, Receipt(errand.id, errand.kind, "queued", None, None, None))
        if isinstance(errand, Ask):
            envelope = envelope_of(errand)
            return cls(tag, envelope, position, errand.wait_seconds, errand.patience_seconds)
        if isinstance(errand, Call):
            return cls(tag, envelope_of(errand).key(), position, errand.wait_seconds)
        key = Key(errand.id, errand.kind, errand.fingerprint)
        return cls(tag, key, position, errand.wait_seconds, following=errand.following)

    @classmethod
    def settled(cls, tag: bytes, receipt: Receipt) -> Self:
        return cls(tag, receipt)

    def is_due(self, seconds: float) -> bool:
        return time.monotonic() - self.since >= min(seconds, HOLD_SECONDS)

    def reply(self, receipt: Receipt, seconds: float) -> Reply:
        """Final, unless we are cutting a wait of `seconds` short."""
        return Reply(receipt, is_final=time.monotonic() - self.since >= seconds)

    def refusal(self, error: SodaError) -> Receipt:
        if isinstance(self.subject, Key) and isinstance(error, StoreError):
            error = StillQueued("still_queued", error.message)  # It will be applied, once mended.
        error.message = error.message.encode(errors="backslashreplace").decode()
        return Receipt.of_error(error, self.subject.id, self.subject.kind)


class WaitingRoom:
    """A thread that shows its waits to `see` after each commit, and keeps those given back."""

    def __init__(self, project: Project, see: Callable[[list[Held]], list[Held]]) -> None:
        self._see = see
        self._arrivals: SimpleQueue[list[Held] | None] = SimpleQueue()
        self._listener = Notifier(project).watcher_listener()
        self._bell = Sender(project.runtime / "watchers", one_listener=True)
        self._thread = threading.Thread(target=self._run, name="waits", daemon=True)
        self._thread.start()

    def admit(self, waits: list[Held]) -> None:
        if waits:
            self._arrivals.put(waits)
            self._bell.send(self._listener.name)

    def close(self) -> None:
        self._arrivals.put(None)
        self._bell.send(self._listener.name)
        self._thread.join()
        self._listener.close()

    def _run(self) -> None:
        waits: list[Held] = []
        while True:
            self._listener.wait(POLL_SECONDS if waits else 4 * POLL_SECONDS)
            while not self._arrivals.empty():
                if (arrived := self._arrivals.get()) is None:
                    return
                waits += arrived
            waits = waits and self._see(waits)
