"""One moment of `soda.db` together with the files that batches replace.

The writer replaces a file and never alters it, so one that is held open stays as it was. The files
are opened first. If no batch has changed a file by the time the transaction begins, the two agree.
Otherwise we try again, which is rare: that takes microseconds, and a batch takes several syncs.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from soda_state.db import pending_files
from soda_state.system import file_content
from soda_state.system.file_content import Content


class ReadSnapshot:
    def __init__(self, db: sqlite3.Connection, paths: Sequence[Path]) -> None:
        self._db, self._paths = db, paths
        self._files: dict[Path, BinaryIO | None] = {}

    def begin(self) -> None:
        """Move to the present."""
        while True:
            self.close()
            last_batch = pending_files.load(self._db)
            pending_files.publish_all(last_batch)
            for path in self._paths:
                self._open(path)
            self._db.execute("BEGIN")
            if pending_files.load(self._db) == last_batch:
                return

    def read(self, path: Path, known: Content | None = None) -> Content:
        if path in self._files:
            return file_content.read_open(self._files[path], known)
        return file_content.read(path, known)

    def close(self) -> None:
        for file in filter(None, self._files.values()):
            file.close()
        self._files.clear()
        self._db.rollback()

    def _open(self, path: Path) -> None:
        with suppress(OSError):  # It is raised again to a query that reads this file.
            try:
                self._files[path] = open(path, "rb", buffering=0)  # noqa: SIM115 (see `close`)
            except FileNotFoundError:
                self._files[path] = None
