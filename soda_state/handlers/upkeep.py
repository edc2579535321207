"""Pruning the journal, without forgetting an id that may still come back."""

import sqlite3
import time
from bisect import bisect_right
from contextlib import suppress
from datetime import datetime

from soda_state.commands.base import MAX_INTEGER, Result
from soda_state.commands.upkeep import MigratePlugin, Pruned, PruneJournal
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.db.connection import page
from soda_state.db.receipts import as_json
from soda_state.errors import Failed
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope, seal
from soda_state.system import clock
from soda_state.system.clock import DAY_SECONDS

STEPS = 30  # In a retention period.
PRUNE_BATCH_SIZE = 2000  # For automatic pruning: few enough receipts not to hold up the queue.

_EXPIRED = "SELECT seq FROM receipts WHERE seq < :before AND finished_at < :cutoff"


@handles(PruneJournal, Effect.DATABASE, alone=True)
def prune_journal(command: PruneJournal, ctx: CommandContext) -> Pruned:
    # Or a power cut could bring back acknowledged messages whose receipts are gone.
    ctx.queue.sync()
    now, days = ctx.envelope.accepted_at, command.older_than_days
    before = MAX_INTEGER if command.before is None else command.before
    if days is None:
        days = ctx.settings().retention_days
        before = min(before, _first_to_keep(ctx.db, now, days))
    cutoff = _cutoff(now, days)
    removed = ctx.db.execute(
        f"""
        DELETE FROM receipts WHERE seq IN (
            {_EXPIRED} AND id NOT IN (SELECT value FROM json_each(:queued))
            ORDER BY seq {page(command.limit, 0)}
        )
        """,
        {"before": before, "cutoff": cutoff, "queued": _queued_ids(ctx, cutoff)},
    ).rowcount
    if not removed and command == PruneJournal() and _has_older(ctx.db, now, days):
        ctx.warn(
            f"Some receipts look older than {days:g} days, but were kept: the project was idle, or "
            f"the clock jumped. If the clock is right, give --older-than-days {days:g}."
        )
    return Pruned(removed)


@handles(MigratePlugin, Effect.DATABASE)
def migrate_plugin(command: MigratePlugin, ctx: CommandContext) -> Result:
    return Result()  # The writer migrates before it calls the handler of any plugin's command.


def overdue(project: Project, db: sqlite3.Connection, aged_through: int = 0) -> Envelope | None:
    """The next batch of pruning that the retention setting calls for, if any.

    `aged_through` is a receipt that the caller has itself known for a whole retention period.
    """
    with suppress(Failed, OSError):  # Without its settings, we cannot know what may go.
        now, days = time.time(), project.settings().retention_days
        if not _has_older(db, now, days * (STEPS + 2) / STEPS):
            return None  # The usual answer, without the walk.
        before = max(_first_to_keep(db, now, days), aged_through + 1)
        bounds = {"before": before, "cutoff": _cutoff(now, days)}
        # Pruning leaves a receipt too, so removing just one would never end.
        if db.execute(f"{_EXPIRED} LIMIT 1 OFFSET 1", bounds).fetchall():
            return seal(PruneJournal(days, before, PRUNE_BATCH_SIZE), actor="retention")
    return None


def _first_to_keep(db: sqlite3.Connection, now: float, days: float) -> int:
    """Where the retention period begins, judged so that a clock cannot jump over it.

    We walk back through the journal in equal steps, each to the last receipt before it. A gap
    therefore counts as one step however long it looks, and we take one extra step as a margin.
    """
    first, last = db.execute(
        "SELECT (SELECT min(seq) FROM receipts), (SELECT max(seq) FROM receipts)"
    ).fetchone()
    earlier = range(first, last + 1) if first else range(0)
    for _ in range(STEPS + 1):
        then = _cutoff(now, days / STEPS)
        earlier = earlier[: bisect_right(earlier, then, key=lambda seq: _finished_at(db, seq))]
        if not earlier:
            return 0
        now = datetime.fromisoformat(_finished_at(db, earlier[-1])).timestamp()
    return earlier.stop


def _finished_at(db: sqlite3.Connection, seq: int) -> str:
    select = "SELECT finished_at FROM receipts WHERE seq <= ? ORDER BY seq DESC LIMIT 1"
    finished_at: str = db.execute(select, (seq,)).fetchone()[0]
    return finished_at


def _has_older(db: sqlite3.Connection, now: float, days: float) -> bool:
    """By the first receipt, passing over any that a wrong clock dated in the future."""
    select = "SELECT finished_at FROM receipts WHERE finished_at <= ? ORDER BY seq LIMIT 1"
    first = db.execute(select, (clock.timestamp(now),)).fetchone()
    return first is not None and first[0] < _cutoff(now, days)


def _cutoff(now: float, days: float) -> str:
    return clock.timestamp(max(now - days * DAY_SECONDS, 0))


def _queued_ids(ctx: CommandContext, cutoff: str) -> str:
    """The ids that have both a receipt and a message that still waits, as JSON.

    A copy is queued only while there is no receipt, so a backlog that is younger than the cutoff
    need not be read to its end.
    """
    ids, position = [], 0
    while messages := ctx.queue.peek(256, position):
        position = messages[-1].position
        waiting = [message.envelope() for message in messages]
        select = "SELECT id FROM receipts WHERE id IN (SELECT value FROM json_each(?))"
        ids += [row[0] for row in ctx.db.execute(select, (as_json([w.id for w in waiting]),))]
        if clock.timestamp(waiting[0].accepted_at) > cutoff:
            break
    return as_json(ids)
