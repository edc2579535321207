"""The log of a check, a setup or a hook: without secrets, and if long, only its start and end."""

import os
import re
import select
import threading
import time
from contextlib import suppress
from pathlib import Path

from soda_state.system.redaction import LONGEST_SECRET_BYTES, Redactor

START_BYTES = END_BYTES = 1 << 20

_CHUNK_BYTES = 1 << 16
_REFRESH_SECONDS = 1.0  # How often the end of a long log is written again.
_LARGEST_PIPE_BYTES = 1 << 20
_COLOUR = re.compile(rb"\x1b\[[\d;]*[mK]")


class OutputLog:
    """A program writes to `fd`, and a thread copies that to the file, so no secret reaches it."""

    def __init__(self, path: Path, redactor: Redactor) -> None:
        self._file = path.open("wb", buffering=0)
        self._redactor = redactor
        self._start_size = 0  # The bytes of the file that are final.
        self._rest = bytearray()  # The output since then, as it was printed.
        self._left_out = 0
        self._source, self.fd = os.pipe()
        self._is_closing, self._closer = os.pipe()
        self._thread = threading.Thread(target=self._copy, daemon=True)
        self._thread.start()

    def write(self, printed: bytes) -> None:
        """For a program that has ended already."""
        with open(self.fd, "wb", closefd=False) as pipe:
            pipe.write(printed)

    def close(self) -> None:
        """Call it once the program has ended. A daemon that keeps the pipe open is not awaited."""
        os.write(self._closer, b"\n")
        self._thread.join()
        for fd in (self._source, self.fd, self._is_closing, self._closer):
            os.close(fd)
        self._file.close()

    def _copy(self) -> None:
        poller, refresh_at, is_outdated = select.poll(), 0.0, False
        for fd in (self._source, self._is_closing):
            poller.register(fd, select.POLLIN)
        while self._is_closing not in (ready := dict(poller.poll(_REFRESH_SECONDS * 1000))):
            if ready:
                self._take(os.read(self._source, _CHUNK_BYTES))
                is_outdated = self._start_size >= START_BYTES
            if is_outdated and time.monotonic() >= refresh_at:
                self._write_end(self._redactor.split(bytes(self._rest))[0])
                refresh_at, is_outdated = time.monotonic() + _REFRESH_SECONDS, False
        os.set_blocking(self._source, False)
        with suppress(BlockingIOError):
            for _ in range(_LARGEST_PIPE_BYTES // _CHUNK_BYTES):
                self._take(os.read(self._source, _CHUNK_BYTES))
        self._write_end(bytes(self._rest))

    def _take(self, chunk: bytes) -> None:
        self._rest += chunk
        if self._start_size < START_BYTES:
            whole, _ = self._redactor.split(bytes(self._rest))
            del self._rest[: len(whole)]
            self._start_size += self._write(self._cleaned(whole))
        elif (excess := len(self._rest) - END_BYTES) > 0:
            del self._rest[:excess]
            self._left_out += excess

    def _write_end(self, printed: bytes) -> None:
        text = self._cleaned(printed)
        if self._left_out:
            # What is kept may begin in the middle of a secret, which could not be recognised.
            megabytes = (self._left_out + LONGEST_SECRET_BYTES) / 1e6
            notice = f"\n[About {megabytes:.2f} MB of output are left out here.]\n"
            text = notice.encode() + text[LONGEST_SECRET_BYTES:]
        self._write(text)

    def _cleaned(self, printed: bytes) -> bytes:
        """Colour codes would clutter an error, and could hide a secret by splitting it."""
        return self._redactor.redact(_COLOUR.sub(b"", printed))

    def _write(self, text: bytes) -> int:
        """Put the text after the start. On a full disk the log is short, and the check goes on."""
        with suppress(OSError):
            self._file.seek(self._start_size)
            self._file.write(text)
            self._file.truncate()
        return len(text)
