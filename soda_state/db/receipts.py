"""The journal: storing how each command ended, and finding its receipt."""

import sqlite3
from collections.abc import Collection

import msgspec

from soda_state.commands.receipt import Problem, Receipt, Stale
from soda_state.db import journal_args
from soda_state.errors import Failed, Rejected
from soda_state.queue.message import ABOVE_NEW_IDS, Envelope, Key, pack

RESTORE_KIND = "project.restore"  # The receipt that a restore leaves.

# 0 stands for NULL, because sqlite3 takes several times as long to bind None.
_INSERT = """
    INSERT INTO receipts (seq, id, kind, actor, status, accepted_at, finished_at, wait_ms,
        duration_ms, error, fingerprint, warnings, result, payload, args)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?, nullif(?, 0), ?, nullif(?, 0), nullif(?, 0))
"""
_LATEST = f"""
    SELECT (SELECT coalesce(max(seq), 0) FROM receipts),
        (SELECT coalesce(max(id), '') FROM receipts WHERE id < '{ABOVE_NEW_IDS}')
"""
_json = msgspec.json.Encoder().encode


class Outcome(msgspec.Struct, gc=False):
    """How one command ended, on its way to the journal, its caller and the log."""

    envelope: Envelope
    key: Key
    receipt: Receipt | Stale
    wait_ms: float
    duration_ms: float = 0
    accepted_at: str = ""
    result_json: str | None = None
    is_repeat: bool = False  # Its receipt is in the journal already.


def as_json(value: object) -> str:
    return _json(value).decode()


def insert(db: sqlite3.Connection, outcomes: Collection[Outcome], finished_at: str) -> None:
    db.executemany(_INSERT, [_row(outcome, finished_at) for outcome in outcomes])
    actors = {outcome.envelope.actor for outcome in outcomes} - {None}
    db.executemany("INSERT OR IGNORE INTO actors VALUES (?, ?)", [(x, finished_at) for x in actors])


def reopenings(db: sqlite3.Connection) -> dict[str, str]:
    """When each task was last reopened, or had its status set to open."""
    found = db.execute(
        "SELECT json_extract(result, '$.id'), accepted_at, kind, args FROM receipts "
        "WHERE kind IN ('task.reopen', 'task.update') AND status = 'applied' ORDER BY seq"
    )
    return {
        task_id: at
        for task_id, at, kind, args in found
        if kind == "task.reopen" or (journal_args.read(args) or {}).get("status") == "open"
    }


def latest(db: sqlite3.Connection) -> tuple[int, str]:
    """The last sequence number, and the greatest of the ids that our clients made."""
    found: tuple[int, str] = db.execute(_LATEST).fetchone()
    return found


def has_receipt(db: sqlite3.Connection, command_id: str) -> bool:
    return db.execute("SELECT 1 FROM receipts WHERE id = ?", (command_id,)).fetchone() is not None


def refuse_if_restored(db: sqlite3.Connection, after_seq: int) -> None:
    """For what was prepared from the database: the ids in it may now be those of other rows."""
    select = "SELECT 1 FROM receipts WHERE seq > ? AND +kind = ?"
    if db.execute(select, (after_seq, RESTORE_KIND)).fetchone():
        raise Failed(
            "restored", "A backup was restored while this command was being prepared. Run it again."
        )


def find_receipt(db: sqlite3.Connection, key: Key) -> Receipt | None:
    """The first receipt with this id, or a refusal if that was of a different command."""
    row = db.execute(
        "SELECT fingerprint, status, seq, result, error, warnings FROM receipts WHERE id = ?",
        (key.id,),
    ).fetchone()
    if row is None:
        return None
    fingerprint, status, seq, result, error, warnings = row
    if fingerprint != key.fingerprint:
        return Receipt.of_error(id_conflict(key), key.id, key.kind)
    return Receipt(
        key.id,
        key.kind,
        status,
        seq,
        result and msgspec.json.decode(result),
        read_problem(error),
        msgspec.json.decode(warnings or "[]"),
    )


def read_problem(stored: str | None) -> Problem | None:
    return msgspec.json.decode(stored, type=Problem) if stored else None


def id_conflict(key: Key) -> Rejected:
    return Rejected(
        "id_conflict",
        f"The id {key.id!r} was used for a command with another kind, actor or arguments. "
        "Repeat that command exactly, or choose a new id.",
    )


def _row(outcome: Outcome, finished_at: str) -> tuple[object, ...]:
    envelope, receipt = outcome.envelope, outcome.receipt
    assert isinstance(receipt, Receipt), "A stale preparation is not journalled."
    return (
        receipt.seq,
        outcome.key.id,
        envelope.kind,
        envelope.actor,
        receipt.status,
        outcome.accepted_at,
        finished_at,
        outcome.wait_ms,
        outcome.duration_ms,
        as_json(receipt.error) if receipt.error else 0,
        outcome.key.fingerprint,
        as_json(receipt.warnings) if receipt.warnings else 0,
        outcome.result_json,
        pack(envelope) if receipt.error else 0,
        0 if receipt.error else journal_args.shorten(envelope),
    )
