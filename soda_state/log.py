"""Where log events go. structlog is imported only by the processes that use it."""

import logging
import os
import sys
from collections.abc import Iterator, MutableMapping
from contextlib import closing, contextmanager
from typing import Any, Protocol

import msgspec

from soda_state.system.log_writer import LogWriter
from soda_state.system.terminal import harmless

_stdlib = logging.getLogger("soda_state")
_stdlib.addHandler(logging.NullHandler())
_encode = msgspec.json.Encoder(enc_hook=repr).encode


class Log(Protocol):
    def info(self, event: str, **fields: Any) -> Any: ...

    def warning(self, event: str, **fields: Any) -> Any: ...

    def error(self, event: str, **fields: Any) -> Any: ...


class HostLog:
    """For a writer inside somebody's program: their structlog if it is set up, else `logging`."""

    def info(self, event: str, **fields: Any) -> None:
        self._log("info", event, fields)

    def warning(self, event: str, **fields: Any) -> None:
        self._log("warning", event, fields)

    def error(self, event: str, **fields: Any) -> None:
        self._log("error", event, fields)

    def _log(self, level: str, event: str, fields: dict[str, Any]) -> None:
        structlog = sys.modules.get("structlog")
        if structlog and getattr(structlog, "is_configured", bool)():
            getattr(structlog.get_logger("soda_state"), level)(event, **fields)
        else:
            getattr(_stdlib, level)("%s %s", event, fields, extra=fields)


@contextmanager
def process_log() -> Iterator[Log]:
    """A server's log on standard error: JSON when piped, and readable on a terminal."""
    import structlog
    from structlog.processors import JSONRenderer, MaybeTimeStamper, TimeStamper, add_log_level

    fd = sys.stderr.fileno() if sys.stderr else -1
    processors: list[Any] = [add_log_level, MaybeTimeStamper("iso"), JSONRenderer(_as_json)]
    if os.isatty(fd):
        console = structlog.dev.ConsoleRenderer(
            colors="NO_COLOR" not in os.environ, sort_keys=False
        )
        processors = [add_log_level, TimeStamper("%H:%M:%S", utc=False), _make_harmless, console]
    with closing(LogWriter(fd)) as writer:
        wrapper = structlog.make_filtering_bound_logger(logging.INFO)
        yield structlog.wrap_logger(writer, processors, wrapper, dict).bind()


def _make_harmless(_: object, __: str, event: MutableMapping[str, Any]) -> dict[str, Any]:
    return {key: harmless(v) if isinstance(v, str) else v for key, v in event.items()}


def _as_json(event: MutableMapping[str, Any], **_: object) -> bytes:
    try:
        return _encode(event)
    except UnicodeError:  # A path that is not UTF-8.
        return _encode({key: harmless(str(value)) for key, value in event.items()})
