"""Attempts at tasks, and the checks of their landings."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript(
        """
        CREATE TABLE attempts (
            id INTEGER PRIMARY KEY,
            task_id TEXT NOT NULL,
            number INTEGER NOT NULL,
            actor TEXT NOT NULL,
            claim_id TEXT NOT NULL,
            run_id TEXT,
            target TEXT NOT NULL,
            branch TEXT NOT NULL,
            review_of INTEGER,
            started_at TEXT NOT NULL,
            lease_seconds REAL NOT NULL,
            base TEXT,
            head TEXT,
            ending TEXT,
            ended_at TEXT,
            note TEXT,
            landed_commit TEXT,
            landed_order INTEGER,
            revert_commit TEXT,
            is_settling INTEGER NOT NULL DEFAULT 0,
            is_counted INTEGER NOT NULL DEFAULT 1
        );
        CREATE INDEX attempts_by_task ON attempts (task_id);
        CREATE INDEX attempts_by_actor ON attempts (actor);
        CREATE INDEX attempts_by_ending ON attempts (ending);
        CREATE INDEX attempts_settling ON attempts (is_settling) WHERE is_settling;
        CREATE TABLE checks (
            id INTEGER PRIMARY KEY,
            attempt_id INTEGER NOT NULL,
            checked_commit TEXT NOT NULL,
            outcome TEXT NOT NULL,
            seconds REAL NOT NULL,
            finished_at TEXT NOT NULL,
            output_path TEXT NOT NULL,
            UNIQUE (attempt_id, output_path)
        );
        """
    )
