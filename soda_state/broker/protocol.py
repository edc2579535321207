"""What a caller on another machine asks of the relay, as a Dramatiq message, and the reply."""

from typing import Annotated, Literal

import dramatiq
import msgspec

from soda_state.commands.base import MAX_COMMAND_BYTES
from soda_state.commands.parsing import Label, check_label
from soda_state.commands.receipt import Receipt
from soda_state.errors import Code, Failed, Rejected
from soda_state.queue.message import Key

QUEUE_NAME = "errands"  # Stored in Redis keys, so it cannot change.
MAX_MESSAGE_BYTES = MAX_COMMAND_BYTES * 4 // 3 + (1 << 20)  # Arguments travel as base64.
MAX_REPLY_BYTES = 4 * MAX_COMMAND_BYTES
MAX_FOLLOWING = 256

Seconds = Annotated[float, msgspec.Meta(ge=0)]
Note = Annotated[str, msgspec.Meta(max_length=1000)]


class RelayRequest(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="action"):
    """It has no field for a checkout, a time or a reply socket: the relay supplies those."""

    id: Label
    kind: Label
    wait_seconds: Seconds = 0  # For the writer.


class RequestWithArgs(RelayRequest, kw_only=True):
    args: bytes  # MessagePack.
    actor: Label | None = None
    origin: Annotated[dict[Note, Note], msgspec.Meta(max_length=16)] = {}


class Submit(RequestWithArgs, kw_only=True, tag="submit"):
    """Queue a command. A reply, if wanted, says `queued` or is the receipt that its id has."""

    client: Label
    wants_reply: bool = False


class Call(RequestWithArgs, kw_only=True, tag="call"):
    """Queue a command, and reply with its receipt."""


class Wait(RelayRequest, kw_only=True, tag="wait"):
    """Reply with the receipt of a command that was sent before, and any of the next ones'."""

    fingerprint: bytes
    following: Annotated[list[Key], msgspec.Meta(max_length=MAX_FOLLOWING)] = []


class Ask(RequestWithArgs, kw_only=True, tag="ask"):
    """Answer a query once the submits of these clients, and the calls with these ids, are done."""

    after: list[Label] = []
    # The time that a waiting query has left.
    long_poll_seconds: Seconds = msgspec.field(default=0, name="patience_seconds")


AnyRequest = Submit | Call | Wait | Ask


class Reply(msgspec.Struct, omit_defaults=True):
    """A long wait gets an interim reply, as its caller may be dead. A live one asks again."""

    receipt: Receipt
    is_final: bool = True
    following: list[Receipt] = []  # Of the first so many that a `Wait` named.


class _Message(dramatiq.Message[None]):
    def encode(self) -> bytes:
        # Dramatiq's encoder is global, and the program that we are in may have chosen pickle.
        return msgspec.json.encode(self.asdict())


class _Received(msgspec.Struct):
    actor_name: Literal["relay_v1"]
    args: tuple[AnyRequest]


def as_message(request: AnyRequest) -> dramatiq.Message[None]:
    return _Message(QUEUE_NAME, "relay_v1", (request,), {}, {}, message_id=request.id)


def read_relay_request(data: bytes) -> AnyRequest:
    try:
        (request,) = msgspec.json.decode(data, type=_Received).args
        check_label("id", request.id)
        if isinstance(request, RequestWithArgs):
            # They go into the envelope as they are, so they must be one whole value and no more.
            msgspec.msgpack.decode(request.args, type=msgspec.Raw)
            if len(request.args) > MAX_COMMAND_BYTES:
                raise ValueError("its arguments are too large")
            if request.actor is not None:
                check_label("actor", request.actor)
    except (ValueError, RecursionError, Rejected) as error:
        raise Rejected(
            "invalid",
            f"The relay cannot read this message ({str(error).rstrip('.'):.200}). "
            "Use the same version of soda-state on both machines.",
        ) from None
    return request


def pack_reply(reply: Reply, *, as_result: bool = False) -> bytes:
    """A Dramatiq result is the receipt alone."""
    code: Code
    try:
        data = msgspec.json.encode(reply.receipt if as_result else reply)
        if len(data) <= MAX_REPLY_BYTES:
            return data
        code, problem = "too_large", f"is over {MAX_REPLY_BYTES >> 20} MiB"
    except (TypeError, ValueError, RecursionError):
        code, problem = "unsupported", "holds something that JSON cannot, such as invalid Unicode"
    error = Failed(code, f"The answer {problem}. Ask for less, or ask on the writer's machine.")
    receipt = Receipt.of_error(error, reply.receipt.id, reply.receipt.kind)
    return pack_reply(Reply(receipt), as_result=as_result)


def read_reply(data: bytes) -> Reply:
    try:
        return msgspec.json.decode(data, type=Reply)
    except (ValueError, RecursionError) as error:
        raise Failed(
            "bad_json",
            f"The relay's reply cannot be read ({error}). "
            "Use the same version of soda-state on both machines.",
        ) from None
