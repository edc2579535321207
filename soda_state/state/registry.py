"""Finding the one handler of a request.

`commands/memory.py` is handled in `state/memory.py`. A larger subject is a package, whose
`handlers.py` loads its handlers. Its `__init__.py` must not: two threads could deadlock on that.
"""

from collections.abc import Callable
from functools import cache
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
    _load(request.__module__)  # Even if it is registered: another thread may be halfway through.
    return _HANDLERS[request]


@cache
def _load(definitions: str) -> None:
    package, _, subject = definitions.rpartition(".")
    if package == "soda_state.commands":
        module = import_module(f"soda_state.state.{subject}")
        if hasattr(module, "__path__"):
            import_module(f"{module.__name__}.handlers")


def open_envelope(envelope: Envelope) -> Request[Any]:
    request = decode_args(envelope.kind, envelope.args)
    if request.local_only and envelope.remote:
        raise Rejected("local_only", f"{envelope.kind} can be run only on the writer's machine.")
    return request
