"""Opening `soda.db`, to read it or as its one writer."""

import os
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from soda_state.db import migrations
from soda_state.system import files, sqlite


class NeedsMigration(Exception):
    """The database is missing or in an older format. A writer must open it first."""


class Reader:
    """A read-only connection."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        self._inode = files.inode(path)
        if self._inode is None:
            raise NeedsMigration
        try:
            with ExitStack() as undo:
                self.db = undo.enter_context(closing(sqlite.connect(path, read_only=True)))
                if format_of(self.db, path) < migrations.latest():
                    raise NeedsMigration
                undo.pop_all()
            if not os.access(path.parent, os.W_OK):
                self._inode = -1  # It may not be following the log, so it is used only once.
        except sqlite3.Error as error:
            raise sqlite.store_error(path, error) from error

    def is_stale(self) -> bool:
        return files.inode(self._path) != self._inode

    def close(self) -> None:
        self.db.close()


class WriterConnection(sqlite3.Connection):
    """While a handler runs, it cannot end the transaction that it shares with others."""

    is_in_handler = False

    def authorize(self, action: int, *_: object) -> int:
        is_denied = self.is_in_handler and action == sqlite3.SQLITE_TRANSACTION
        return sqlite3.SQLITE_DENY if is_denied else sqlite3.SQLITE_OK


def create_or_migrate(path: Path) -> None:
    """Needs the writer's lock."""
    with closing(sqlite.connect(path)) as db:
        found = format_of(db, path)
        if found < migrations.latest():
            sqlite.use_wal(db, synchronous="FULL")
            migrations.migrate(db, path, found)


def open_for_writing(path: Path) -> WriterConnection:
    create_or_migrate(path)
    db = sqlite.connect(path, factory=WriterConnection)
    assert isinstance(db, WriterConnection)
    sqlite.use_wal(db, synchronous="FULL")
    db.set_authorizer(db.authorize)
    return db


def format_of(db: sqlite3.Connection, path: Path) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    if found > migrations.latest():
        raise sqlite.too_new(path, found, migrations.latest())
    return found


def page(limit: int | None, offset: int) -> str:
    return f"LIMIT {-1 if limit is None else limit:d} OFFSET {offset:d}"


def update(db: sqlite3.Connection, table: str, row_id: int | str, **columns: object) -> None:
    """Set those of the columns that are not None."""
    given = {name: value for name, value in columns.items() if value is not None}
    if given:
        assignments = ", ".join(f"{name} = ?" for name in given)
        db.execute(f"UPDATE {table} SET {assignments} WHERE id = ?", (*given.values(), row_id))
