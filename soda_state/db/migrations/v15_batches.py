"""Receipts that a batch of landings owes its members, and each attempt's count of failed checks."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.execute(
        """
        CREATE TABLE owed_receipts (
            command_id TEXT PRIMARY KEY,
            attempt_id INTEGER NOT NULL UNIQUE,
            result TEXT NOT NULL
        )
        """
    )
    db.execute("ALTER TABLE attempts ADD COLUMN failures INTEGER NOT NULL DEFAULT 0")
