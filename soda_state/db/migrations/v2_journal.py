"""Receipts, the intents of commands in flight, and replaced versions of the memory."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript(
        """
        CREATE TABLE receipts (
            seq INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            kind TEXT NOT NULL,
            actor TEXT,
            status TEXT NOT NULL,
            accepted_at TEXT NOT NULL,
            finished_at TEXT NOT NULL,
            wait_ms REAL NOT NULL,
            duration_ms REAL NOT NULL,
            error TEXT,
            retried_as TEXT,
            fingerprint BLOB NOT NULL,
            warnings TEXT,
            result TEXT,
            payload BLOB
        );
        CREATE INDEX receipts_failed ON receipts (seq)
            WHERE status != 'applied' AND retried_as IS NULL;
        CREATE TABLE intents (
            command BLOB NOT NULL,
            step TEXT NOT NULL,
            intent BLOB NOT NULL,
            PRIMARY KEY (command, step)
        );
        CREATE TABLE memory_versions (
            version TEXT NOT NULL UNIQUE,
            replaced_at TEXT NOT NULL,
            replaced_by TEXT,
            content BLOB NOT NULL
        );
        """
    )
