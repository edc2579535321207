"""Things that need a person, recorded when they happen. `project.attention` lists them."""

import sqlite3

from soda_state.commands.attention import AttentionReason

DISMISSED = "dismissed"  # The reason of a row that silences an item which has no row of its own.


def add(
    db: sqlite3.Connection, reason: str, subject: str, text: str, now: str, task_id: str | None
) -> None:
    """A later notice with the same reason and subject, such as a branch, replaces this one."""
    db.execute("REPLACE INTO notices VALUES (?, ?, ?, ?, ?)", (reason, subject, task_id, text, now))


def remove(db: sqlite3.Connection, reason: str, subject: str) -> bool:
    delete = "DELETE FROM notices WHERE reason = ? AND subject = ?"
    return db.execute(delete, (reason, subject)).rowcount > 0


def select(db: sqlite3.Connection) -> list[tuple[AttentionReason, str, str | None, str, str]]:
    select = "SELECT reason, subject, task_id, text, created_at FROM notices WHERE reason != ?"
    return db.execute(select, (DISMISSED,)).fetchall()


def is_dismissed(db: sqlite3.Connection, key: str) -> bool:
    select = "SELECT 1 FROM notices WHERE reason = ? AND subject = ?"
    return db.execute(select, (DISMISSED, key)).fetchone() is not None


def dismiss(db: sqlite3.Connection, reason: str, task_id: str | None) -> int:
    delete = "DELETE FROM notices WHERE reason = :reason AND (:task IS NULL OR task_id = :task)"
    return db.execute(delete, {"reason": reason, "task": task_id}).rowcount
