"""The state layer for fleets of coding agents: many submit commands, one writer applies them."""

TYPE_CHECKING = False  # Importing `typing` would add half to the time that a hook takes.

if TYPE_CHECKING:
    from soda_state.client.async_client import AsyncClient, AsyncTicket
    from soda_state.client.client import Client, Ticket
    from soda_state.commands.receipt import Receipt
    from soda_state.contrib.huey import open_huey
    from soda_state.contrib.langgraph.saver import SodaSaver as SodaSaver
    from soda_state.errors import Failed, Rejected, SodaError, SodaWarning, StillQueued
    from soda_state.version import __version__

# SodaSaver is left out so that `import *` works without the langgraph extra.
__all__ = [
    "AsyncClient",
    "AsyncTicket",
    "Client",
    "Failed",
    "Receipt",
    "Rejected",
    "SodaError",
    "SodaWarning",
    "StillQueued",
    "Ticket",
    "__version__",
    "open_huey",
]

_HOMES = {
    "AsyncClient": "client.async_client",
    "AsyncTicket": "client.async_client",
    "Client": "client.client",
    "Failed": "errors",
    "Receipt": "commands.receipt",
    "Rejected": "errors",
    "SodaError": "errors",
    "SodaSaver": "contrib.langgraph.saver",
    "SodaWarning": "errors",
    "StillQueued": "errors",
    "Ticket": "client.client",
    "__version__": "version",
    "open_huey": "contrib.huey",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'soda_state' has no attribute {name!r}")
        return getattr(import_module(f"soda_state.{_HOMES[name]}"), name)
