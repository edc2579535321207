"""What agents produced."""

import sqlite3

from soda_state.commands.outputs import (
    FullOutput,
    ListOutputs,
    Output,
    Outputs,
    RecordOutput,
    ShowOutput,
    UpdateOutput,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.db.connection import page, update
from soda_state.db.runs import CURRENT_ITERATION_ID, find_iteration, find_run
from soda_state.errors import Rejected

_COLUMNS = "id, iteration_id, agent_type, summary, nullif(raw_output_path, ''), actor, created_at"
_CURRENT_ITERATION = f"SELECT {CURRENT_ITERATION_ID}"


def select_outputs(db: sqlite3.Connection, clauses: str, *values: object) -> list[Output]:
    rows = db.execute(f"SELECT {_COLUMNS} FROM agent_outputs {clauses}", values)
    return [Output(*row) for row in rows]


def find_output(db: sqlite3.Connection, output_id: int) -> Output:
    if found := select_outputs(db, "WHERE id = ?", output_id):
        return found[0]
    raise _not_found(output_id)


@handles(RecordOutput, Effect.DATABASE, savepoint=False)
def record_output(command: RecordOutput, ctx: CommandContext) -> Output:
    if command.iteration_id is None:
        if "iteration" not in ctx.memo:
            (ctx.memo["iteration"],) = ctx.db.execute(_CURRENT_ITERATION).fetchone()
        iteration_id = ctx.memo["iteration"]
    else:
        iteration_id = find_iteration(ctx.db, command.iteration_id).id
    agent, summary, path, now = command.agent_type, command.summary, command.output_path, ctx.now
    inserted = ctx.db.execute(
        "INSERT INTO agent_outputs (iteration_id, agent_type, summary, raw_output_path, actor, "
        "created_at, content) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (iteration_id, agent, summary, path or "", ctx.actor, now, command.content),
    )
    # Built here rather than read back, because this is the busiest command by far.
    return Output(
        inserted.lastrowid or 0, iteration_id, agent, summary, path or None, ctx.actor, now
    )


@handles(UpdateOutput, Effect.DATABASE)
def update_output(command: UpdateOutput, ctx: CommandContext) -> Output:
    update(
        ctx.db,
        "agent_outputs",
        command.output_id,
        summary=command.summary,
        raw_output_path=command.output_path,
        content=command.content,
    )
    return find_output(ctx.db, command.output_id)


@handles(ShowOutput)
def show_output(query: ShowOutput, ctx: QueryContext) -> FullOutput:
    select = f"SELECT {_COLUMNS}, content FROM agent_outputs WHERE id = ?"
    if row := ctx.db.execute(select, (query.output_id,)).fetchone():
        return FullOutput(*row)
    raise _not_found(query.output_id)


@handles(ListOutputs)
def list_outputs(query: ListOutputs, ctx: QueryContext) -> Outputs:
    filters: dict[str, object] = {}
    if query.run_id is not None:
        in_run = "iteration_id IN (SELECT id FROM iterations WHERE run_id = ?)"
        filters[in_run] = find_run(ctx.db, query.run_id).id
    if query.iteration_id is not None:
        filters["iteration_id = ?"] = find_iteration(ctx.db, query.iteration_id).id
    if query.agent_type is not None:
        filters["agent_type = ?"] = query.agent_type
    clauses = f"WHERE {' AND '.join(filters) or 'true'} ORDER BY id"
    paged = f"{clauses} {page(query.limit, query.offset)}"
    return Outputs(select_outputs(ctx.db, paged, *filters.values()))


def _not_found(output_id: int) -> Rejected:
    return Rejected(
        "not_found", f"There is no output {output_id}. `soda-state output list` shows them."
    )
