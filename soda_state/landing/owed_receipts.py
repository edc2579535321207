"""The `owed_receipts` table: landings that a batch has made, and whose commands await a receipt.

One command moves the target for a whole batch. Each member's own command comes later, and finds its
result here, even if its caller has died or given up meanwhile.
"""

from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from soda_state.commands.attempt_results import Check
from soda_state.core.context import QueryContext


class Owed(NamedTuple):
    attempt_id: int
    check: Check | None
    files: int
    warnings: list[str]


def put(db: Connection, command_id: str, owed: Owed) -> None:
    values = (command_id, owed.attempt_id, msgspec.json.encode(owed).decode())
    db.execute("REPLACE INTO owed_receipts VALUES (?, ?, ?)", values)


def find(ctx: QueryContext) -> Owed | None:
    """It is put there with the intent to move the target, which may not have happened."""
    select = "SELECT result FROM owed_receipts WHERE command_id = ?"
    row = ctx.db.execute(select, (ctx.envelope.id,)).fetchone()
    return msgspec.json.decode(row[0], type=Owed) if row else None


def has_landed(ctx: QueryContext) -> bool:
    select = (
        "SELECT 1 FROM owed_receipts JOIN attempts ON id = attempt_id "
        "WHERE command_id = ? AND ending IN ('landed', 'reverted')"
    )
    return ctx.db.execute(select, (ctx.envelope.id,)).fetchone() is not None


def remove(db: Connection, attempt_id: int) -> None:
    db.execute("DELETE FROM owed_receipts WHERE attempt_id = ?", (attempt_id,))
