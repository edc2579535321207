"""Things that need a person, recorded when they happen. `project.attention` lists them."""

import sqlite3


def add(
    db: sqlite3.Connection, reason: str, subject: str, text: str, now: str, task_id: str | None
) -> None:
    """A later notice with the same reason and subject, such as a branch, replaces this one."""
    db.execute("REPLACE INTO notices VALUES (?, ?, ?, ?, ?)", (reason, subject, task_id, text, now))


def remove(db: sqlite3.Connection, reason: str, subject: str) -> bool:
    delete = "DELETE FROM notices WHERE reason = ? AND subject = ?"
    return db.execute(delete, (reason, subject)).rowcount > 0
