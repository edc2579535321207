"""Reading runs and iterations, and judging which are current."""

import sqlite3
from contextlib import suppress
from typing import Any

import msgspec

from soda_state.commands.runs import Iteration, Run
from soda_state.errors import Rejected

FINAL = ("done", "aborted")

# "Newest" goes by rowid, which no clock can upset. The original Soda writes '' for "none".
CURRENT_RUN_ID = f"""(
    SELECT id FROM runs
    WHERE rowid = (SELECT max(rowid) FROM runs) AND lower(status) NOT IN {FINAL}
)"""
CURRENT_ITERATION_ID = f"(SELECT max(id) FROM iterations WHERE run_id = {CURRENT_RUN_ID})"
# For the run that is the first parameter. A fleet's outputs have no iteration, but a row of usage.
IS_OUTPUT_OF_RUN = """(
    iteration_id IN (SELECT id FROM iterations WHERE run_id = ?1)
    OR id IN (SELECT output_id FROM output_usage WHERE run_id = ?1)
)"""

_RUNS = """
    SELECT id, lower(status), spec_content, nullif(spec_path, ''), config,
        nullif(root_work_item_id, ''), nullif(milestone_branch, ''), base, base_commit,
        started_at, ended_at, stop_request
    FROM runs
"""
_ITERATIONS = """
    SELECT id, run_id, number, intent, nullif(outcome, ''), started_at, ended_at FROM iterations
"""


def select_runs(db: sqlite3.Connection, clauses: str, *values: object) -> list[Run]:
    return [_run(*row) for row in db.execute(f"{_RUNS} {clauses}", values)]


def select_iterations(db: sqlite3.Connection, clauses: str, *values: object) -> list[Iteration]:
    return [Iteration(*row) for row in db.execute(f"{_ITERATIONS} {clauses}", values)]


def current_run(db: sqlite3.Connection) -> Run | None:
    return next(iter(select_runs(db, f"WHERE id = {CURRENT_RUN_ID}")), None)


def current_branch(db: sqlite3.Connection) -> str | None:
    """The current run's branch, without the cost of reading its specification."""
    row = db.execute(f"SELECT milestone_branch FROM runs WHERE id = {CURRENT_RUN_ID}").fetchone()
    return row[0] or None if row else None


def find_run(db: sqlite3.Connection, run_id: str | None) -> Run:
    """The named run, or the current one."""
    if run_id is None:
        if run := current_run(db):
            return run
        raise no_current_run()
    if runs := select_runs(db, "WHERE id = ?", run_id):
        return runs[0]
    raise Rejected("not_found", f"There is no run {run_id!r}. `soda-state run list` shows them.")


def run_id_or_current(db: sqlite3.Connection, run_id: str | None) -> str | None:
    """Like `find_run`, where having no current run is no fault."""
    if run_id is not None:
        return find_run(db, run_id).id
    current: str | None = db.execute(f"SELECT {CURRENT_RUN_ID}").fetchone()[0]
    return current


def find_iteration(db: sqlite3.Connection, iteration_id: int | None) -> Iteration:
    """The named iteration, or the current one."""
    found = select_iterations(db, f"WHERE id = coalesce(?, {CURRENT_ITERATION_ID})", iteration_id)
    if found:
        return found[0]
    if iteration_id is None:
        raise Rejected(
            "no_current_iteration",
            "No iteration is current. Run `soda-state iteration begin`, or give iteration_id.",
        )
    raise Rejected(
        "not_found",
        f"There is no iteration {iteration_id}. `soda-state iteration list` shows their ids.",
    )


def no_current_run() -> Rejected:
    return Rejected(
        "no_current_run", "There is no current run. Run `soda-state run start`, or give run_id."
    )


def _run(id: str, status: str, spec: str, path: str | None, config: str, *rest: Any) -> Run:
    values = {"unreadable": config} if config else {}
    with suppress(msgspec.DecodeError):
        values = msgspec.json.decode(config, type=dict | None) or {}
    return Run(id, status, spec, path, values, *rest)
