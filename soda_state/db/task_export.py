"""Whether the tracker's files have to be written. This commits with the change that asks for it."""

import sqlite3
from enum import IntEnum


class Due(IntEnum):
    NO = 0
    SOON = 1
    """A worker may wait a moment, so that a burst of changes shares one export."""

    NOW = 2
    """The export comes before the receipt is sent."""

    WHOLE = 3
    """As `NOW`, with every Markdown file and the SQLite copy."""


def due(db: sqlite3.Connection) -> Due:
    return Due(db.execute("SELECT export_due FROM tracker_state").fetchone()[0])


def request(db: sqlite3.Connection, due: Due) -> None:
    db.execute("UPDATE tracker_state SET export_due = :due WHERE export_due < :due", {"due": due})


def note_new_target(db: sqlite3.Connection) -> None:
    """The files belong to the target, so an export in the checkout may have to be withdrawn."""
    db.execute("UPDATE tracker_state SET export_due = ? WHERE has_exported", (Due.NOW,))


def has_exported(db: sqlite3.Connection) -> bool:
    """Whether the main checkout may hold an export that has not been withdrawn."""
    return bool(db.execute("SELECT has_exported FROM tracker_state").fetchone()[0])


def set_exported(db: sqlite3.Connection, value: bool) -> None:
    db.execute("UPDATE tracker_state SET has_exported = ?", (value,))


def finish(db: sqlite3.Connection) -> None:
    db.execute("UPDATE tracker_state SET export_due = ?", (Due.NO,))
