"""A SQLite copy of the tracker, for SQL. It is derived from the JSONL, and safe to delete."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from hashlib import sha256

from soda_state.trackers.sudocode.graph import Graph
from soda_state.trackers.sudocode.jsonl_cache import Contents

_SHARED = "id uuid title priority archived archived_at created_at updated_at created_by parent_id"
_COLUMNS = {
    "issue": f"{_SHARED} status assignee issue_type estimated_minutes closed_at".split(),
    "spec": f"{_SHARED} type file_path".split(),
}
_FEEDBACK = ("id", "to_id", "feedback_type", "content", "agent", "dismissed", "created_at")


def refreshed(cache: bytes | None, contents: Contents) -> bytes:
    """The same bytes, if they are a sound copy of these contents."""
    digest = sha256()
    for sheet in contents.sheets.values():
        digest.update(sheet.content or b"")
    if cache and _source_of(cache) == digest.hexdigest():
        return cache
    with closing(sqlite3.connect(":memory:")) as db:
        _table(db, "source", ["digest"], [(digest.hexdigest(),)])
        _fill(db, contents.graph)
        db.commit()
        return db.serialize()


def _source_of(cache: bytes) -> str | None:
    with closing(sqlite3.connect(":memory:")) as db, suppress(sqlite3.Error):
        db.deserialize(cache)
        if db.execute("PRAGMA quick_check").fetchone() == ("ok",):
            return str(db.execute("SELECT max(digest) FROM source").fetchone()[0])
    return None


def _fill(db: sqlite3.Connection, graph: Graph) -> None:
    everything = graph.entities.values()
    for kind, names in _COLUMNS.items():
        rows = [(*(getattr(e, n) for n in names), e.text) for e in everything if e.kind == kind]
        _table(db, f"{kind}s", [*names, "content"], rows)
    edges = [
        (e.id, e.kind, edge.to, graph.kind_of(edge.to), edge.type)
        for e in everything
        for edge in e.relationships
    ]
    ends = ["from_id", "from_type", "to_id", "to_type", "relationship_type"]
    _table(db, "relationships", ends, edges)
    tags = [(e.id, e.kind, tag) for e in everything for tag in e.tags]
    _table(db, "tags", ["entity_id", "entity_type", "tag"], tags)
    given = [(e.id, *(getattr(f, n) for n in _FEEDBACK)) for e in everything for f in e.feedback]
    _table(db, "feedback", ["from_id", *_FEEDBACK], given)


def _table(
    db: sqlite3.Connection, name: str, columns: list[str], rows: Sequence[tuple[object, ...]]
) -> None:
    db.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
    db.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})", rows)
