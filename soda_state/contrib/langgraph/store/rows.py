"""Reading checkpoints and their pending writes, still serialised."""

import json
import sqlite3
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

import msgspec

from soda_state.contrib.langgraph.commands import CheckpointContent, SaveCheckpoints, Value
from soda_state.contrib.langgraph.store.database import CorruptStore

DELTA_COUNTERS = "counters_since_delta_snapshot"  # The metadata that names each `DeltaChannel`.

T = TypeVar("T")


class CheckpointRow(NamedTuple):
    seq: int
    thread: str
    namespace: str
    id: str
    parent_id: str | None
    raw_metadata: str
    raw_content: bytes

    def metadata(self) -> dict[str, Any]:
        return read_metadata(self.raw_metadata)

    def content(self) -> CheckpointContent:
        return _decode(self.raw_content, CheckpointContent)


class PendingWrite(NamedTuple):
    task_id: str
    channel: str
    value: Value


def select(db: sqlite3.Connection, clauses: str, *values: object) -> list[CheckpointRow]:
    columns = "seq, thread, namespace, id, parent_id, metadata, content"
    rows = db.execute(f"SELECT {columns} FROM checkpoints WHERE {clauses}", values)
    return [CheckpointRow(*row) for row in rows]


def find(
    db: sqlite3.Connection, thread: str, namespace: str, id: str | None = None
) -> CheckpointRow | None:
    """The checkpoint with this id, or else the one that arrived last."""
    place = "thread = ? AND namespace = ?"
    if id is None:
        rows = select(db, f"{place} ORDER BY seq DESC LIMIT 1", thread, namespace)
    else:
        rows = select(db, f"{place} AND id = ?", thread, namespace, id)
    return rows[0] if rows else None


def writes_of(db: sqlite3.Connection, row: CheckpointRow) -> list[PendingWrite]:
    """In the order in which LangGraph applies them."""
    found = db.execute(
        "SELECT task_id, channel, value FROM writes WHERE checkpoint = ? "
        "ORDER BY task_path, task_id, position",
        (row.seq,),
    )
    return [PendingWrite(task, channel, _decode(value, Value)) for task, channel, value in found]


def ancestors(db: sqlite3.Connection, row: CheckpointRow) -> Iterator[CheckpointRow]:
    """Nearest first."""
    seen = {row.id}
    while row.parent_id is not None and row.parent_id not in seen:
        parent = find(db, row.thread, row.namespace, row.parent_id)
        if parent is None:
            return
        yield (row := parent)
        seen.add(row.id)


def values_of(content: CheckpointContent) -> list[Value]:
    return [content.frame, *content.channels.values()]


def values_in(save: SaveCheckpoints) -> list[Value]:
    held = [value for one in save.checkpoints for value in values_of(one.content)]
    return held + [write.value for write in save.writes]


def add_tombstone(db: sqlite3.Connection, thread: str, checkpoint_id: str) -> None:
    """Record a deleted checkpoint, so that a turn still in flight cannot continue from it."""
    db.execute("INSERT OR IGNORE INTO dead_ends VALUES (?, ?)", (_hashed(thread), checkpoint_id))


def has_tombstone(db: sqlite3.Connection, thread: str, checkpoint_id: str | None = None) -> bool:
    """Without an id: whether the thread was ever cleared."""
    found = db.execute(
        "SELECT 1 FROM dead_ends WHERE thread_digest = ? "
        "AND checkpoint_id = coalesce(?, checkpoint_id)",
        (_hashed(thread), checkpoint_id),
    )
    return found.fetchone() is not None


def add_clear(db: sqlite3.Connection, thread: str, command_id: str) -> None:
    """A first turn may have saved nothing yet, and so have no checkpoint to put a tombstone on."""
    add_tombstone(db, thread, f"clear {command_id}")


def count_clears(db: sqlite3.Connection, thread: str) -> int:
    select = (
        "SELECT count(*) FROM dead_ends WHERE thread_digest = ? AND checkpoint_id GLOB 'clear *'"
    )
    return int(db.execute(select, (_hashed(thread),)).fetchone()[0])


def read_metadata(stored: str) -> dict[str, Any]:
    try:
        return dict(json.loads(stored))
    except (ValueError, TypeError) as error:
        raise CorruptStore("a checkpoint's metadata cannot be read") from error


def _hashed(thread: str) -> bytes:
    """A thread's id may name a person, so a tombstone holds only its hash."""
    return sha256(thread.encode()).digest()[:16]


def _decode(stored: bytes, shape: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(stored, type=shape)
    except (ValueError, TypeError) as error:
        raise CorruptStore("a checkpoint cannot be read") from error
