"""Finding a command's receipt in the journal."""

import sqlite3

import msgspec

from soda_state.commands.receipt import Problem, Receipt
from soda_state.errors import Rejected
from soda_state.queue.message import Key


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
