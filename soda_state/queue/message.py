"""A request on its way to the writer, and its form as a Huey message in MessagePack."""

import os
import time
from hashlib import blake2b
from typing import Any

import msgspec

from soda_state.commands.base import Request
from soda_state.commands.parsing import check_label, encode_args
from soda_state.commands.plugins import plugin_of
from soda_state.commands.receipt import Receipt

TASK = "soda_state.apply"  # The name in every stored message. The envelope has the kind.
UNREADABLE = "unreadable"

ABOVE_NEW_IDS = "1"  # Sorts after every id that `new_id` makes, until the year 2112.


class Key(msgspec.Struct, frozen=True):
    """All that is needed to find a command's receipt."""

    id: str
    kind: str
    fingerprint: bytes  # Tells a retry from another command with the same id.


class Preparation(msgspec.Struct, omit_defaults=True):
    """What a waiting caller did for its command before queueing it.

    Only the local client sets this. No interface takes it from a sender, and a retry drops it.
    One with no result says that the caller prepared nothing, gave up waiting or died.
    """

    result: msgspec.Raw = msgspec.Raw(b"\xc0")  # By default, MessagePack's null.
    warnings: list[str] = []
    failure: Receipt | None = None
    began_after: int = 0  # The journal's last sequence number when the caller began.


class Envelope(msgspec.Struct, omit_defaults=True):
    id: str
    kind: str
    args: msgspec.Raw
    accepted_at: float
    actor: str | None = None
    checkout: str | None = None  # None stands for the main checkout.
    origin: dict[str, str] = {}
    remote: bool = False
    reply_to: str | None = None  # The socket on which the caller waits.
    plugin: str | None = None  # The plugin that defines the kind.
    dropped: bool = False  # Set in place by `queue.drop`.
    preparation: Preparation | None = None

    def key(self) -> Key:
        digest = _DIGEST.copy()
        digest.update(f"{self.kind}\0{self.actor or ''}\0".encode())
        digest.update(self.args)
        return Key(self.id, self.kind, digest.digest())


class TaskMessage(msgspec.Struct):
    """The fields of `huey.registry.Message` that we use."""

    id: str
    name: str
    args: tuple[Envelope]


def new_id() -> str:
    """Ids that rise with time keep the journal's index quick to extend."""
    return f"{time.time_ns() // 1000:014x}{os.urandom(6).hex()}"


def seal(request: Request[Any], id: str | None = None, actor: str | None = None) -> Envelope:
    """Check a request and put it in an envelope."""
    args = msgspec.Raw(encode_args(request))
    if id is not None:
        check_label("id", id)
    if actor is not None:
        check_label("actor", actor)
    plugin = plugin_of(type(request).__module__)
    return Envelope(id or new_id(), request.kind, args, time.time(), actor, plugin=plugin)


def pack(envelope: Envelope) -> bytes:
    return _encode(TaskMessage(envelope.id, TASK, (envelope,)))


def unpack(data: bytes, position: int = 0) -> Envelope:
    """What cannot be read becomes an envelope of no known kind, so that it too gets a receipt."""
    try:
        envelope = _decode(data).args[0]
        if 0 <= envelope.accepted_at < 2**37:  # Beyond that, no date can be made of it.
            return envelope
    except (ValueError, TypeError, RecursionError):
        pass
    raw = data if isinstance(data, bytes) else repr(data).encode()
    name = f"unreadable-{position}-{blake2b(raw, digest_size=8).hexdigest()}"
    return Envelope(name, UNREADABLE, msgspec.Raw(_encode({"message": raw})), time.time())


_DIGEST = blake2b(digest_size=16)
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(TaskMessage).decode
