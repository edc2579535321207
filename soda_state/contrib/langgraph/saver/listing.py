"""Which checkpoints `SodaSaver.list` gives."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig

from soda_state.contrib.langgraph.saver.translation import CheckpointKey
from soda_state.contrib.langgraph.store import rows


def matching(
    db: sqlite3.Connection,
    config: RunnableConfig | None,
    wanted: Mapping[str, Any] | None,
    before: RunnableConfig | None,
    limit: int | None,
) -> list[CheckpointKey]:
    given = (config or {}).get("configurable") or {}
    tests: dict[str, object] = {
        "thread = ?": None if given.get("thread_id") is None else str(given["thread_id"]),
        "namespace = ?": given.get("checkpoint_ns"),
        "id = ?": given.get("checkpoint_id") or None,
    }
    if bound := ((before or {}).get("configurable") or {}).get("checkpoint_id"):
        # A subgraph and its parent save concurrently, so only ids order their checkpoints.
        arrival = _select(db, "seq", tests | {"id = ?": bound}).fetchone()
        tests |= {"seq < ?": arrival[0]} if arrival else {"id < ?": bound}
    with closing(_select(db, "thread, namespace, id, metadata", tests)) as found:
        places = (CheckpointKey(*row[:-1]) for row in found if not wanted or _has(row[-1], wanted))
        return list(islice(places, None if limit is None or limit < 0 else limit))


def _select(db: sqlite3.Connection, columns: str, tests: dict[str, object]) -> sqlite3.Cursor:
    given = {test: value for test, value in tests.items() if value is not None}
    where = " AND ".join(given) or "true"
    select = f"SELECT {columns} FROM checkpoints WHERE {where} ORDER BY seq DESC"
    return db.execute(select, [*given.values()])


def _has(stored: str, wanted: Mapping[str, Any]) -> bool:
    metadata = rows.read_metadata(stored)
    return all(_at(metadata, key) == value for key, value in wanted.items())


def _at(metadata: Any, key: str) -> Any:
    """A key with dots may also be a path, as with `SqliteSaver`."""
    if not isinstance(metadata, dict):
        return None
    first, dot, rest = key.partition(".")
    return metadata.get(key) if key in metadata or not dot else _at(metadata.get(first), rest)
