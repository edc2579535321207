"""Things that need a person, and that no other table shows."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.execute(
        """
        CREATE TABLE notices (
            reason TEXT NOT NULL,
            subject TEXT NOT NULL,
            task_id TEXT,
            text TEXT NOT NULL,
            created_at TEXT NOT NULL,
            PRIMARY KEY (reason, subject)
        )
        """
    )
