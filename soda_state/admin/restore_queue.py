"""Carrying the commands that wait across a restore, so that none is lost and none is doubled."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from soda_state.admin import databases
from soda_state.commands.base import KINDS
from soda_state.commands.receipt import Receipt
from soda_state.core.registry import handler_of
from soda_state.db import receipts
from soda_state.db.receipts import Outcome
from soda_state.errors import Failed, StoreError
from soda_state.log import HostLog
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope, new_id
from soda_state.queue.storage import IS_WAITING
from soda_state.system import clock, sqlite
from soda_state.writer.batch import Batch
from soda_state.writer.events import Events
from soda_state.writer.retry import RetryPolicy
from soda_state.writer.stores import Stores


def in_doubt(project: Project, saved_queue: Path, *, trusts_journal: bool) -> list[Envelope]:
    """The waiting commands that may have changed git or the tracker already."""
    live = list(_with_outside_effects(project.queue))
    unstarted = _unstarted(project, live) if trusts_journal else set()
    waiting = {one.key(): one for one in (*_with_outside_effects(saved_queue), *live)}
    return [one for one in waiting.values() if one.id not in unstarted]


def prepend_saved(project: Project, saved_queue: Path) -> None:
    """Needs the queue's lock. The file stays in place, since producers may be about to write."""
    if not any(databases.waiting_in(saved_queue)):
        return
    copy = (
        f"INSERT INTO task (queue, data) SELECT queue, data FROM {{}} AND {IS_WAITING} ORDER BY id"
    )
    try:
        with closing(sqlite.connect(project.queue)) as db:
            sqlite.use_wal(db, synchronous="FULL")
            db.execute("ATTACH ? AS saved", (str(saved_queue),))
            with db:
                db.execute("BEGIN")
                (last,) = db.execute("SELECT coalesce(max(id), 0) FROM main.task").fetchone()
                values = {"last": last}
                db.execute(copy.format("saved.task WHERE true"), values)
                db.execute(copy.format("main.task WHERE id <= :last"), values)
                db.execute("DELETE FROM main.task WHERE id <= :last", values)
    except sqlite3.Error as error:
        raise sqlite.store_error(project.queue, error) from error


def set_aside(stores: Stores, envelopes: list[Envelope]) -> list[str]:
    """Give each a receipt, which the writer then finds instead of applying it. Gives their ids."""
    ids = []
    for envelope in envelopes:
        refusal = Failed(
            "restored",
            "This command was waiting when the state was restored, and may have changed git or the "
            f"tracker already. If it has not, run: soda-state queue retry {envelope.id}",
        )
        retries = RetryPolicy()
        retries.refuse(envelope.id, refusal)
        with closing(Batch(stores, retries, Events(HostLog(), stores.project.id))) as batch:
            batch.apply(envelope)
            batch.commit()
        ids += [outcome.envelope.id for outcome in batch.new.values()]
    return ids


def note_in_journal(stores: Stores, after_seq: int) -> None:
    """For the record, and so that sequence numbers never go back for those who follow them."""
    envelope = Envelope(new_id(), receipts.RESTORE_KIND, msgspec.Raw(b""), time.time())
    seq = max(after_seq, databases.last_seq(stores.db)) + 1
    receipt = Receipt(envelope.id, envelope.kind, "applied", seq, {}, None)
    now = clock.timestamp(time.time())
    receipts.insert(stores.db, [Outcome(envelope, envelope.key(), receipt, 0, 0, now, "{}")], now)


def _with_outside_effects(queue: Path) -> Iterator[Envelope]:
    for envelope in databases.waiting_in(queue):
        request = KINDS.get(envelope.kind)
        effect = handler_of(request).effect if request else None
        if effect and not effect.is_backed_up:
            yield envelope


def _unstarted(project: Project, live: list[Envelope]) -> set[str]:
    """The ids of those that have not begun, by the journal that is about to be replaced."""
    with suppress(StoreError), databases.reading(project.database) as db:
        select = "SELECT 1 FROM receipts WHERE id = ?"
        ids = [one.id for one in live if not db.execute(select, (one.id,)).fetchall()]
        # An intent means that a writer died in the middle of the first.
        return set() if db.execute("SELECT 1 FROM intents").fetchall() else set(ids)
    return set()
