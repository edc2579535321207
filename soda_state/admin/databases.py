"""Judging a SQLite file of ours without changing it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from soda_state.contrib.langgraph.store import database as thread_store
from soda_state.db import migrations
from soda_state.errors import StoreError
from soda_state.queue import storage as queue_file
from soda_state.queue.message import Envelope, unpack
from soda_state.system import sqlite

STATE, QUEUE, CHECKPOINTS = "soda.db", "queue.db", "checkpoints.sqlite"
FORMATS = {STATE: migrations.latest(), QUEUE: queue_file.FORMAT, CHECKPOINTS: thread_store.FORMAT}


@contextmanager
def reading(path: Path, shown_as: Path | None = None) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite.connect(path, read_only=True)) as db:
            yield db
    except sqlite3.Error as error:
        if sqlite.is_store_error(error):
            raise sqlite.store_error(shown_as or path, error) from error
        raise _damaged(shown_as or path, str(error)) from error


def verify(path: Path, name: str, shown_as: Path | None = None) -> int:
    """Read every page of the database that plays the part `name`, and give its format."""
    with reading(path, shown_as) as db:
        found: int = db.execute("PRAGMA user_version").fetchone()[0]
        if found > FORMATS[name]:
            raise sqlite.too_new(shown_as or path, found, FORMATS[name])
        (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise _damaged(shown_as or path, verdict.splitlines()[-1])
    return found


def waiting_in(queue: Path) -> Iterator[Envelope]:
    if not queue.exists():
        return
    with reading(queue) as db:
        if db.execute("PRAGMA user_version").fetchone()[0]:  # Or it has no table yet.
            select = f"SELECT data, id FROM task WHERE {queue_file.IS_WAITING} ORDER BY id"
            yield from (unpack(data, position) for data, position in db.execute(select))


def last_seq(db: sqlite3.Connection) -> int:
    seq: int = db.execute("SELECT coalesce(max(seq), 0) FROM receipts").fetchone()[0]
    return seq


def _damaged(path: Path, reason: str) -> StoreError:
    error = sqlite3.DatabaseError(reason)
    error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
    return sqlite.store_error(path, error)
