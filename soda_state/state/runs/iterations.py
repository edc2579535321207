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
from soda_state.errors import Rejected
from soda_state.state.context import Reading, Writing
from soda_state.state.database import page, update
from soda_state.state.registry import handles
from soda_state.state.runs import store


@handles(BeginIteration)
def begin_iteration(command: BeginIteration, ctx: Writing) -> Iteration:
    run = store.find_run(ctx.db, command.run_id)
    if run.status != "running":
        way_out = "Start a new run" if run.status in store.FINAL else "Run `soda-state run resume`"
        raise Rejected("wrong_status", f"Run {run.id} is {run.status}. {way_out} first.")
    inserted = ctx.db.execute(
        """
        INSERT INTO iterations (run_id, number, intent, outcome, started_at)
        SELECT :run, coalesce(max(number), 0) + 1, :intent, '', :now
        FROM iterations WHERE run_id = :run
        """,
        {"run": run.id, "intent": command.intent, "now": ctx.now},
    )
    return store.find_iteration(ctx.db, inserted.lastrowid)


@handles(FinishIteration)
def finish_iteration(command: FinishIteration, ctx: Writing) -> Iteration:
    iteration = store.find_iteration(ctx.db, command.iteration_id)
    if iteration.ended_at is not None:
        raise Rejected(
            "wrong_status",
            f"Iteration {iteration.id} has finished already. "
            "`soda-state iteration update` corrects its outcome.",
        )
    update(ctx.db, "iterations", iteration.id, outcome=command.outcome, ended_at=ctx.now)
    return store.find_iteration(ctx.db, iteration.id)


@handles(UpdateIteration)
def update_iteration(command: UpdateIteration, ctx: Writing) -> Iteration:
    iteration = store.find_iteration(ctx.db, command.iteration_id)
    update(ctx.db, "iterations", iteration.id, intent=command.intent, outcome=command.outcome)
    return store.find_iteration(ctx.db, iteration.id)


@handles(ShowIteration)
def show_iteration(query: ShowIteration, ctx: Reading) -> Iteration:
    return store.find_iteration(ctx.db, query.iteration_id)


@handles(ListIterations)
def list_iterations(query: ListIterations, ctx: Reading) -> Iterations:
    run_id = store.run_id_or_current(ctx.db, query.run_id)
    clauses = f"WHERE run_id = ? ORDER BY id {page(query.limit, query.offset)}"
    return Iterations(store.select_iterations(ctx.db, clauses, run_id))
