"""Each run's limits, and the providers that refuse work for now."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.execute(
        """
        CREATE TABLE run_limits (
            run_id TEXT PRIMARY KEY,
            max_cost REAL,
            max_tokens INTEGER,
            max_seconds REAL,
            ends_at TEXT
        )
        """
    )
    db.execute(
        """
        CREATE TABLE quotas (
            provider TEXT PRIMARY KEY,
            text TEXT NOT NULL,
            since TEXT NOT NULL,
            expires_at TEXT NOT NULL
        )
        """
    )
