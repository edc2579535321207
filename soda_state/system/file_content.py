"""A file's content held in memory, and telling without a read that the file still has it."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from soda_state.system import files

_SECOND_NS = 10**9
# How long after a change another may get the same timestamp, by whether timestamps have fractions.
_FINE_TICK_NS, _COARSE_TICK_NS = _SECOND_NS // 20, 3 * _SECOND_NS


class Content:
    """It is in pieces, so that a new version can share most of them. None stands for no file.

    `version` is that of a file which is known to hold it, and cannot change unnoticed.
    """

    def __init__(self, pieces: Sequence[bytes] | None) -> None:
        self.pieces = pieces
        self.version: files.Version | None = None

    @classmethod
    def of(cls, content: "Content | bytes | None") -> "Content":
        if isinstance(content, Content):
            return content
        return cls(None if content is None else [content])

    def whole(self) -> bytes | None:
        return None if self.pieces is None else b"".join(self.pieces)

    def is_in(self, path: Path) -> bool:
        return read(path, self) is self


def read(path: Path, known: Content | None = None) -> Content:
    """The file's content, which is `known` itself if that is still right."""
    if known and known.version and known.version == files.version(path):
        return known
    try:
        with open(path, "rb", buffering=0) as file:
            return read_open(file, known)
    except FileNotFoundError:
        return read_open(None, known)


def read_open(file: BinaryIO | None, known: Content | None = None) -> Content:
    if file is None:
        return known if known and known.pieces is None else Content(None)
    now, version = time.time_ns(), files.version_of(os.fstat(file.fileno()))
    if known and known.version == version:
        return known
    file.seek(0)
    whole = file.read()
    content = known if known and known.whole() == whole else Content([whole])
    # As in git's "racy" case, an edit within the same tick would leave the version as it is.
    tick = _FINE_TICK_NS if version.changed_ns % _SECOND_NS else _COARSE_TICK_NS
    if now - version.changed_ns > tick:
        content.version = version
    return content
