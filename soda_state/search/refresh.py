"""Updating the index incrementally from `soda.db`, `memory.md` and the tracker."""

import json
import sqlite3
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from soda_state.core.context import QueryContext
from soda_state.core.error_mapping import explain
from soda_state.errors import SodaError
from soda_state.search.index import Document, Index, Outdated
from soda_state.search.text import indexable, notes
from soda_state.system import faults, files
from soda_state.trackers.select import read_view

ROWS_PER_COMMIT = 20_000  # So that a long first search that is interrupted keeps its progress.

# Each source's table, and what makes the actor, time, context, summary, body and task of its rows.
_TABLES = {
    "output": (
        "agent_outputs",
        *("actor", "created_at", "agent_type || ' ' || raw_output_path", "summary", "content"),
        "(SELECT task_id FROM output_usage WHERE output_id = id)",
    ),
    "input": (
        "human_inputs",
        *("actor", "created_at", "nullif(input_type, 'comment')", "content", "NULL", "NULL"),
    ),
    "message": ("messages", "sender", "sent_at", "NULL", "text", "NULL", "task_id"),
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


def refresh_tasks(index: Index, ctx: QueryContext) -> None:
    """Other programs change tasks too, and leave no log, so each is compared by its digest."""
    try:
        documents = dict(_task_documents(ctx))
    except SodaError as error:
        ctx.warn(f"Tasks are searched as they were before, as the tracker cannot be read. {error}")
        return
    old = json.loads(index.position("tasks") or "{}")
    new = {id: sha256(repr(own).encode()).hexdigest()[:16] for id, own in documents.items()}
    if changed := [id for id in old | new if old.get(id) != new.get(id)]:
        with index.db:
            index.db.execute("BEGIN")
            index.remove(f"source IN ('task', 'comment') AND task_{_AMONG}", json.dumps(changed))
            index.add(document for id in changed for document in documents.get(id, ()))
            index.set_position("tasks", json.dumps(new))


def _task_documents(ctx: QueryContext) -> Iterator[tuple[str, list[Document]]]:
    view = read_view(ctx)
    for id, task in view.tasks().items():
        context, title, body = map(
            indexable, (" ".join([id, *task.tags]), task.title, task.description)
        )
        own = Document("task", 0, task.created_by, task.created_at, context, title, body, id)
        comments = (
            Document("comment", number, one.author, one.created_at, "", indexable(one.text), "", id)
            for number, one in enumerate(view.comments(id), 1)
        )
        yield id, [own, *comments]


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
    table, who, when, *texts = _TABLES[source]
    # As bytes, so that one row that another program wrote badly does not end every search.
    columns = ", ".join(f"CAST(coalesce({text}, '') AS BLOB)" for text in texts)
    select = f"SELECT id, {who}, {when}, {columns} FROM {table} WHERE {clauses}"
    for id, actor, created_at, *contents in _read(ctx, select, *values):
        *searched, task_id = (content.decode(errors="replace") for content in contents)
        context, summary, body = map(indexable, searched)
        yield Document(source, id, actor, created_at, context, summary, body, task_id)


def _read(ctx: QueryContext, select: str, *values: object) -> Iterator[Any]:
    """Rows of `soda.db`, whose errors must not be taken for the index's."""
    try:
        yield from ctx.db.execute(select, values)
    except sqlite3.Error as error:
        raise explain(error, ctx.project) from error
