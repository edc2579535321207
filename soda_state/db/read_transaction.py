"""One moment of `soda.db` together with the memory file, which batches replace.

The writer replaces a file and never alters it, so one that is held open stays as it was. The file
is opened first. If no batch has changed a file by the time the transaction begins, the two agree.
Otherwise we try again, which is rare: that takes microseconds, and a batch takes several syncs.
"""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from soda_state.db import pending_files
from soda_state.system import files


class ReadTransaction:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db, self._path = db, path
        self._file: BinaryIO | None = None
        self._is_missing = False

    def begin(self) -> None:
        """Move to the present."""
        while True:
            self.close()
            last_batch = pending_files.load(self._db)
            pending_files.publish_all(last_batch)
            self._open()
            self._db.execute("BEGIN")
            if pending_files.load(self._db) == last_batch:
                return

    def read(self) -> bytes | None:
        if self._file is None:
            return None if self._is_missing else files.read(self._path)
        self._file.seek(0)
        return self._file.read()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._is_missing = None, False
        self._db.rollback()

    def _open(self) -> None:
        with suppress(OSError):  # It is raised again to a query that reads the file.
            try:
                self._file = open(self._path, "rb", buffering=0)  # noqa: SIM115 (see `close`)
            except FileNotFoundError:
                self._is_missing = True
