"""The caller's side of a save: reading the store directly, and sending only what it lacks."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec

from soda_state.contrib.langgraph.commands import (
    Checkpoint,
    CheckpointContent,
    SaveCheckpoints,
    Value,
)
from soda_state.contrib.langgraph.store import chunks, rows
from soda_state.contrib.langgraph.store.database import CheckpointStore, NoStore
from soda_state.contrib.langgraph.store.rows import values_in
from soda_state.errors import Rejected
from soda_state.project.folder import Project
from soda_state.system.pool import Pool


class Readers:
    """Safe across threads and fork."""

    def __init__(self, project: Project) -> None:
        self._pool = Pool(lambda: CheckpointStore(project, read_only=True))

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection | None]:
        """None until something has been saved."""
        try:
            with self._pool.borrow() as store, store.snapshot() as db:
                yield db
        except NoStore:  # Raised only in opening, so nothing was yielded.
            yield None

    def close(self) -> None:
        self._pool.close()


def refuse_remote() -> None:
    if os.environ.get("SODA_BROKER_URL"):
        raise Rejected(
            "local_only",
            "Checkpoints are read straight from their file, so this works only on the writer's "
            "machine. Run it there, without SODA_BROKER_URL.",
        )


def with_chunks(
    db: sqlite3.Connection | None, command: SaveCheckpoints, at_hand: chunks.Chunks
) -> SaveCheckpoints:
    """The command with the chunks that the store lacks. If one is missing, the writer refuses."""
    lacking = chunks.unstored(db, command.thread_id, values_in(command), at_hand)
    return msgspec.structs.replace(command, pieces=list((lacking or {}).items()))


def describe(
    place: tuple[str, str, str | None],
    metadata: Mapping[str, Any],
    frame: Value,
    channels: dict[str, Value],
    written: Collection[str] | None,
) -> Checkpoint:
    """`place` is a namespace, an id and the parent's. `written` names the channels ever written."""
    deltas = metadata.get(rows.DELTA_COUNTERS) or ()
    replayed = [d for d in deltas if d not in channels and (written is None or d in written)]
    run_id = metadata.get("run_id")
    return Checkpoint(
        *place,
        run_id=None if run_id is None else str(run_id),
        metadata=json.dumps(metadata, separators=(",", ":"), default=str),
        content=CheckpointContent(frame, channels, replayed),
    )
