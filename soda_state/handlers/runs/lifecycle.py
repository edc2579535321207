"""Starting, changing, ending and deleting runs."""

import os
from contextlib import suppress

from soda_state.commands.parsing import check_label
from soda_state.commands.runs import (
    AbortRun,
    DeletedRun,
    DeleteRun,
    FinishRun,
    ListRuns,
    PauseRun,
    ResumeRun,
    Run,
    Runs,
    ShowRun,
    StartRun,
    UpdateRun,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.db import task_export
from soda_state.db.connection import page, update
from soda_state.db.receipts import as_json
from soda_state.db.runs import IS_OUTPUT_OF_RUN, find_run, select_runs
from soda_state.errors import Rejected, SodaError

_NEXT_STATUSES = {
    "running": ("paused", "done", "stuck", "aborted"),
    "paused": ("running", "done", "stuck", "aborted"),
    "stuck": ("running", "done", "aborted"),
}


@handles(StartRun, Effect.DATABASE, alone=True)  # It may run git, in a way that is safe to repeat.
def start_run(command: StartRun, ctx: CommandContext) -> Run:
    run_id = command.run_id or os.urandom(4).hex()
    check_label("run_id", run_id)
    while select_runs(ctx.db, "WHERE id = ?", run_id):
        if command.run_id:
            raise Rejected("conflict", f"There is a run {run_id!r} already. Choose another id.")
        run_id = os.urandom(4).hex()
    base_commit = _base_commit(command.base, ctx)
    if command.branch and base_commit:
        from soda_state.handlers.git.branches import create_if_missing

        create_if_missing(ctx, command.branch, base_commit, may_follow_origin=not command.base)
    ctx.db.execute(
        """
        INSERT INTO runs (id, status, spec_content, spec_path, config, root_work_item_id,
            milestone_branch, base, base_commit, started_at)
        VALUES (?, 'running', ?, ?, ?, ?, ?, ?, ?, ?)
        """,
        (
            run_id,
            command.spec_content,
            command.spec_path or "",
            as_json(command.config or {}),
            command.root_task,
            command.branch,
            command.base,
            base_commit,
            ctx.now,
        ),
    )
    if command.branch:
        task_export.note_new_target(ctx.db)
    ctx.db.execute(
        "UPDATE human_inputs SET run_id = ? WHERE run_id IS NULL AND consumed_at IS NULL", (run_id,)
    )
    return find_run(ctx.db, run_id)


@handles(UpdateRun, Effect.DATABASE)
def update_run(command: UpdateRun, ctx: CommandContext) -> Run:
    run = find_run(ctx.db, command.run_id)
    update(
        ctx.db,
        "runs",
        run.id,
        spec_content=command.spec_content,
        spec_path=command.spec_path,
        config=None if command.config is None else as_json(command.config),
        root_work_item_id=command.root_task,
        milestone_branch=command.branch,
        base=command.base,
        base_commit=command.base and _base_commit(command.base, ctx),
    )
    if command.branch:
        task_export.note_new_target(ctx.db)
    return find_run(ctx.db, run.id)


@handles(FinishRun, Effect.DATABASE, alone=True)  # So that it reads the tasks as committed.
def finish_run(command: FinishRun, ctx: CommandContext) -> Run:
    run = _move(ctx, command.run_id, command.status)
    if run.status == "done":
        _warn_of_open_tasks(ctx, run)
    return run


@handles(PauseRun, Effect.DATABASE)
def pause_run(command: PauseRun, ctx: CommandContext) -> Run:
    return _move(ctx, command.run_id, "paused")


@handles(ResumeRun, Effect.DATABASE)
def resume_run(command: ResumeRun, ctx: CommandContext) -> Run:
    return _move(ctx, command.run_id, "running")


@handles(AbortRun, Effect.DATABASE)
def abort_run(command: AbortRun, ctx: CommandContext) -> Run:
    return _move(ctx, command.run_id, "aborted")


@handles(DeleteRun, Effect.DATABASE)
def delete_run(command: DeleteRun, ctx: CommandContext) -> DeletedRun:
    run = find_run(ctx.db, command.run_id)

    def delete(rows: str) -> int:
        return ctx.db.execute(f"DELETE FROM {rows}", (run.id,)).rowcount

    outputs = delete(f"agent_outputs WHERE {IS_OUTPUT_OF_RUN}")
    iterations = delete("iterations WHERE run_id = ?")
    inputs = delete("human_inputs WHERE run_id = ?")
    delete("publications WHERE run_id = ?")
    delete("run_limits WHERE run_id = ?")
    delete("runs WHERE id = ?")
    return DeletedRun(run.id, iterations, outputs, inputs)


@handles(ShowRun)
def show_run(query: ShowRun, ctx: QueryContext) -> Run:
    return find_run(ctx.db, query.run_id)


@handles(ListRuns)
def list_runs(query: ListRuns, ctx: QueryContext) -> Runs:
    matching = "WHERE coalesce(lower(status) = ?, true) ORDER BY rowid DESC"
    return Runs(select_runs(ctx.db, f"{matching} {page(query.limit, query.offset)}", query.status))


def _move(ctx: CommandContext, run_id: str | None, status: str) -> Run:
    run = find_run(ctx.db, run_id)
    possible = _NEXT_STATUSES.get(run.status, ())
    lifts_request = status == run.status == "running" and run.stop_request
    if status not in possible and not lifts_request:
        way_out = f"It can become {', '.join(possible)}." if possible else "Start a new run."
        raise Rejected(
            "wrong_status", f"Run {run.id} is {run.status}, so it cannot become {status}. {way_out}"
        )
    ended_at = None if status in ("running", "paused") else ctx.now
    stop_request = run.stop_request if status in ("paused", "stuck") else None
    ctx.db.execute(
        "UPDATE runs SET status = ?, ended_at = ?, stop_request = ? WHERE id = ?",
        (status, ended_at, stop_request, run.id),
    )
    return find_run(ctx.db, run.id)


def _warn_of_open_tasks(ctx: CommandContext, run: Run) -> None:
    from soda_state.trackers.graph import find_task, name_some, unclosed_under
    from soda_state.trackers.select import read_view

    with suppress(SodaError, OSError):  # A run can be finished whatever state its tracker is in.
        view = read_view(ctx)
        unclosed = unclosed_under(view, run.root_task)
        if left := [task_id for task_id in unclosed if not find_task(view, task_id).archived]:
            ctx.warn(f"Run {run.id} is done, with tasks still open: {name_some(left)}.")


def _base_commit(base: str | None, ctx: CommandContext) -> str | None:
    """A name such as `main` moves on, so the run also remembers where it pointed."""
    from soda_state.git.checkout import Checkout

    if ctx.location.git_folder is None:
        return None
    checkout = Checkout(ctx)
    return checkout.find_commit("HEAD") if base is None else checkout.commit_of(base)
