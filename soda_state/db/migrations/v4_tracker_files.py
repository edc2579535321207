"""The embedded tracker's audit trail, and what each Markdown file held when it was last synced."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript(
        """
        CREATE TABLE tracker_events (
            id INTEGER PRIMARY KEY,
            entity_id TEXT NOT NULL,
            action TEXT NOT NULL,
            old TEXT NOT NULL,
            new TEXT NOT NULL,
            actor TEXT,
            command_id TEXT NOT NULL,
            created_at TEXT NOT NULL
        );
        CREATE INDEX tracker_events_entity ON tracker_events (entity_id);
        CREATE TABLE tracker_pages (
            entity_id TEXT PRIMARY KEY,
            name TEXT NOT NULL,
            digest TEXT NOT NULL,
            is_hand_made INTEGER NOT NULL,
            entity TEXT NOT NULL,
            previous TEXT
        );
        """
    )
