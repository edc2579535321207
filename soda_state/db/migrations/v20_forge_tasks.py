"""The task that was made of each issue, failed status or review comment on a forge."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.execute("CREATE TABLE forge_tasks (source TEXT PRIMARY KEY, task_id TEXT NOT NULL)")
