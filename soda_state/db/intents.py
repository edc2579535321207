"""What a command in flight has planned to do outside `soda.db`. They go when it gets a receipt."""

import sqlite3
from typing import TypeVar

import msgspec

from soda_state.queue.message import Key

T = TypeVar("T")


def add(db: sqlite3.Connection, key: Key, step: str, intent: object) -> None:
    values = (_owner(key), step, msgspec.msgpack.encode(intent))
    db.execute("INSERT INTO intents VALUES (?, ?, ?)", values)


def find(db: sqlite3.Connection, key: Key, step: str, shape: type[T]) -> T | None:
    select = "SELECT intent FROM intents WHERE command = ? AND step = ?"
    row = db.execute(select, (_owner(key), step)).fetchone()
    return msgspec.msgpack.decode(row[0], type=shape) if row else None


def remove(db: sqlite3.Connection, key: Key) -> bool:
    """Whether there were any."""
    return db.execute("DELETE FROM intents WHERE command = ?", (_owner(key),)).rowcount > 0


def _owner(key: Key) -> bytes:
    return key.fingerprint + key.id.encode()
