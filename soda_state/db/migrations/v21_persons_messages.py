"""Which messages a person sent under a name, so that a reply to one is put before a person."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.execute("ALTER TABLE messages ADD COLUMN is_from_person INTEGER NOT NULL DEFAULT 0")
