"""The choice of tracker, and claims on tasks."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript(
        """
        CREATE TABLE tracker (
            id INTEGER PRIMARY KEY CHECK (id = 1),
            name TEXT NOT NULL,
            trace_home TEXT,
            chosen_by TEXT NOT NULL
        );
        CREATE TABLE claims (
            task_id TEXT NOT NULL,
            actor TEXT NOT NULL,
            claim_id TEXT NOT NULL,
            lease_seconds REAL NOT NULL,
            expires_at TEXT NOT NULL,
            lost INTEGER NOT NULL DEFAULT 0,
            PRIMARY KEY (task_id, actor)
        );
        CREATE UNIQUE INDEX claims_one_holder ON claims (task_id) WHERE NOT lost;
        """
    )
