"""Attempts at tasks, the checks of their landings, what outputs cost, and commands' arguments."""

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
            needs_task_update INTEGER NOT NULL DEFAULT 0,
            is_counted INTEGER NOT NULL DEFAULT 1
        );
        CREATE INDEX attempts_by_task ON attempts (task_id);
        CREATE INDEX attempts_by_actor ON attempts (actor);
        CREATE INDEX attempts_by_ending ON attempts (ending);
        CREATE INDEX attempts_to_update ON attempts (needs_task_update) WHERE needs_task_update;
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
        CREATE TABLE output_usage (
            output_id INTEGER PRIMARY KEY,
            run_id TEXT,
            task_id TEXT,
            tokens INTEGER,
            cost REAL
        );
        CREATE INDEX usage_by_task ON output_usage (task_id);
        CREATE TRIGGER usage_goes_with_output AFTER DELETE ON agent_outputs BEGIN
            DELETE FROM output_usage WHERE output_id = old.id;
        END;
        ALTER TABLE receipts ADD COLUMN args BLOB;
        """
    )
