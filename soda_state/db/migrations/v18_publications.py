"""What has been published, and the tasks that are to merge what could not be merged unaided."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.execute(
        """
        CREATE TABLE publications (
            remote TEXT NOT NULL,
            base TEXT NOT NULL,
            branch TEXT NOT NULL,
            pushed_commit TEXT NOT NULL,
            url TEXT,
            published_at TEXT NOT NULL,
            run_id TEXT,
            is_merged INTEGER NOT NULL,
            PRIMARY KEY (remote, branch)
        )
        """
    )
    db.execute(
        """
        CREATE TABLE merge_tasks (
            task_id TEXT PRIMARY KEY,
            target TEXT NOT NULL,
            upstream_commit TEXT NOT NULL
        )
        """
    )
