"""The writer's connection to `soda.db`, which notes what it changes so that it can be redone."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from soda_state.db import connection
from soda_state.system import sqlite

Statement = tuple[str, Any]


class Connection(sqlite3.Connection):
    """`changes` lists the statements since `begin`, apart from those that only read."""

    changes: list[Statement]

    control = sqlite3.Connection.execute  # Runs a statement without noting it.

    def begin(self) -> None:
        self.changes = []
        self.control("BEGIN")

    def redo(self, changes: list[Statement]) -> None:
        """Start the transaction again, with just these changes.

        This stands in for a savepoint for each command, which copies every page that the command
        touches. Nearly all commands succeed, or are rejected before they write.
        """
        self.rollback()
        self.begin()
        for sql, parameters in changes:
            self.execute(sql, parameters)

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        cursor = self.control(sql, parameters)
        if not sql.lstrip().startswith("SELECT"):
            self.changes.append((sql, parameters))
        return cursor

    def executemany(self, sql: str, rows: Iterable[Any], /) -> sqlite3.Cursor:
        rows = list(rows)
        cursor = super().executemany(sql, rows)
        self.changes.extend([(sql, row) for row in rows])
        return cursor


def connect(path: Path) -> Connection:
    connection.prepare(path)
    db = sqlite.connect(path, factory=Connection)
    assert isinstance(db, Connection)
    db.changes = []
    sqlite.use_wal(db, synchronous="FULL")
    return db
