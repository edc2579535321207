"""Every actor that has sent a command, and when it first did. Unlike receipts, these are kept."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript(
        """
        CREATE TABLE actors (name TEXT PRIMARY KEY, joined_at TEXT NOT NULL) WITHOUT ROWID;
        INSERT INTO actors SELECT actor, min(accepted_at) FROM (
            SELECT actor, accepted_at FROM receipts
            UNION ALL SELECT actor, started_at FROM attempts
            UNION ALL SELECT actor, coalesce(granted_at, expires_at) FROM claims
            UNION ALL SELECT sender, sent_at FROM messages
            UNION ALL SELECT actor, acked_at FROM message_acks
        ) WHERE actor IS NOT NULL GROUP BY actor;
        """
    )
