"""The files of the last batch that changed any, as recorded in that batch's own transaction.

The commit is the point at which a batch takes effect; its staged files are renamed just after.
Whoever reads in between, or after the writer died there, does the renames first. So nobody who
reads through us sees a receipt or a row without the files that go with it.
"""

import os
import sqlite3
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from soda_state.system import files


class Edit(NamedTuple):
    """`new` takes the place of `old`, or if that is empty, goes at the end."""

    old: bytes
    new: bytes


class PendingFile(msgspec.Struct, array_like=True):
    name: bytes
    staged: bytes | None  # Unique to the batch. An earlier release stored None to delete a file.
    before: files.Version | None  # The version that may be replaced; None for no file.
    edits: msgspec.Raw  # Decoded only if the file has changed since.

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(self.name))

    def is_unchanged(self) -> bool:
        return files.version(self.name) == self.before

    def is_staged(self) -> bool:
        return self.staged is not None and os.access(self.staged, os.F_OK)

    def publish(self) -> bool:
        """Put it in place. False if it waits for the writer, as somebody has changed the old one.

        Any number of processes may try at once, since only one rename can succeed.
        """
        if self.staged is None:
            if self.is_unchanged():
                self.path.unlink(missing_ok=True)
        elif self.is_staged() and self.is_unchanged():
            with suppress(FileNotFoundError):
                self._rename(self.staged)
        return not self.is_staged()

    def _rename(self, staged: bytes) -> None:
        with ExitStack() as stack:
            old = stack.enter_context(open(self.name, "rb")) if self.before else None
            if not self.is_unchanged():
                return
            os.replace(staged, self.name)
            # Whoever had the old file open may have appended since we looked. No lock stops that.
            if old and self.before and old.seek(self.before.size) >= 0 and (late := old.read()):
                with open(self.name, "ab") as new:
                    new.write(late)


_decode = msgspec.msgpack.Decoder(list[PendingFile]).decode


def load(db: sqlite3.Connection) -> list[PendingFile]:
    row = db.execute("SELECT files FROM pending_files").fetchone()
    return _decode(row[0]) if row else []


def store(db: sqlite3.Connection, pending: list[PendingFile]) -> None:
    db.execute("REPLACE INTO pending_files VALUES (1, ?)", (msgspec.msgpack.encode(pending),))


def publish(db: sqlite3.Connection) -> bool:
    """Whether all that has committed is now in place. It needs no lock, and no writable `db`."""
    return publish_all(load(db))


def publish_all(pending: list[PendingFile]) -> bool:
    try:
        return all([file.publish() for file in pending])  # noqa: C419 (each must be tried)
    except OSError:
        return False
