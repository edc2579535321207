"""Writing log lines from a thread of its own, so that a closed or stalled pipe costs only lines."""

import os
import select
import threading
import time
from collections import deque

import msgspec

_MAX_WAITING_LINES = 20_000
_GATHER_SECONDS = 0.01


class LogWriter:
    """The logger that structlog hands each rendered line to."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._lines: deque[bytes] = deque()
        self._dropped = 0
        self._has_lines = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._run, name="log", daemon=True)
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

    def _run(self) -> None:
        while self._lines or not self._is_closing:
            self._has_lines.wait()
            time.sleep(_GATHER_SECONDS)
            self._has_lines.clear()
            lines = [self._lines.popleft() for _ in range(len(self._lines))]
            if dropped := self._dropped:
                self._dropped -= dropped
                lines.append(
                    msgspec.json.encode(
                        {"event": "log.dropped", "level": "warning", "lines": dropped}
                    )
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
