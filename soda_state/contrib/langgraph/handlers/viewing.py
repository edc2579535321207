"""Threads for people. Values are read as plain data, so nothing stored is imported or called."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import msgspec

from soda_state.commands.parsing import suggest
from soda_state.contrib.langgraph.commands import (
    ListThreads,
    ShowThread,
    Thread,
    Threads,
    ThreadState,
)
from soda_state.contrib.langgraph.store import chunks, rows
from soda_state.contrib.langgraph.store.database import CheckpointStore, NoStore
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.db.connection import page
from soda_state.errors import Rejected

# With max(), SQLite takes `saved_at` from that very row.
_SUMMARY = "SELECT thread, count(*), saved_at, max(seq) AS last FROM checkpoints"
_BOOKKEEPING = ("branch:", "join:", "__pregel_")


@handles(ListThreads)
def list_threads(query: ListThreads, ctx: QueryContext) -> Threads:
    select = f"{_SUMMARY} GROUP BY thread ORDER BY last DESC {page(query.limit, query.offset)}"
    with suppress(NoStore), _snapshot(ctx) as db:
        return Threads([Thread(*row[:-1]) for row in db.execute(select)])
    return Threads([])


@handles(ShowThread)
def show_thread(query: ShowThread, ctx: QueryContext) -> ThreadState:
    thread = query.thread_id
    with suppress(NoStore), _snapshot(ctx) as db:
        _, count, updated_at, _ = db.execute(f"{_SUMMARY} WHERE thread = ?", (thread,)).fetchone()
        if latest := rows.find(db, thread, ""):
            return ThreadState(thread, count, updated_at, latest.id, _values(db, latest, ctx))
        if count:
            return ThreadState(thread, count, updated_at, None, {})
    known = (one.thread_id for one in list_threads(ListThreads(limit=1000), ctx).threads)
    hint = suggest(thread, known) or " `soda-state thread list` shows them."
    raise Rejected("not_found", f"There is no thread {thread[:200]!r}.{hint}")


@contextmanager
def _snapshot(ctx: QueryContext) -> Iterator[sqlite3.Connection]:
    with closing(CheckpointStore(ctx.project, read_only=True)) as store, store.snapshot() as db:
        yield db


def _values(db: sqlite3.Connection, row: rows.CheckpointRow, ctx: QueryContext) -> dict[str, Any]:
    content = row.content()
    if content.replayed:
        ctx.warn("A DeltaChannel is left out, as only its graph can rebuild it: use get_state.")
    return {
        channel: _read(*chunks.join(db, row.thread, value))
        for channel, value in content.channels.items()
        if not channel.startswith(_BOOKKEEPING)
    }


def _read(type_name: str, data: bytes) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        if type_name == "msgpack":
            return _plain(msgspec.msgpack.decode(data))
        if type_name == "json":
            return json.loads(data)
    return None if type_name == "null" else f"<{len(data)} bytes of {type_name}>"


def _plain(value: Any) -> Any:
    match value:
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list():
            return [_plain(item) for item in value]
        case bytes():
            return f"<{len(value)} bytes>"
        case msgspec.msgpack.Ext():
            match inner := msgspec.msgpack.decode(value.data):
                case [str(), str(), fields, *_]:  # A module, a class, and what to make it from.
                    return _plain(fields)
            return _plain(inner)
    return value
