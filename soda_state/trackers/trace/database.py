"""Looking into `trace.db`, which only `trc` writes, to tell what its next write would do."""

import sqlite3
from collections.abc import Callable, Collection
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import msgspec

from soda_state.system import sqlite
from soda_state.trackers.trace.paths import Place
from soda_state.trackers.trace.records import Dependency, Record, Remark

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


class Holdings(NamedTuple):
    records: dict[str, Record]  # What `trc` would write to the file.
    checkout: str | None  # Where it would write them: the last place in which `init` ran.


def holdings(place: Place) -> Holdings | None:
    def read(db: sqlite3.Connection) -> Holdings:
        checkout = _value(db, "SELECT current_path FROM projects WHERE id = ?", place.project_id)
        return Holdings(_records(db, place), checkout)

    return _consult(place, read)


def synced_at(place: Place) -> float | None:
    """A file that is no newer than this is not imported."""
    select, key = "SELECT value FROM metadata WHERE key = ?", f"last_sync:{place.project_id}"
    return _consult(place, lambda db: float(_value(db, select, key) or 0))


def last_id(place: Place) -> str | None:
    """That of the issue which ends a whole file."""
    select = "SELECT max(id) FROM issues WHERE project_id = ?"
    return _consult(place, lambda db: _value(db, select, place.project_id))


def unclosed(place: Place, ids: Collection[str]) -> set[str]:
    """Those of the ids, in any project, that are known and not closed."""
    select = (
        "SELECT id FROM issues WHERE status != 'closed' AND id IN (SELECT value FROM json_each(?))"
    )
    values = (msgspec.json.encode(list(ids)).decode(),)
    return _consult(place, lambda db: {id for (id,) in db.execute(select, values)}) or set()


def filed_elsewhere(place: Place) -> set[str]:
    """Ids that belong to other projects. `trc` takes over those that were at this very path."""
    select = """
        SELECT id FROM issues WHERE project_id NOT IN (?1, ?2)
        AND project_id NOT IN (SELECT id FROM projects WHERE current_path = ?2)
    """
    values = (place.project_id, str(place.root))
    return _consult(place, lambda db: {id for (id,) in db.execute(select, values)}) or set()


def _consult(place: Place, read: Callable[[sqlite3.Connection], T]) -> T | None:
    """None if there is no database, or it cannot be read until `trc` has recovered it."""
    try:
        with closing(sqlite.connect(place.home / "trace.db", read_only=True)) as db:
            return read(db)
    except (sqlite3.Error, ValueError):
        return None


def _value(db: sqlite3.Connection, select: str, key: str) -> str | None:
    row = db.execute(select, (key,)).fetchone()
    return row[0] if row else None


def _records(db: sqlite3.Connection, place: Place) -> dict[str, Record]:
    def rows(select: str) -> list[Any]:
        return [row for row in db.execute(select, (place.project_id,)) if place.keeps(row[0])]

    records = {row[0]: Record(**dict(zip(_FIELDS, row, strict=True))) for row in rows(_ISSUES)}
    for id, *link in rows(_DEPENDENCIES):
        records[id].dependencies.append(Dependency(*link))
    for id, *remark in rows(_COMMENTS):
        records[id].comments.append(Remark(*remark))
    return records
