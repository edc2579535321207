"""Finding the one handler of a request. `commands/runs.py` is handled in `state/runs`."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

from soda_state.commands.base import Request
from soda_state.commands.parsing import decode_args
from soda_state.errors import Rejected
from soda_state.queue.envelope import Envelope

Handler = Callable[[Any, Any], Any]
H = TypeVar("H", bound=Handler)

_HANDLERS: dict[type[Request[Any]], Handler] = {}


def handles(request: type[Request[Any]]) -> Callable[[H], H]:
    """Register `handler(command, ctx: Writing)` or `handler(query, ctx: Reading)`."""

    def register(handler: H) -> H:
        _HANDLERS[request] = handler
        return handler

    return register


def handler_of(request: type[Request[Any]]) -> Handler:
    if request not in _HANDLERS:
        import_module(f"soda_state.state.{request.__module__.rpartition('.')[2]}")
    return _HANDLERS[request]


def open_envelope(envelope: Envelope) -> Request[Any]:
    request = decode_args(envelope.kind, envelope.args)
    if request.local_only and envelope.remote:
        raise Rejected("local_only", f"{envelope.kind} can be run only on the writer's machine.")
    return request
