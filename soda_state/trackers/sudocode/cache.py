"""A SQLite copy of the tracker, for SQL. It is derived from the JSONL, and safe to delete."""

import sqlite3
from collections.abc import Iterator, Sequence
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
_INTEGERS = ("priority", "archived", "estimated_minutes", "dismissed")


def refreshed(cache: bytes | None, contents: Contents) -> bytes:
    """The same bytes, if they are an intact copy of these contents, or else a new copy."""
    digest = sha256()
    for file in contents.jsonl_files.values():
        digest.update(file.content.whole() or b"")
    if cache and _source_of(cache) == digest.hexdigest():
        return cache
    from sqlite_utils import Database  # Slow to import, and only a full sync gets this far.

    with closing(sqlite3.connect(":memory:")) as connection:
        db = Database(connection, execute_plugins=False)
        with db.atomic():
            db.table("source").insert({"digest": digest.hexdigest()})
            for name, columns, rows in _tables(contents.graph):
                types = {column: int if column in _INTEGERS else str for column in columns}
                table = db.table(name).create(types)
                table.insert_all(dict(zip(columns, row, strict=True)) for row in rows)
        return connection.serialize()


def _source_of(cache: bytes) -> str | None:
    with closing(sqlite3.connect(":memory:")) as db, suppress(sqlite3.Error):
        db.deserialize(cache)
        if db.execute("PRAGMA quick_check").fetchone() == ("ok",):
            return str(db.execute("SELECT max(digest) FROM source").fetchone()[0])
    return None


def _tables(graph: Graph) -> Iterator[tuple[str, list[str], Sequence[tuple[object, ...]]]]:
    """Each table's name, columns and rows."""
    everything = graph.entities.values()
    for kind, names in _COLUMNS.items():
        rows = [(*(getattr(e, n) for n in names), e.text) for e in everything if e.kind == kind]
        yield f"{kind}s", [*names, "content"], rows
    edges = [
        (e.id, e.kind, edge.to, graph.kind_of(edge.to), edge.type)
        for e in everything
        for edge in e.relationships
    ]
    ends = ["from_id", "from_type", "to_id", "to_type", "relationship_type"]
    yield "relationships", ends, edges
    tags = [(e.id, e.kind, tag) for e in everything for tag in e.tags]
    yield "tags", ["entity_id", "entity_type", "tag"], tags
    given = [(e.id, *(getattr(f, n) for n in _FEEDBACK)) for e in everything for f in e.feedback]
    yield "feedback", ["from_id", *_FEEDBACK], given
