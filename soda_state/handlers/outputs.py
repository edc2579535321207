"""What agents produced."""

import sqlite3
from typing import Any, TypeVar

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
from soda_state.db.runs import (
    CURRENT_ITERATION_ID,
    CURRENT_RUN_ID,
    IS_OUTPUT_OF_RUN,
    find_iteration,
    find_run,
)
from soda_state.errors import Rejected

T = TypeVar("T", bound=Output)

_COLUMNS = """
    task_id, tokens, cost,
    id, iteration_id, agent_type, summary, nullif(raw_output_path, ''), actor, created_at
"""
# A table of its own, so that a plain output costs one insert, and no sum reads past any content.
_TABLES = "agent_outputs LEFT JOIN output_usage ON output_id = id"
# An actor's last row counts: the task that it has begun, or else its newest claim. Failing both,
# an agent reports its cost as it stops, which may be after another has taken its expired attempt.
_HELD_TASKS = """
    SELECT actor, task_id FROM claims
    WHERE NOT lost OR claim_id = (
        SELECT iif(ending = 'expired', claim_id, NULL) FROM attempts
        WHERE attempts.actor = claims.actor ORDER BY id DESC LIMIT 1
    )
    ORDER BY NOT lost, claim_id IN (SELECT claim_id FROM attempts WHERE ending IS NULL), rowid
"""
_INSERT_USAGE = f"""
    INSERT INTO output_usage VALUES
        (?, coalesce((SELECT run_id FROM iterations WHERE id = ?), {CURRENT_RUN_ID}), ?, ?, ?)
"""
_CURRENT_ITERATION = f"SELECT {CURRENT_ITERATION_ID}"


def select_outputs(db: sqlite3.Connection, clauses: str, *values: object) -> list[Output]:
    rows = db.execute(f"SELECT {_COLUMNS} FROM {_TABLES} {clauses}", values)
    return [_from_row(Output, *row) for row in rows]


def find_output(db: sqlite3.Connection, output_id: int) -> Output:
    if found := select_outputs(db, "WHERE id = ?", output_id):
        return found[0]
    raise _not_found(output_id)


@handles(RecordOutput, Effect.DATABASE, savepoint=False)
def record_output(command: RecordOutput, ctx: CommandContext) -> Output:
    if "defaults" not in ctx.memo:
        (current,) = ctx.db.execute(_CURRENT_ITERATION).fetchone()
        ctx.memo["defaults"] = current, dict(ctx.db.execute(_HELD_TASKS).fetchall())
    iteration_id, held_tasks = ctx.memo["defaults"]
    if command.iteration_id is not None:
        iteration_id = find_iteration(ctx.db, command.iteration_id).id
    task_id = held_tasks.get(ctx.actor)
    if command.task_id is not None and command.task_id != task_id:
        task_id = _known_task(ctx, command.task_id)
    agent, summary, path, now = command.agent_type, command.summary, command.output_path, ctx.now
    inserted = ctx.db.execute(
        "INSERT INTO agent_outputs (iteration_id, agent_type, summary, raw_output_path, actor, "
        "created_at, content) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (iteration_id, agent, summary, path or "", ctx.actor, now, command.content),
    )
    # Built here rather than read back, because this is the busiest command by far.
    output = Output(
        inserted.lastrowid or 0, iteration_id, agent, summary, path or None, ctx.actor, now
    )
    if task_id or command.tokens is not None or command.cost is not None:
        output.task_id, output.tokens, output.cost = usage = task_id, command.tokens, command.cost
        ctx.db.execute(_INSERT_USAGE, (output.id, iteration_id, *usage))
    return output


@handles(UpdateOutput, Effect.DATABASE)
def update_output(command: UpdateOutput, ctx: CommandContext) -> Output:
    output = find_output(ctx.db, command.output_id)
    if command.tokens is not None or command.cost is not None:
        ctx.db.execute(
            f"{_INSERT_USAGE} ON CONFLICT (output_id) DO UPDATE "
            "SET tokens = coalesce(excluded.tokens, tokens), cost = coalesce(excluded.cost, cost)",
            (output.id, output.iteration_id, None, command.tokens, command.cost),
        )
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
    select = f"SELECT {_COLUMNS}, content FROM {_TABLES} WHERE id = ?"
    if row := ctx.db.execute(select, (query.output_id,)).fetchone():
        return _from_row(FullOutput, *row)
    raise _not_found(query.output_id)


@handles(ListOutputs)
def list_outputs(query: ListOutputs, ctx: QueryContext) -> Outputs:
    filters: dict[str, object] = {}
    if query.run_id is not None:
        filters[IS_OUTPUT_OF_RUN] = find_run(ctx.db, query.run_id).id
    if query.iteration_id is not None:
        filters["iteration_id = ?"] = find_iteration(ctx.db, query.iteration_id).id
    if query.agent_type is not None:
        filters["agent_type = ?"] = query.agent_type
    if query.task_id is not None:
        filters["task_id = ?"] = _known_task(ctx, query.task_id)
    order = "DESC" if query.newest_first else "ASC"
    clauses = f"WHERE {' AND '.join(filters) or 'true'} ORDER BY id {order}"
    paged = f"{clauses} {page(query.limit, query.offset)}"
    return Outputs(select_outputs(ctx.db, paged, *filters.values()))


def _from_row(shape: type[T], task_id: str, tokens: int, cost: float, *rest: Any) -> T:
    return shape(*rest, task_id=task_id, tokens=tokens, cost=cost)


def _known_task(ctx: QueryContext, task_id: str) -> str:
    """The tracker is asked only about a task that has no output yet."""
    if not ctx.db.execute("SELECT 1 FROM output_usage WHERE task_id = ?", (task_id,)).fetchone():
        from soda_state.trackers.graph import find_task
        from soda_state.trackers.select import read_view

        return find_task(read_view(ctx), task_id).id
    return task_id


def _not_found(output_id: int) -> Rejected:
    return Rejected(
        "not_found", f"There is no output {output_id}. `soda-state output list` shows them."
    )
