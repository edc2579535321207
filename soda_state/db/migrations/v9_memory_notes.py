"""Who added which note to the memory."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.execute(
        """
        CREATE TABLE memory_notes (
            id INTEGER PRIMARY KEY,
            text TEXT NOT NULL,
            added_by TEXT,
            added_at TEXT NOT NULL,
            is_pinned INTEGER NOT NULL,
            replaced_text TEXT,
            version TEXT NOT NULL,
            previous_version TEXT NOT NULL
        )
        """
    )
