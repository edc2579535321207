"""What an agent prints: split into lines, rid of secrets, and kept in a file of bounded size."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from soda_state.system.redaction import Redactor

_HEAD_BYTES = 4 << 20
_TAIL_BYTES = 256 << 10
_EXCERPT_BYTES = 16 << 10
_LINE_BYTES = 16 << 20
_FOLDER_BYTES = 256 << 20


class Transcript:
    """The file gets the start as it comes, and the end on closing. `on_line` gets every line."""

    def __init__(self, folder: Path, redactor: Redactor, on_line: Callable[[str], None]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        _delete_oldest(folder)
        self.path = (
            folder / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}.log"
        )
        self._file = self.path.open("xb", buffering=0)
        self._redactor, self._on_line = redactor, on_line
        self._unfinished = defaultdict[int, bytearray](bytearray)  # By stream.
        self._size, self._tail = 0, b""

    def add(self, stream: int, data: bytes) -> None:
        waiting = self._unfinished[stream]
        waiting += data
        if b"\n" in data or len(waiting) > _LINE_BYTES:
            end = waiting.rfind(b"\n") + 1 or len(waiting)
            ready, _ = self._redactor.split(bytes(waiting[:end]))
            del waiting[: len(ready)]
            self._take(ready)

    def close(self) -> None:
        for waiting in self._unfinished.values():
            if waiting:
                self._take(bytes(waiting).removesuffix(b"\n") + b"\n")
        if (unwritten := self._size - _HEAD_BYTES) > 0:
            if unwritten > _TAIL_BYTES:
                self._write(b"\n[%d bytes are left out]\n" % (unwritten - _TAIL_BYTES))
            self._write(self._tail[-unwritten:])
        self._file.close()

    def excerpt(self) -> str:
        """The end, which stays in the database when the file is deleted."""
        return self._tail[-_EXCERPT_BYTES:].decode(errors="replace").replace("\0", "")

    def _take(self, raw: bytes) -> None:
        text = self._redactor.redact(raw)
        self._write(text[: max(_HEAD_BYTES - self._size, 0)])
        self._size += len(text)
        self._tail = (self._tail + text)[-_TAIL_BYTES:]
        # A mask can break an event's JSON, and the driver would then miss its cost or its verdict.
        events = {}
        if text != raw:
            events = {self._redactor.redact(one): one for one in raw.splitlines() if _is_json(one)}
        for line in text.splitlines():
            readable = events[line] if line in events and not _is_json(line) else line
            self._on_line(readable.decode(errors="replace"))

    def _write(self, text: bytes) -> None:
        with suppress(OSError):  # On a full disk the driver must still get its lines.
            self._file.write(text)


def _is_json(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return False
    return True


def _delete_oldest(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob("*.log"), reverse=True):
        with suppress(FileNotFoundError):  # Another fleet may be deleting it too.
            total += path.stat().st_size
            if total > _FOLDER_BYTES:
                path.unlink()
