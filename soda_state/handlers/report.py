"""The report of a run: its attempts and its outputs, added up by task and by actor."""

from collections.abc import Iterator
from datetime import datetime

from soda_state.commands.attempt_results import Attempt
from soda_state.commands.report import (
    ActorTotals,
    Landing,
    ReportRun,
    RunReport,
    TaskTotals,
    Totals,
)
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.db.runs import run_id_or_current
from soda_state.errors import SodaError
from soda_state.handlers.tasks import history
from soda_state.landing import rows
from soda_state.trackers.select import read_view

_IN_RUN = "run_id IS coalesce(?, run_id)"
_USAGE = f"""
    SELECT task_id, actor, total(tokens), total(cost)
    FROM output_usage JOIN agent_outputs ON id = output_id
    WHERE {_IN_RUN} GROUP BY task_id, actor ORDER BY min(id)
"""


@handles(ReportRun)
def report_run(query: ReportRun, ctx: QueryContext) -> RunReport:
    run_id = run_id_or_current(ctx.db, query.run_id)
    found = rows.select(ctx.db, f"{_IN_RUN} AND base IS NOT NULL", run_id)
    found.sort(key=lambda row: row.landed_order or 0)
    attempts = [history.describe_one(ctx, row) for row in history.as_rebased(ctx, found)]
    total, by_task, by_actor = Totals(), dict[str, TaskTotals](), dict[str, ActorTotals]()
    for task_id, actor, part in _parts(ctx, run_id, attempts):
        _add(total, part)
        if task_id:
            _add(by_task.setdefault(task_id, TaskTotals(task_id)), part)
        if actor:
            _add(by_actor.setdefault(actor, ActorTotals(actor)), part)
    tasks = [*by_task.values()][-query.limit :]
    _add_titles(ctx, tasks)
    landings = [
        Landing(a.task_id, a.actor, a.commit, a.ended_at, a.ending == "reverted")
        for a in attempts
        if a.commit and a.ended_at
    ]
    actors = [by_actor[name] for name in sorted(by_actor)]
    counts = {"by_task": len(by_task), "landings": len(landings)}
    left_out = {name: count - query.limit for name, count in counts.items() if count > query.limit}
    return RunReport(run_id, total, tasks, actors, landings[-query.limit :], left_out or None)


def _parts(
    ctx: QueryContext, run_id: str | None, attempts: list[Attempt]
) -> Iterator[tuple[str | None, str | None, Totals]]:
    """Each with the task and the actor that it counts for."""
    for attempt in sorted(attempts, key=lambda attempt: attempt.started_at):
        until = attempt.review_requested_at or attempt.ended_at or ctx.now
        started, ended = map(datetime.fromisoformat, (attempt.started_at, until))
        part = Totals(
            attempts=not attempt.is_review,
            reviews=attempt.is_review,
            commits=attempt.commit is not None,
            landed=attempt.ending == "landed",
            reverts=attempt.revert_commit is not None,
            failed_checks=sum(check.outcome != "passed" for check in attempt.checks),
            seconds=round(max((ended - started).total_seconds(), 0), 3),
        )
        yield attempt.task_id, attempt.actor, part
    for task_id, actor, tokens, cost in ctx.db.execute(_USAGE, (run_id,)):
        yield task_id, actor, Totals(tokens=int(tokens), cost=cost)


def _add(totals: Totals, part: Totals) -> None:
    """Rounded, so that 0.1 and 0.2 make 0.3."""
    for name in Totals.__struct_fields__:
        setattr(totals, name, round(getattr(totals, name) + getattr(part, name), 9))


def _add_titles(ctx: QueryContext, tasks: list[TaskTotals]) -> None:
    if not tasks:
        return
    try:
        view = read_view(ctx)
    except SodaError as error:
        ctx.warn(f"The tasks have no titles, because the tracker could not be read. {error}")
        return
    for totals in tasks:
        if task := view.task(totals.task_id):
            totals.title, totals.status = task.title, task.status
