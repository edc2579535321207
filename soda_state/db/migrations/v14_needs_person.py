"""Why only a person may review an attempt's work."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.execute("ALTER TABLE attempts ADD COLUMN needs_person TEXT")
