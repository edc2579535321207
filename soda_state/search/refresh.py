"""Updating the index incrementally from `soda.db` and `memory.md`."""

import json
import sqlite3
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from soda_state.core.context import QueryContext
from soda_state.core.error_mapping import explain
from soda_state.search.index import Document, Index, Outdated
from soda_state.search.text import indexable, notes
from soda_state.system import faults, files

ROWS_PER_COMMIT = 20_000  # So that a long first search that is interrupted keeps its progress.

# Each source's table, and what makes the context, summary and body of its documents.
_TABLES = {
    "output": ("agent_outputs", "agent_type || ' ' || raw_output_path", "summary", "content"),
    "input": ("human_inputs", "nullif(input_type, 'comment')", "content", "NULL"),
}
_AMONG = "id IN (SELECT value FROM json_each(?))"


def refresh(index: Index, ctx: QueryContext) -> None:
    ctx.renew_snapshot()  # It may not be older than the index, which others also update.
    with index.db:
        index.db.execute("BEGIN")
        _follow_edits(index, ctx)
        _follow_memory(index, ctx)
    for source in _TABLES:
        while _add_new(index, ctx, source) == ROWS_PER_COMMIT:
            pass


def _follow_edits(index: Index, ctx: QueryContext) -> None:
    log = "SELECT seq, source, id, edited_at FROM search_edits"
    if position := index.position("edits"):
        entries = list(_read(ctx, f"{log} WHERE seq >= ? ORDER BY seq", json.loads(position)[0]))
        if not entries or json.dumps(entries[0]) != position:
            raise Outdated  # It is another database, or the log has been trimmed past our place.
    else:
        entries = list(_read(ctx, f"{log} ORDER BY seq DESC LIMIT 1"))
    for source in _TABLES:
        _replace(index, ctx, source, [id for _, edited, id, _ in entries[1:] if edited == source])
    if entries and json.dumps(entries[-1]) != position:
        index.set_position("edits", json.dumps(entries[-1]))


def _replace(index: Index, ctx: QueryContext, source: str, edited: list[int]) -> None:
    ids = json.dumps(edited)
    if edited:
        index.remove(f"source = ? AND {_AMONG}", source, ids)
    if (newest := index.newest(source)) is None:
        return
    if list(_documents(ctx, source, "id = ?", newest.id)) != [newest]:
        raise Outdated  # It changed with no entry in the log, so a backup was restored.
    if edited:  # Those above the newest come back as new.
        index.add(_documents(ctx, source, f"{_AMONG} AND id < ?", ids, newest.id))


def _follow_memory(index: Index, ctx: QueryContext) -> None:
    content = ctx.read_memory()
    try:
        memory = files.decode(content)
    except UnicodeError:
        memory = files.decode(content, "replace")
        ctx.warn(f"{ctx.project.memory} is not all UTF-8, so a search may miss some of its notes.")
    version = sha256(content).hexdigest()
    if index.position("memory") != version:
        index.remove("source = 'memory'")
        index.add(
            Document("memory", line, None, None, heading, text, "")
            for line, heading, text in notes(indexable(memory))
        )
        index.set_position("memory", version)


def _add_new(index: Index, ctx: QueryContext, source: str) -> int:
    newest = index.newest(source)
    clauses = f"id > ? ORDER BY id LIMIT {ROWS_PER_COMMIT}"
    with index.db:
        index.db.execute("BEGIN")
        added = index.add(_documents(ctx, source, clauses, newest.id if newest else 0))
        faults.point("search.before_commit")
    return added


def _documents(ctx: QueryContext, source: str, clauses: str, *values: object) -> Iterator[Document]:
    table, *texts = _TABLES[source]
    # As bytes, so that one row that another program wrote badly does not end every search.
    columns = ", ".join(f"CAST(coalesce({text}, '') AS BLOB)" for text in texts)
    select = f"SELECT id, actor, created_at, {columns} FROM {table} WHERE {clauses}"
    for id, actor, created_at, *contents in _read(ctx, select, *values):
        prepared = (indexable(content.decode(errors="replace")) for content in contents)
        yield Document(source, id, actor, created_at, *prepared)


def _read(ctx: QueryContext, select: str, *values: object) -> Iterator[Any]:
    """Rows of `soda.db`, whose errors must not be taken for the index's."""
    try:
        yield from ctx.db.execute(select, values)
    except sqlite3.Error as error:
        raise explain(error, ctx.project) from error
