"""The actor `soda_call`, by which a program that has only Dramatiq sends a plain JSON envelope.

Its messages share a queue with our own clients', so that there is one order. Each is read as the
request that our client would have sent, and its receipt is stored as the message's Dramatiq result.
"""

import json
import math
from contextlib import suppress
from typing import Any, NamedTuple

import dramatiq
import msgspec

from soda_state.broker.protocol import QUEUE_NAME, AnyRequest, Ask, Call, read_relay_request
from soda_state.client.json_lines import read_request
from soda_state.commands.base import Query, WaitingQuery
from soda_state.commands.parsing import check_label, too_large
from soda_state.commands.receipt import Receipt
from soda_state.errors import Rejected
from soda_state.queue.message import seal

ACTOR_NAME = "soda_call"

# A delay would break the order, and the others need a Dramatiq worker to send the next message.
_UNSUPPORTED_OPTIONS = {
    "eta": "delay",
    "pipe_target": "pipeline",
    "on_success": "on_success callback",
    "on_failure": "on_failure callback",
}


class Incoming(NamedTuple):
    request: AnyRequest | Receipt  # A receipt if it is rejected.
    result_for: dramatiq.Message[Any] | None = None  # Set if the reply is a Dramatiq result.


class _ActorMessage(msgspec.Struct):
    actor_name: str
    message_id: str
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    options: dict[str, Any] = {}
    is_too_large: bool = False  # `broker.queue` sets this as it reads the message from Redis.


def read_message(data: bytes) -> Incoming:
    """Any message in a project's queue, whichever actor it is for."""
    try:
        return Incoming(read_relay_request(data))
    except Rejected as error:
        if (message := _actor_message(data)) is None:
            return Incoming(Receipt.of_error(error, None, None))
    result_for: dramatiq.Message[Any] = dramatiq.Message(
        QUEUE_NAME, message.actor_name, (), {}, {}, message.message_id
    )
    return Incoming(_request_in(message), result_for)


def _actor_message(data: bytes) -> _ActorMessage | None:
    """None if it is not a Dramatiq message, or is from some version of our own client."""
    with suppress(ValueError, RecursionError, Rejected):
        # Dramatiq writes with `json`, which allows more than msgspec does, such as NaN.
        message = msgspec.convert(json.loads(data), _ActorMessage)
        check_label("actor name", message.actor_name)
        check_label("message id", message.message_id)
        if not message.actor_name.startswith("relay_v"):
            return message
    return None


def _request_in(message: _ActorMessage) -> Call | Ask | Receipt:
    id, kind = message.message_id, None
    try:
        parsed = read_request(json.dumps(_envelope_in(message)).encode())
        if isinstance(parsed, Receipt):
            return msgspec.structs.replace(parsed, id=parsed.id or id)
        request, line = parsed
        id, kind = line.id or id, request.kind
        args = bytes(seal(request, id, line.actor).args)
    except Rejected as error:
        return Receipt.of_error(error, id, kind)
    # The sender cannot ask again, so its wait for the writer has no end.
    fields: dict[str, Any] = {"id": id, "kind": kind, "args": args, "actor": line.actor}
    if not isinstance(request, Query):
        return Call(**fields, wait_seconds=math.inf)
    seconds = request.wait_limit_seconds() if isinstance(request, WaitingQuery) else 0
    return Ask(**fields, wait_seconds=math.inf, long_poll_seconds=seconds)


def _envelope_in(message: _ActorMessage) -> object:
    if message.actor_name != ACTOR_NAME:
        raise Rejected("invalid", f"There is no actor {message.actor_name!r}. Use {ACTOR_NAME}.")
    if message.is_too_large:
        raise too_large()
    for option, feature in _UNSUPPORTED_OPTIONS.items():
        if message.options.get(option) is not None:
            raise Rejected("unsupported", f"{ACTOR_NAME} takes no {feature}. Send it without one.")
    if len(message.args) + bool(message.kwargs) != 1:
        raise Rejected(
            "invalid", "Send one envelope: as the only positional argument, or as keywords."
        )
    return message.kwargs or message.args[0]
