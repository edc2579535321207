"""Reading the journal and the queue, and retrying what failed."""

import sqlite3
import time
from contextlib import closing
from typing import Any, NamedTuple

import msgspec

from soda_state.commands.journal import (
    Backlog,
    DismissFailures,
    DropCommand,
    Entries,
    Entry,
    FollowJournal,
    FullEntry,
    ListFailed,
    ListJournal,
    ListQueue,
    QueuedCommand,
    Retried,
    RetryCommand,
    ShowReceipt,
    WaitForQueue,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles, open_envelope
from soda_state.db import journal_args
from soda_state.db.failures import ROUTINE, UNRESOLVED
from soda_state.db.receipts import has_receipt, read_problem
from soda_state.errors import Rejected
from soda_state.queue import message as envelopes
from soda_state.queue.storage import QueueFile
from soda_state.system import clock, faults

# The first two make `asked`. These kinds choose their task, so their result names it.
_COLUMNS = """
    args,
    iif(kind IN ('task.begin', 'task.claim', 'task.land'), json_extract(result, '$.task.id'), NULL),
    seq, id, kind, actor, status, accepted_at, finished_at, wait_ms, duration_ms, error, retried_as
"""


class _Stored(NamedTuple):
    entry: Entry
    result: str | None
    payload: bytes | None
    args: bytes | None


@handles(ListJournal)
def list_journal(query: ListJournal, ctx: QueryContext) -> Entries:
    given = {"seq < ?": query.before, "kind = ?": query.of_kind, "actor = ?": query.by_actor}
    filters = {test: value for test, value in given.items() if value is not None}
    return _latest(ctx.db, " AND ".join(filters) or "true", *filters.values(), limit=query.limit)


@handles(FollowJournal)
def follow_journal(query: FollowJournal, ctx: QueryContext) -> Entries:
    return Entries(_select(ctx.db, "seq > ? ORDER BY seq LIMIT ?", query.after, query.limit))


@handles(ListFailed)
def list_failed(query: ListFailed, ctx: QueryContext) -> Entries:
    given = {"seq < ?": query.before, f"{ROUTINE} = ?": query.routine}
    filters = {test: value for test, value in given.items() if value is not None}
    condition = " AND ".join([UNRESOLVED, *filters])
    return _latest(ctx.db, condition, *filters.values(), limit=query.limit)


@handles(DismissFailures, Effect.DATABASE)
def dismiss_failures(command: DismissFailures, ctx: CommandContext) -> Entries:
    entries = [_find(ctx.db, id).entry for id in dict.fromkeys(command.command_ids)]
    for entry in entries:
        if entry.error is None:
            raise Rejected("wrong_status", f"{entry.id!r} was applied, so it is no failure.")
        ctx.db.execute(
            "UPDATE receipts SET dismissed_at = coalesce(dismissed_at, ?) WHERE id = ?",
            (ctx.now, entry.id),
        )
    return Entries(entries)


@handles(ShowReceipt)
def show_receipt(query: ShowReceipt, ctx: QueryContext) -> FullEntry:
    entry, result, payload, shortened = _find(ctx.db, query.command_id)
    args = journal_args.read(envelopes.unpack(payload).args if payload else shortened)
    return FullEntry(
        **msgspec.structs.asdict(entry), result=result and msgspec.json.decode(result), args=args
    )


@handles(ListQueue)
def list_queue(query: ListQueue, ctx: QueryContext) -> Backlog:
    return backlog(ctx, query.limit)


@handles(WaitForQueue)
def wait_for_queue(query: WaitForQueue, ctx: QueryContext) -> Backlog:
    if query.command_id is not None and has_receipt(ctx.db, query.command_id):
        return Backlog(0, [])
    return backlog(ctx, 1)


@handles(RetryCommand, Effect.EXTERNAL)
def retry_command(command: RetryCommand, ctx: CommandContext) -> Retried:
    entry, _, payload, _ = _find(ctx.db, command.command_id)
    if entry.retried_as is not None:
        raise Rejected(
            "wrong_status", f"{entry.id!r} was retried already, as {entry.retried_as!r}."
        )
    if payload is None:
        raise Rejected(
            "wrong_status", f"{entry.id!r} was {entry.status}, and has nothing to retry."
        )
    again = envelopes.unpack(payload)
    if entry.kind == "git.commit" and entry.error and "head" in (entry.error.details or {}):
        from soda_state.handlers.git.commits import require_not_made_since

        commit: Any = open_envelope(again)
        as_its_sender = QueryContext(ctx.project, ctx.db, again)
        require_not_made_since(commit, as_its_sender, entry.error.details["head"])
    # Queued twice by a crash, it still has one id, and so is applied once.
    again.id = ctx.intend("id", str, envelopes.new_id)
    again.accepted_at, again.reply_to, again.dropped = time.time(), None, False
    again.preparation = None
    again.remote |= ctx.envelope.remote
    ctx.queue.put(envelopes.pack(again))
    ctx.queue.sync()
    faults.point("retry.queued")
    ctx.db.execute("UPDATE receipts SET retried_as = ? WHERE id = ?", (again.id, entry.id))
    return Retried(again.id)


@handles(DropCommand, Effect.DATABASE, alone=True)
def drop_command(command: DropCommand, ctx: CommandContext) -> Entry:
    """Its caller has marked the message, and the writer has refused it. This only reports."""
    entry = _find(ctx.db, command.command_id).entry
    if entry.error is None or entry.error.code != "dropped":
        raise Rejected(
            "wrong_status", f"{entry.id!r} was {entry.status} before it could be dropped."
        )
    return entry


def backlog(ctx: QueryContext, limit: int) -> Backlog:
    """What waits. The writer answers before it acknowledges, so the first few may be done."""
    with closing(QueueFile(ctx.project)) as queue:
        span = queue.span()
        depth, position = len(span), span.start - 1
        waiting: list[QueuedCommand] = []
        while len(waiting) < limit and (messages := queue.peek(limit - len(waiting), position)):
            position = messages[-1].position
            for message in messages:
                one = message.envelope()
                if has_receipt(ctx.db, one.id):
                    depth -= 1
                else:
                    accepted_at = clock.timestamp(one.accepted_at)
                    waiting.append(QueuedCommand(one.id, one.kind, one.actor, accepted_at))
    return Backlog(max(depth, len(waiting)) if waiting else 0, waiting)


def _find(db: sqlite3.Connection, command_id: str) -> _Stored:
    select = f"SELECT {_COLUMNS}, result, payload FROM receipts WHERE id = ?"
    if row := db.execute(select, (command_id,)).fetchone():
        return _Stored(_entry(row[:-2]), row[-2], row[-1], args=row[0])
    raise Rejected(
        "not_found",
        f"No receipt has the id {command_id!r}. `soda-state queue list` shows what still waits.",
    )


def _latest(db: sqlite3.Connection, condition: str, *values: object, limit: int) -> Entries:
    return Entries(_select(db, f"{condition} ORDER BY seq DESC LIMIT ?", *values, limit)[::-1])


def _select(db: sqlite3.Connection, clauses: str, *values: object) -> list[Entry]:
    rows = db.execute(f"SELECT {_COLUMNS} FROM receipts WHERE {clauses}", values)
    return [_entry(row) for row in rows]


def _entry(row: tuple[Any, ...]) -> Entry:
    stored, task_id, *fields = row
    args = ({"task_id": task_id} if task_id else {}) | (journal_args.read(stored) or {})
    entry = Entry(*fields, asked=journal_args.as_line(args))
    entry.error = read_problem(row[-2])
    return entry
