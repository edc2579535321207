"""What people tell the agents. Input with no run is held for the next one."""

import sqlite3

from soda_state.commands.inputs import (
    AddInput,
    ConsumeInputs,
    ForwardInput,
    Input,
    Inputs,
    ListInputs,
    PendingInputs,
    TakeInputs,
    WaitForInput,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.db import runs
from soda_state.db.connection import page
from soda_state.errors import Rejected

_INPUTS = """
    SELECT id, run_id, input_type, content, actor, created_at, consumed_at, consumed_by
    FROM human_inputs
"""
# Only the newest run can be the current one, so nobody reads the input of any other.
_UNREAD = f"""
    input_type = 'comment' AND consumed_at IS NULL AND run_id IN (
        SELECT id FROM runs
        WHERE lower(status) IN {runs.FINAL} OR rowid < (SELECT max(rowid) FROM runs)
    )
"""


def pending(db: sqlite3.Connection, run_id: str | None, limit: int | None = None) -> list[Input]:
    """The named or current run's pending input; with neither, the comments that are held."""
    clauses = f"WHERE run_id IS ? AND consumed_at IS NULL ORDER BY id {page(limit, 0)}"
    return _select(db, clauses, runs.run_id_or_current(db, run_id))


@handles(AddInput, Effect.DATABASE)
def add_input(command: AddInput, ctx: CommandContext) -> Input:
    if command.run_id is not None:
        run = runs.find_run(ctx.db, command.run_id)
        if run.status in runs.FINAL:
            raise Rejected(
                "wrong_status",
                f"Run {run.id} is {run.status}, so nobody would read this. Leave out run_id.",
            )
    run_id = runs.run_id_or_current(ctx.db, command.run_id)
    if command.type != "comment":
        if run_id is None:
            raise runs.no_current_run()
        stop_request = None if command.type == "resume" else command.type
        ctx.db.execute("UPDATE runs SET stop_request = ? WHERE id = ?", (stop_request, run_id))
    inserted = ctx.db.execute(
        "INSERT INTO human_inputs (run_id, input_type, content, actor, created_at) "
        "VALUES (?, ?, ?, ?, ?)",
        (run_id, command.type, command.content, ctx.actor, ctx.now),
    )
    return Input(
        inserted.lastrowid or 0,
        run_id,
        command.type,
        command.content,
        ctx.actor,
        ctx.now,
        None,
        None,
    )


@handles(PendingInputs)
@handles(WaitForInput)
def pending_inputs(query: PendingInputs | WaitForInput, ctx: QueryContext) -> Inputs:
    return Inputs(pending(ctx.db, query.run_id))


@handles(ConsumeInputs, Effect.DATABASE)
def consume_inputs(command: ConsumeInputs, ctx: CommandContext) -> Inputs:
    return Inputs([_consume(ctx, input_id) for input_id in dict.fromkeys(command.input_ids)])


@handles(TakeInputs, Effect.DATABASE)
def take_inputs(command: TakeInputs, ctx: CommandContext) -> Inputs:
    return Inputs([_consume(ctx, one.id) for one in pending(ctx.db, command.run_id, command.limit)])


@handles(ListInputs)
def list_inputs(query: ListInputs, ctx: QueryContext) -> Inputs:
    paged = f"{_UNREAD if query.unread else 'true'} ORDER BY id {page(query.limit, query.offset)}"
    if query.run_id is None:
        return Inputs(_select(ctx.db, f"WHERE {paged}"))
    run = runs.find_run(ctx.db, query.run_id)
    return Inputs(_select(ctx.db, f"WHERE run_id = ? AND {paged}", run.id))


@handles(ForwardInput, Effect.DATABASE)
def forward_input(command: ForwardInput, ctx: CommandContext) -> Input:
    found = _find(ctx.db, command.input_id)
    if found.type != "comment" or found.consumed_at:
        why = "has been read" if found.consumed_at else f"asks to {found.type} its own run"
        raise Rejected("wrong_status", f"Input {found.id} {why}. Add a new one instead.")
    run_id = runs.run_id_or_current(ctx.db, None)
    ctx.db.execute("UPDATE human_inputs SET run_id = ? WHERE id = ?", (run_id, found.id))
    return _find(ctx.db, found.id)


def _consume(ctx: CommandContext, input_id: int) -> Input:
    ctx.db.execute(
        "UPDATE human_inputs SET consumed_at = ?, consumed_by = ? "
        "WHERE id = ? AND consumed_at IS NULL",
        (ctx.now, ctx.actor, input_id),
    )
    return _find(ctx.db, input_id)


def _find(db: sqlite3.Connection, input_id: int) -> Input:
    if found := _select(db, "WHERE id = ?", input_id):
        return found[0]
    raise Rejected(
        "not_found", f"There is no input {input_id}. `soda-state input list` shows them."
    )


def _select(db: sqlite3.Connection, clauses: str, *values: object) -> list[Input]:
    return [Input(*row) for row in db.execute(f"{_INPUTS} {clauses}", values)]
