"""The `merge_tasks` table: the tasks whose work is to merge a commit from upstream."""

from sqlite3 import Connection


def add(db: Connection, task_id: str, target: str, commit: str) -> None:
    db.execute("REPLACE INTO merge_tasks VALUES (?, ?, ?)", (task_id, target, commit))


def commit_of(db: Connection, task_id: str, target: str) -> str | None:
    select = "SELECT upstream_commit FROM merge_tasks WHERE task_id = ? AND target = ?"
    row = db.execute(select, (task_id, target)).fetchone()
    return row[0] if row else None


def newest(db: Connection, target: str) -> str | None:
    select = "SELECT task_id FROM merge_tasks WHERE target = ? ORDER BY rowid DESC"
    row = db.execute(select, (target,)).fetchone()
    return row[0] if row else None
