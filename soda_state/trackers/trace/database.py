"""Reading `trace.db`, which only `trc` writes, to predict what its next write would do."""

import sqlite3
from collections.abc import Callable, Collection
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import msgspec

from soda_state.system import sqlite
from soda_state.trackers.trace.paths import TracePaths
from soda_state.trackers.trace.records import Dependency, Record, TraceComment

T = TypeVar("T")

_FIELDS = Record.__struct_fields__[:-2]
_ISSUES = f"SELECT {', '.join(_FIELDS)} FROM issues WHERE project_id = ? ORDER BY id"
_DEPENDENCIES = """
    SELECT issue_id, depends_on_id, type FROM dependencies JOIN issues ON issues.id = issue_id
    WHERE project_id = ? ORDER BY depends_on_id
"""
_COMMENTS = """
    SELECT issue_id, content, source, c.created_at
    FROM comments c JOIN issues ON issues.id = issue_id
    WHERE project_id = ? ORDER BY c.created_at, c.id
"""


class StoredProject(NamedTuple):
    records: dict[str, Record]  # What `trc` would write to the file.
    checkout: str | None  # Where it would write them: the last place in which `init` ran.


def stored_project(paths: TracePaths) -> StoredProject | None:
    def read(db: sqlite3.Connection) -> StoredProject:
        checkout = _value(db, "SELECT current_path FROM projects WHERE id = ?", paths.project_id)
        return StoredProject(_records(db, paths), checkout)

    return _query(paths, read)


def synced_at(paths: TracePaths) -> float | None:
    """A file that is no newer than this is not imported."""
    select, key = "SELECT value FROM metadata WHERE key = ?", f"last_sync:{paths.project_id}"
    return _query(paths, lambda db: float(_value(db, select, key) or 0))


def last_id(paths: TracePaths) -> str | None:
    """The id on the last line of a complete file."""
    select = "SELECT max(id) FROM issues WHERE project_id = ?"
    return _query(paths, lambda db: _value(db, select, paths.project_id))


def unclosed(paths: TracePaths, ids: Collection[str]) -> set[str]:
    """Those of the ids, in any project, that are known and not closed."""
    select = (
        "SELECT id FROM issues WHERE status != 'closed' AND id IN (SELECT value FROM json_each(?))"
    )
    values = (msgspec.json.encode(list(ids)).decode(),)
    return _query(paths, lambda db: {id for (id,) in db.execute(select, values)}) or set()


def ids_of_other_projects(paths: TracePaths) -> set[str]:
    """Ids that belong to other projects. `trc` takes over those that were at this very path."""
    select = """
        SELECT id FROM issues WHERE project_id NOT IN (?1, ?2)
        AND project_id NOT IN (SELECT id FROM projects WHERE current_path = ?2)
    """
    values = (paths.project_id, str(paths.root))
    return _query(paths, lambda db: {id for (id,) in db.execute(select, values)}) or set()


def _query(paths: TracePaths, read: Callable[[sqlite3.Connection], T]) -> T | None:
    """None if there is no database, or it cannot be read until `trc` has recovered it."""
    try:
        with closing(sqlite.connect(paths.home / "trace.db", read_only=True)) as db:
            return read(db)
    except (sqlite3.Error, ValueError):
        return None


def _value(db: sqlite3.Connection, select: str, key: str) -> str | None:
    row = db.execute(select, (key,)).fetchone()
    return row[0] if row else None


def _records(db: sqlite3.Connection, paths: TracePaths) -> dict[str, Record]:
    def rows(select: str) -> list[Any]:
        return [row for row in db.execute(select, (paths.project_id,)) if paths.keeps(row[0])]

    records = {row[0]: Record(**dict(zip(_FIELDS, row, strict=True))) for row in rows(_ISSUES)}
    for id, *link in rows(_DEPENDENCIES):
        records[id].dependencies.append(Dependency(*link))
    for id, *comment in rows(_COMMENTS):
        records[id].comments.append(TraceComment(*comment))
    return records
