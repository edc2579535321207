"""Noticing a command that kills every writer that tries it.

A note names the batch in hand and is wiped when the batch ends. It is never synced: it need only
outlive the process.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

MAX_STRIKES = 5
_NOTE_BYTES = 1024


class _Note(msgspec.Struct, array_like=True):
    first_id: str
    size: int
    strikes: int


class Strikes:
    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._left: _Note | None = None

    def read(self) -> int:
        """Take in what the last writer left. Gives the size of the batch that it died in."""
        self._left = None
        if note := os.pread(self._fd, _NOTE_BYTES, 0).strip():
            with suppress(msgspec.DecodeError):
                self._left = msgspec.json.decode(note, type=_Note)
        return self._left.size if self._left else 0

    def against(self, command_id: str) -> int:
        """How many writers in a row have died with just this command in hand."""
        left = self._left
        return left.strikes + 1 if left and (left.first_id, left.size) == (command_id, 1) else 0

    def begin(self, first_id: str, size: int) -> None:
        self._write(msgspec.json.encode(_Note(first_id, size, self.against(first_id))))

    def end(self) -> None:
        self._write(b"")

    def close(self) -> None:
        os.close(self._fd)

    def _write(self, note: bytes) -> None:
        with suppress(OSError):  # A full disk shows itself soon enough.
            os.pwrite(self._fd, note.ljust(_NOTE_BYTES), 0)
