"""The one handler of each request, and the effect that it declares.

The writer plans its batches from these declarations, and a restore asks them what it can undo.
"""

import os
import sys
from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from soda_state.commands import plugins
from soda_state.commands.base import KINDS, Command, Request
from soda_state.commands.parsing import decode_args
from soda_state.errors import Rejected, ToolMissing
from soda_state.queue.message import UNREADABLE, Envelope

Function = Callable[[Any, Any], Any]
F = TypeVar("F", bound=Function)


class Effect(Enum):
    """What a command changes. Every command may also write to `soda.db`."""

    DATABASE = auto()
    """Nothing else."""

    FILES = auto()
    """Files in the state folder, through `ctx.staged`."""

    CHECKPOINTS = auto()
    """The checkpoint store, which commits by itself and so shares no batch with other effects."""

    TRACKER = auto()
    """The tasks: rows of `soda.db`, or under Trace an outside program."""

    BRANCHES = auto()
    """New git branches. They share a batch only with each other, and one run of git makes them."""

    EXTERNAL = auto()
    """Anything else, such as git, through `ctx.intend` and `ctx.run`. It always runs alone."""

    @property
    def is_backed_up(self) -> bool:
        """Whether restoring a backup undoes it."""
        return self not in (Effect.TRACKER, Effect.BRANCHES, Effect.EXTERNAL)

    @property
    def mixes(self) -> bool:
        """Whether it commits with `soda.db`, and so can share a batch with other effects."""
        return self in (Effect.DATABASE, Effect.FILES, Effect.TRACKER)


class Handler(NamedTuple):
    function: Function
    effect: Effect | None  # None for a query.
    alone: bool
    savepoint: bool


_HANDLERS: dict[type[Request[Any]], Handler] = {}
_PREPARATIONS: dict[type[Request[Any]], Function] = {}
# These commands have their handlers with the rest of their feature, and not in `handlers/`.
_FEATURE_PACKAGES = {
    "soda_state.commands.attempts": "soda_state.landing",
    "soda_state.commands.publishing": "soda_state.publishing",
}


def handles(
    request: type[Request[Any]],
    effect: Effect | None = None,
    *,
    alone: bool = False,
    savepoint: bool = True,
) -> Callable[[F], F]:
    """Register `function(command, ctx: CommandContext)` or `function(query, ctx: QueryContext)`.

    A command declares its effect. One that runs `alone` has a batch to itself: the commands before
    it are committed and answered first, and it may commit intents. One that cannot fail once it
    has written may do without a `savepoint`; if it fails anyway, its batch is applied one by one.
    """
    if issubclass(request, Command) != (effect is not None):
        raise TypeError(f"{request.kind}: a command declares its effect, and a query has none.")

    def register(function: F) -> F:
        if request in _HANDLERS:
            raise TypeError(f"{request.kind} has a handler already.")
        _HANDLERS[request] = Handler(
            function, effect, alone or effect is Effect.EXTERNAL, savepoint
        )
        return function

    return register


def prepares(command: type[Command[Any]]) -> Callable[[F], F]:
    """Register `function(command, ctx: PreparationContext)`, which a waiting caller runs first."""
    if not command.prepared:
        raise TypeError(f"{command.kind} must declare `prepared = True`.")

    def register(function: F) -> F:
        _PREPARATIONS[command] = function
        return function

    return register


def preparation_of(request: type[Request[Any]]) -> Function | None:
    _load(request.__module__)
    return _PREPARATIONS.get(request)


def handler_of(request: type[Request[Any]]) -> Handler:
    _load(request.__module__)  # Even if it is registered: another thread may be halfway through.
    return _HANDLERS[request]


def open_envelope(envelope: Envelope) -> Request[Any]:
    if envelope.plugin is not None:
        require_plugin(envelope.plugin, envelope.kind)
    elif envelope.kind == UNREADABLE:
        raise Rejected(
            "unknown_kind",
            "This message is not a soda-state command, so it was not run. From Huey, use "
            "soda_state.open_huey; from Dramatiq, the actor soda_call.",
        )
    request = decode_args(envelope.kind, envelope.args)
    if request.local_only and envelope.remote:
        raise Rejected("local_only", f"{envelope.kind} can be run only on the writer's machine.")
    return request


def require_plugin(name: str, kind: str) -> None:
    reason = plugins.why_missing(name)
    if reason is None and kind not in KINDS:
        reason = "the installed version lacks that kind"
    if reason is not None:
        raise ToolMissing(
            "plugin_missing",
            f"{kind[:80]} needs the plugin {name[:80]!r} in the process that writes "
            f"({sys.executable}, pid {os.getpid()}), and {reason}.",
        )


@cache
def _load(definitions: str) -> None:
    """`commands/memory.py` is handled in `handlers/memory.py`, or in a package of that name.

    Likewise, `contrib/langgraph/commands.py` is handled in `contrib/langgraph/handlers/`.
    The package's `__init__.py` must not import its modules: two threads could deadlock on that.
    """
    if not definitions.startswith("soda_state."):
        plugins.load()
        return
    package = _FEATURE_PACKAGES.get(definitions) or definitions.replace(".commands", ".handlers")
    handlers = import_module(package)
    for folder in getattr(handlers, "__path__", ()):
        for name in sorted(os.listdir(folder)):
            if name.endswith(".py") and not name.startswith("_"):
                import_module(f"{handlers.__name__}.{name.removesuffix('.py')}")
