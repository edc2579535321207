"""Deleting checkpoints, and with them every copy of their text that we hold."""

import sqlite3
from collections.abc import Callable, Collection, Iterable
from itertools import groupby

from soda_state.commands.parsing import decode_args
from soda_state.contrib.langgraph.commands import (
    ClearThread,
    DeleteThreadRuns,
    PruneThreads,
    RemovedCheckpoints,
    SaveCheckpoints,
)
from soda_state.contrib.langgraph.store import chunks, rows
from soda_state.contrib.langgraph.store.database import CheckpointStore, writable
from soda_state.contrib.langgraph.store.rows import CheckpointRow
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Failed, Rejected
from soda_state.queue.message import unpack
from soda_state.system import faults

Connection = sqlite3.Connection

_REWRITE_UP_TO_BYTES = 32 * 1024 * 1024  # Beyond this, each deletion would hold up the queue.


@handles(ClearThread, Effect.CHECKPOINTS, alone=True)
def clear_thread(command: ClearThread, ctx: CommandContext) -> RemovedCheckpoints:
    thread = command.thread_id

    def add_tombstones(db: Connection) -> None:
        rows.add_clear(db, thread, ctx.envelope.id)
        if latest := rows.find(db, thread, ""):
            rows.add_tombstone(db, thread, latest.id)

    return _remove(
        ctx,
        lambda db: rows.select(db, "thread = ?", thread),
        lambda save: save.thread_id == thread,
        first=add_tombstones,
    )


@handles(PruneThreads, Effect.CHECKPOINTS, alone=True)
def prune_threads(command: PruneThreads, ctx: CommandContext) -> RemovedCheckpoints:
    def history(db: Connection) -> list[CheckpointRow]:
        threads = set(command.thread_ids) or {
            thread for (thread,) in db.execute("SELECT DISTINCT thread FROM checkpoints")
        }
        return [row for thread in threads for row in _history(db, thread, command.keep)]

    return _remove(
        ctx,
        history,
        lambda save: command.all or save.thread_id in command.thread_ids,
        is_thorough=command.all,
    )


@handles(DeleteThreadRuns, Effect.CHECKPOINTS, alone=True)
def delete_thread_runs(command: DeleteThreadRuns, ctx: CommandContext) -> RemovedCheckpoints:
    runs = set(command.run_ids)

    def made_by_runs(db: Connection) -> list[CheckpointRow]:
        to_delete = {row for run in runs for row in rows.select(db, "run_id = ?", run)}
        for thread in {row.thread for row in to_delete}:
            others = (row for row in rows.select(db, "thread = ?", thread) if row not in to_delete)
            if not to_delete.isdisjoint(_replayed_by(db, others)):
                raise Rejected(
                    "conflict",
                    f"Later checkpoints of thread {thread!r} rebuild a DeltaChannel from these "
                    "runs. Delete the later runs too, or the thread.",
                )
        return list(to_delete)

    return _remove(ctx, made_by_runs, lambda save: any(c.run_id in runs for c in save.checkpoints))


def delete(db: Connection, to_delete: Collection[CheckpointRow]) -> None:
    """Delete checkpoints, their writes, and the chunks that only they used."""
    seqs = [(row.seq,) for row in to_delete]
    db.executemany("DELETE FROM writes WHERE checkpoint = ?", seqs)
    db.executemany("DELETE FROM checkpoints WHERE seq = ?", seqs)
    for thread in {row.thread for row in to_delete}:
        left = rows.select(db, "thread = ?", thread)
        held = [value for row in left for value in rows.values_of(row.content())]
        written = [write.value for row in left for write in rows.writes_of(db, row)]
        chunks.sweep(db, thread, held + written)


def _remove(
    ctx: CommandContext,
    choose: Callable[[Connection], list[CheckpointRow]],
    concerns: Callable[[SaveCheckpoints], bool],
    first: Callable[[Connection], None] = lambda db: None,
    is_thorough: bool = False,
) -> RemovedCheckpoints:
    """`choose` finds nothing once its choice is deleted, so only the count needs an intent."""
    store = writable(ctx)
    with store.snapshot() as db:
        to_delete = choose(db)
    removed = ctx.intend("count", int, lambda: len(to_delete))
    _forget_unsaved(ctx.db, concerns)
    ctx.commit()  # A log can be emptied only between transactions.
    with store.transaction() as db:
        first(db)
        delete(db, to_delete)
    _scrub(ctx, store, rewrite=is_thorough or store.path.stat().st_size <= _REWRITE_UP_TO_BYTES)
    return RemovedCheckpoints(removed)


def _scrub(ctx: CommandContext, store: CheckpointStore, *, rewrite: bool) -> None:
    """SQLite zeroes deleted rows, but not its write-ahead logs, nor old copies of moved rows."""
    try:
        with store.explained():
            if rewrite:
                store.db.execute("VACUUM")
            is_scrubbed = _empty_log(store.db)
    except Failed:
        is_scrubbed = False
    is_scrubbed &= _empty_log(ctx.db)
    ctx.queue.scrub()
    faults.point("thread.scrubbed")
    if not is_scrubbed:
        ctx.warn(
            "The checkpoints are deleted, but a long read or a full disk kept their text from "
            "being overwritten. Once that is over, repeat this command."
        )


def _history(db: Connection, thread: str, keep: int) -> list[CheckpointRow]:
    every = rows.select(db, "thread = ? ORDER BY namespace, seq", thread)
    graphs = groupby(every, lambda row: row.namespace)
    latest = [row for _, graph in graphs for row in list(graph)[-keep:]]
    kept = {*latest, *_replayed_by(db, latest)}
    return [row for row in every if row not in kept]


def _replayed_by(db: Connection, kept: Iterable[CheckpointRow]) -> set[CheckpointRow]:
    """The ancestors from whose values and writes these checkpoints rebuild a `DeltaChannel`."""
    walked: dict[CheckpointRow, set[str]] = {}
    for row in kept:
        channels = set(row.content().replayed)
        for ancestor in rows.ancestors(db, row):
            channels -= walked.get(ancestor, set())
            if not channels:
                break
            walked.setdefault(ancestor, set()).update(channels)
            channels -= ancestor.content().channels.keys()
    return set(walked)


def _forget_unsaved(journal: Connection, concerns: Callable[[SaveCheckpoints], bool]) -> None:
    """The journal keeps the payload of a save that failed."""
    failed = journal.execute(
        "SELECT seq, payload FROM receipts WHERE kind = ? AND payload IS NOT NULL",
        (SaveCheckpoints.kind,),
    )
    for seq, payload in failed.fetchall():
        try:
            save = decode_args(SaveCheckpoints.kind, unpack(payload).args)
        except Rejected:
            continue
        if isinstance(save, SaveCheckpoints) and concerns(save):
            journal.execute("UPDATE receipts SET payload = NULL WHERE seq = ?", (seq,))


def _empty_log(db: Connection) -> bool:
    is_blocked, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_blocked
