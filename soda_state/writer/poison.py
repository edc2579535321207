"""Noticing a poison command: one that kills every writer that tries it.

A record names the batch in flight, and is wiped when the batch ends. It is never synced, as it
need only outlive the process.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from soda_state.errors import Failed

MAX_CRASHES = 5
_RECORD_BYTES = 1024


class _InFlight(msgspec.Struct, array_like=True):
    first_id: str
    size: int
    crashes: int


class CrashCounter:
    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._left: _InFlight | None = None

    def load(self) -> int:
        """Read what the last writer left. Gives the size of the batch that it died in."""
        self._left = None
        if record := os.pread(self._fd, _RECORD_BYTES, 0).strip():
            with suppress(msgspec.DecodeError):
                self._left = msgspec.json.decode(record, type=_InFlight)
        return self._left.size if self._left else 0

    def begin(self, first_id: str, size: int) -> Failed | None:
        """Record a batch. Gives the error to dead-letter its first command with, if it is due."""
        left = self._left
        crashes = left.crashes + 1 if left and (left.first_id, left.size) == (first_id, 1) else 0
        self._write(msgspec.json.encode(_InFlight(first_id, size, crashes)))
        if crashes < MAX_CRASHES:
            return None
        return Failed(
            "kills_writer",
            f"{MAX_CRASHES} writers in a row died while applying this command, so it was "
            "dead-lettered. Check whether part of it took effect before you retry it.",
        )

    def end(self) -> None:
        self._write(b"")

    def close(self) -> None:
        os.close(self._fd)

    def _write(self, record: bytes) -> None:
        with suppress(OSError):  # A full disk is reported by the batch itself.
            os.pwrite(self._fd, record.ljust(_RECORD_BYTES), 0)
