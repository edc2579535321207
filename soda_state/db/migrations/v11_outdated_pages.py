"""The entities whose Markdown pages a worker has yet to write."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.execute("CREATE TABLE tracker_outdated_pages (entity_id TEXT PRIMARY KEY) WITHOUT ROWID")
