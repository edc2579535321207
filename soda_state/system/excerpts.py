"""Long output in short. An error may be a program's first words or its last, so both are kept."""

import os
from typing import BinaryIO

EXCERPT_BYTES = 5000


def start_and_end(file: BinaryIO, max_bytes: int = EXCERPT_BYTES) -> str:
    """All of the file if it fits, and otherwise its two ends, in whole lines where it has any."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size <= max_bytes:
        return file.read(size).decode(errors="replace")
    start = file.read(max_bytes // 2)
    file.seek(size - (max_bytes - len(start)))
    end = file.read(max_bytes - len(start))
    start, end = start.rpartition(b"\n")[0] or start, end.partition(b"\n")[2] or end
    notice = f"\n[{size - len(start) - len(end):,} bytes are left out here.]\n"
    return start.decode(errors="replace") + notice + end.decode(errors="replace")
