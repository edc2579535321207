"""A server's log: JSON when piped, readable on a terminal, and never in the way."""

import logging
import os
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

import msgspec
import structlog

from soda_state.interfaces.terminal import harmless
from soda_state.system import clock
from soda_state.writer.events import Log

_MAX_WAITING_LINES = 20_000
_GATHER_SECONDS = 0.01
_encode = msgspec.json.Encoder(enc_hook=repr).encode


class _Outlet:
    """Writes from a thread of its own, so that a closed or stalled pipe costs only lines."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._lines: deque[bytes] = deque()
        self._dropped = 0
        self._has_lines = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._pump, name="log", daemon=True)
        self._thread.start()

    def info(self, line: bytes | str) -> None:
        if len(self._lines) >= _MAX_WAITING_LINES:
            self._dropped += 1
            return
        self._lines.append(line if isinstance(line, bytes) else line.encode())
        if not self._has_lines.is_set():
            self._has_lines.set()

    warning = error = info

    def close(self) -> None:
        self._is_closing = True
        self._has_lines.set()
        self._thread.join(1)

    def _pump(self) -> None:
        while self._lines or not self._is_closing:
            self._has_lines.wait()
            time.sleep(_GATHER_SECONDS)
            self._has_lines.clear()
            lines = [self._lines.popleft() for _ in range(len(self._lines))]
            if dropped := self._dropped:
                self._dropped -= dropped
                lines.append(
                    _encode({"event": "log.dropped", "level": "warning", "lines": dropped})
                )
            self._write(b"\n".join([*lines, b""]))
            if self._is_closing:
                self._has_lines.set()

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._fd, data) :]
            except BlockingIOError:
                select.select([], [self._fd], [])
            except OSError:
                return


@contextmanager
def process_log() -> Iterator[Log]:
    """A structlog logger on standard error."""
    fd = sys.stderr.fileno() if sys.stderr else -1
    processors: list[Any] = [_as_json]
    if os.isatty(fd):
        processors = [
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S", utc=False),
            _make_harmless,
            structlog.dev.ConsoleRenderer(colors="NO_COLOR" not in os.environ, sort_keys=False),
        ]
    outlet = _Outlet(fd)
    try:
        yield structlog.make_filtering_bound_logger(logging.INFO)(outlet, processors, {})  # type: ignore[call-arg]
    finally:
        outlet.close()


def _make_harmless(_: object, __: str, event: MutableMapping[str, Any]) -> dict[str, Any]:
    return {key: harmless(v) if isinstance(v, str) else v for key, v in event.items()}


def _as_json(_: object, level: str, event: MutableMapping[str, Any]) -> bytes:
    event["level"], event["timestamp"] = level, clock.timestamp(time.time())
    try:
        return _encode(event)
    except UnicodeError:  # A path that is not UTF-8.
        return _encode({key: harmless(str(value)) for key, value in event.items()})
