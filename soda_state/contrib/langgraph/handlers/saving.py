"""Storing checkpoints. Saving the same ones again changes nothing, so a crash may repeat it."""

import sqlite3
from contextlib import suppress

import msgspec

from soda_state.commands.base import Result
from soda_state.contrib.langgraph.commands import CopyThread, Refusal, SaveCheckpoints, Saved, Write
from soda_state.contrib.langgraph.handlers import removal
from soda_state.contrib.langgraph.store import chunks, rows
from soda_state.contrib.langgraph.store.database import CheckpointStore, writable
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.core.staged_files import Rewrite, StagedChanges
from soda_state.errors import Busy, Rejected
from soda_state.system import faults

_encode = msgspec.msgpack.Encoder().encode

_INSERT_CHECKPOINT = """
    INSERT INTO checkpoints VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (thread, namespace, id) DO UPDATE SET (parent_id, run_id, metadata, content) =
        (excluded.parent_id, excluded.run_id, excluded.metadata, excluded.content)
"""
_INTO_WRITES = """
    INTO writes SELECT seq, ?, ?, ?, ?, ? FROM checkpoints WHERE (thread, namespace, id) = (?, ?, ?)
"""
_COPY = (
    "INSERT OR IGNORE INTO pieces SELECT :target, digest, data FROM pieces WHERE thread = :source",
    """
    INSERT INTO checkpoints
    SELECT NULL, :target, namespace, id, parent_id, run_id, saved_at, metadata, content
    FROM checkpoints WHERE thread = :source ORDER BY seq
    """,
    """
    INSERT INTO writes SELECT new.seq, task_id, position, task_path, channel, value
    FROM checkpoints AS old
    JOIN checkpoints AS new USING (namespace, id)
    JOIN writes ON checkpoint = old.seq
    WHERE old.thread = :source AND new.thread = :target
    """,
)


class _Transaction(StagedChanges):
    """Neighbouring saves share one commit of the store."""

    def __init__(self, store: CheckpointStore) -> None:
        self.store = store
        self._has_changes = False
        self._run("BEGIN IMMEDIATE", "SAVEPOINT command")

    def keep(self) -> None:
        self._has_changes = True
        if self.store.db.in_transaction:
            self._run("RELEASE command", "SAVEPOINT command")

    def undo(self) -> None:
        if self.store.db.in_transaction:
            self._run("ROLLBACK TO command")

    def save(self) -> list[Rewrite]:
        if self._has_changes:
            faults.point("thread.before_commit")
            # If SQLite gave up the transaction, this fails, and the commands are tried one by one.
            self._run("COMMIT")
            faults.point("thread.committed")
        return []

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self.store.db.rollback()

    def _run(self, *statements: str) -> None:
        with self.store.explained():
            for statement in statements:
                self.store.db.execute(statement)


@handles(SaveCheckpoints, Effect.CHECKPOINTS)
def save_checkpoints(command: SaveCheckpoints, ctx: CommandContext) -> Saved:
    store = ctx.staged("checkpoints", lambda: _Transaction(writable(ctx))).store
    db, thread = store.db, command.thread_id
    with store.explained():
        if not db.in_transaction:
            raise Busy("locked", "An earlier command's failure ended the store's transaction.")
        if refusal := _refusal(db, command):
            if refusal == "cleared":
                _bury(db, command)
            return Saved(refusal)
        lacking = chunks.unstored(db, thread, rows.values_in(command), dict(command.pieces))
        if lacking is None:
            return Saved("pieces_gone")
        db.executemany(
            "INSERT INTO pieces VALUES (?, ?, ?)", [(thread, *p) for p in lacking.items()]
        )
        _insert(db, command, ctx.now)
    return Saved()


@handles(CopyThread, Effect.CHECKPOINTS, alone=True)
def copy_thread(command: CopyThread, ctx: CommandContext) -> Result:
    store, names = writable(ctx), {"source": command.thread_id, "target": command.target_id}

    def target_is_empty() -> bool:
        with store.explained():
            return not rows.select(store.db, "thread = ? LIMIT 1", command.target_id)

    def plan() -> bool:
        if not target_is_empty():
            raise Rejected(
                "conflict", f"Thread {command.target_id!r} exists. Clear it, or choose another id."
            )
        return True

    ctx.intend("copy", bool, plan)
    if target_is_empty():
        with store.transaction() as db:
            for statement in _COPY:
                db.execute(statement, names)
    return Result()


def _refusal(db: sqlite3.Connection, command: SaveCheckpoints) -> Refusal | None:
    thread = command.thread_id
    arriving = {(one.namespace, one.id) for one in command.checkpoints}
    for write in command.writes:
        if (write.namespace, write.checkpoint_id) not in arriving:
            row = rows.find(db, thread, write.namespace, write.checkpoint_id)
            if row is None:
                return "cleared"
            if write.on_repeat == "compare" and _has_rival(db, row, write):
                return "moved_on"
    if command.follows == "anything" or not command.checkpoints:
        return None
    first = command.checkpoints[0]
    if rows.find(db, thread, first.namespace, first.id):
        return None
    if _is_late(db, command):
        return "cleared"
    return "moved_on" if command.follows == "latest" and _is_overtaken(db, command) else None


def _is_overtaken(db: sqlite3.Connection, command: SaveCheckpoints) -> bool:
    thread, first = command.thread_id, command.checkpoints[0]
    latest = rows.find(db, thread, "")
    latest_id = latest.id if latest else None
    if not first.namespace:
        return first.parent_id != latest_id
    # A subgraph may save before the step that it is within, but not after a later one.
    return command.within not in (None, latest_id) and bool(
        rows.find(db, thread, "", command.within)
    )


def _has_rival(db: sqlite3.Connection, row: rows.CheckpointRow, write: Write) -> bool:
    """Whether another turn ran the same task, and its write would be replayed in place of this."""
    found = db.execute(
        "SELECT value FROM writes WHERE (checkpoint, task_id, position) = (?, ?, ?)",
        (row.seq, write.task_id, write.position),
    ).fetchone()
    differs = found is not None and found[0] != _encode(write.value)
    return differs and write.channel in row.metadata().get(rows.DELTA_COUNTERS, ())


def _is_late(db: sqlite3.Connection, command: SaveCheckpoints) -> bool:
    """Whether it comes from a turn that began before its thread was cleared."""
    thread, first = command.thread_id, command.checkpoints[0]
    if command.clears_seen is not None and command.clears_seen < rows.count_clears(db, thread):
        return True
    if first.parent_id is not None:
        is_orphan = not rows.find(db, thread, first.namespace, first.parent_id)
        return is_orphan and rows.has_tombstone(db, thread)
    if command.within is None or rows.find(db, thread, "", command.within):
        return False
    return rows.has_tombstone(db, thread, command.within)


def _bury(db: sqlite3.Connection, command: SaveCheckpoints) -> None:
    """LangGraph saves in the background, so the late turn may have gone on to start a subgraph."""
    for checkpoint in command.checkpoints:
        rows.add_tombstone(db, command.thread_id, checkpoint.id)
    if not rows.find(db, command.thread_id, ""):
        removal.delete(db, rows.select(db, "thread = ?", command.thread_id))


def _insert(db: sqlite3.Connection, command: SaveCheckpoints, now: str) -> None:
    for one in command.checkpoints:
        place = (command.thread_id, one.namespace, one.id)
        columns = (one.parent_id, one.run_id, now, one.metadata, _encode(one.content))
        db.execute(_INSERT_CHECKPOINT, place + columns)
    for write in command.writes:
        place = (command.thread_id, write.namespace, write.checkpoint_id)
        db.execute(
            f"INSERT OR {'REPLACE' if write.on_repeat == 'replace' else 'IGNORE'} {_INTO_WRITES}",
            (
                write.task_id,
                write.position,
                write.task_path,
                write.channel,
                _encode(write.value),
                *place,
            ),
        )
