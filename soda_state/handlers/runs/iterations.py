"""The iterations of a run."""

from soda_state.commands.runs import (
    BeginIteration,
    FinishIteration,
    Iteration,
    Iterations,
    ListIterations,
    ShowIteration,
    UpdateIteration,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.db import runs
from soda_state.db.connection import page, update
from soda_state.errors import Rejected


@handles(BeginIteration, Effect.DATABASE)
def begin_iteration(command: BeginIteration, ctx: CommandContext) -> Iteration:
    run = runs.find_run(ctx.db, command.run_id)
    if run.status != "running":
        way_out = "Start a new run" if run.status in runs.FINAL else "Run `soda-state run resume`"
        raise Rejected("wrong_status", f"Run {run.id} is {run.status}. {way_out} first.")
    inserted = ctx.db.execute(
        """
        INSERT INTO iterations (run_id, number, intent, outcome, started_at)
        SELECT :run, coalesce(max(number), 0) + 1, :intent, '', :now
        FROM iterations WHERE run_id = :run
        """,
        {"run": run.id, "intent": command.intent, "now": ctx.now},
    )
    return runs.find_iteration(ctx.db, inserted.lastrowid)


@handles(FinishIteration, Effect.DATABASE)
def finish_iteration(command: FinishIteration, ctx: CommandContext) -> Iteration:
    iteration = runs.find_iteration(ctx.db, command.iteration_id)
    if iteration.ended_at is not None:
        raise Rejected(
            "wrong_status",
            f"Iteration {iteration.id} has finished already. "
            "`soda-state iteration update` corrects its outcome.",
        )
    update(ctx.db, "iterations", iteration.id, outcome=command.outcome, ended_at=ctx.now)
    return runs.find_iteration(ctx.db, iteration.id)


@handles(UpdateIteration, Effect.DATABASE)
def update_iteration(command: UpdateIteration, ctx: CommandContext) -> Iteration:
    iteration = runs.find_iteration(ctx.db, command.iteration_id)
    update(ctx.db, "iterations", iteration.id, intent=command.intent, outcome=command.outcome)
    return runs.find_iteration(ctx.db, iteration.id)


@handles(ShowIteration)
def show_iteration(query: ShowIteration, ctx: QueryContext) -> Iteration:
    return runs.find_iteration(ctx.db, query.iteration_id)


@handles(ListIterations)
def list_iterations(query: ListIterations, ctx: QueryContext) -> Iterations:
    run_id = runs.run_id_or_current(ctx.db, query.run_id)
    clauses = f"WHERE run_id = ? ORDER BY id {page(query.limit, query.offset)}"
    return Iterations(runs.select_iterations(ctx.db, clauses, run_id))
