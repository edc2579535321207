"""What people would use instead: stock Huey on SQLite, or SQLite itself.

Run as a module, this is Huey's worker.
"""

import sqlite3
import sys
from functools import cache
from pathlib import Path
from typing import Any

from huey import SqliteHuey

SUMMARY = "x" * 200
POLL_SECONDS = 0.001
_INSERT = (
    "INSERT INTO agent_outputs (agent_type, raw_output_path, summary) VALUES ('executor', '', ?)"
)


def open_database(folder: Path) -> sqlite3.Connection:
    db = sqlite3.connect(folder / "peer.db", isolation_level=None, check_same_thread=False)
    db.executescript(
        """
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        CREATE TABLE IF NOT EXISTS agent_outputs (
            id INTEGER PRIMARY KEY AUTOINCREMENT, iteration_id INTEGER, agent_type TEXT NOT NULL,
            raw_output_path TEXT NOT NULL, summary TEXT NOT NULL
        );
        """
    )
    return db


def insert(db: sqlite3.Connection, rows: int = 1) -> int | None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        for _ in range(rows):
            row_id = db.execute(_INSERT, (SUMMARY,)).lastrowid
    return row_id


def open_huey(folder: Path) -> tuple[Any, Any]:
    """Huey, and its task. A result is stored only when the caller will wait for it."""
    huey = SqliteHuey(filename=str(folder / "huey.db"), fsync=True)
    database = cache(lambda: open_database(folder))

    def record(summary: str, reply: bool) -> int | None:
        row_id = database().execute(_INSERT, (summary,)).lastrowid
        return row_id if reply else None

    return huey, huey.task(__module__="peer")(record)


def wait_for(result: Any) -> None:
    """Polls as often as the worker does. A read that meets a lock is tried again."""
    while True:
        try:
            result.get(blocking=True, max_delay=POLL_SECONDS)
            return
        except sqlite3.OperationalError:
            pass


if __name__ == "__main__":
    huey, _ = open_huey(Path(sys.argv[1]))
    huey.create_consumer(
        workers=1, periodic=False, initial_delay=POLL_SECONDS, max_delay=POLL_SECONDS, backoff=1
    ).run()
