"""When a failure was dismissed, and when a claim was granted."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript(
        """
        ALTER TABLE receipts ADD COLUMN dismissed_at TEXT;
        DROP INDEX receipts_failed;
        CREATE INDEX receipts_failed ON receipts (seq)
            WHERE status != 'applied' AND retried_as IS NULL AND dismissed_at IS NULL;
        ALTER TABLE claims ADD COLUMN granted_at TEXT;
        """
    )
