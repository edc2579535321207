"""The snapshot: one read for each section, which can fail without affecting the others."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import astuple

from soda_state.commands.memory import ReadMemory
from soda_state.commands.receipt import Problem
from soda_state.commands.snapshot import (
    DEFAULT_MAX_BYTES,
    CodeSection,
    InputsSection,
    MemorySection,
    MessagesSection,
    ReadSnapshot,
    RunSection,
    Snapshot,
    WorkSection,
)
from soda_state.commands.snapshot_changes import render_changes
from soda_state.commands.snapshot_markdown import render
from soda_state.core.context import QueryContext
from soda_state.core.error_mapping import explain
from soda_state.core.registry import handles
from soda_state.db import messages
from soda_state.db.runs import current_run, select_iterations
from soda_state.git import lost_tasks
from soda_state.handlers import inputs
from soda_state.handlers.git.code import code_state
from soda_state.handlers.memory import read_memory
from soda_state.handlers.outputs import select_outputs
from soda_state.handlers.snapshot_attempt import attempt_section
from soda_state.handlers.snapshot_seen import record_seen
from soda_state.handlers.tasks.queries import import_notice, work_state

S = TypeVar("S", CodeSection, WorkSection, RunSection, InputsSection, MemorySection)

LAST_COMMENTS, LAST_ITERATIONS, LAST_OUTPUTS = 20, 5, 20
FIRST_MESSAGES = 50
LAST_TASK_EVENTS = 300  # So many are checked against the files. `doctor` checks them all.


@handles(ReadSnapshot)
def read_snapshot(query: ReadSnapshot, ctx: QueryContext) -> Snapshot:
    def section(name: str, read: Callable[[], S], empty: S) -> S:
        try:
            return read()
        except Exception as error:
            empty.error = Problem.of(explain(error, ctx.project))
            ctx.warn(f"The snapshot's {name} section could not be read. Its error says why.")
            return empty

    snapshot = Snapshot(
        code=section(
            "code",
            lambda: CodeSection(*astuple(code_state(ctx, query.base, query.worktree))),
            CodeSection(None, None, [], [], [], [], None, [], None),
        ),
        work=section(
            "work",
            lambda: _work(ctx, query.root),
            WorkSection(query.root, [], [], [], [], []),
        ),
        run=section("run", lambda: _run(ctx), RunSection(None, [], [])),
        inputs=section(
            "inputs", lambda: InputsSection(inputs.pending(ctx.db, None)), InputsSection([])
        ),
        memory=section(
            "memory",
            lambda: MemorySection(*astuple(read_memory(ReadMemory(), ctx))),
            MemorySection("", 0, ""),
        ),
        messages=_messages(ctx),
        attempt=attempt_section(ctx),
    )
    if not snapshot.work.error and (lost := lost_tasks.warning(ctx, LAST_TASK_EVENTS)):
        ctx.warn(lost)
    before, max_bytes = record_seen(query, snapshot, ctx), query.max_bytes or DEFAULT_MAX_BYTES
    if query.changes and before is not None:
        snapshot.markdown = render_changes(snapshot, before, max_bytes)
    elif query.changes or query.max_bytes is not None:
        snapshot.markdown = render(snapshot, max_bytes)
    return snapshot


def _work(ctx: QueryContext, root: str | None) -> WorkSection:
    work = WorkSection(*astuple(work_state(ctx, root, LAST_COMMENTS)))
    work.notice = import_notice(ctx)
    return work


def _messages(ctx: QueryContext) -> MessagesSection | None:
    unread = (
        messages.inbox(ctx.db, ctx.actor, ctx.now, FIRST_MESSAGES).messages if ctx.actor else []
    )
    questions = messages.select(ctx.db, "WHERE is_open ORDER BY id LIMIT ?", FIRST_MESSAGES)
    return MessagesSection(unread, questions) if unread or questions else None


def _run(ctx: QueryContext) -> RunSection:
    run = current_run(ctx.db)
    last = "ORDER BY id DESC LIMIT ?"
    iterations = select_iterations(
        ctx.db, f"WHERE run_id = ? {last}", run and run.id, LAST_ITERATIONS
    )
    # One iteration at a time, so that an index gives the last few however many there are.
    newest = f"WHERE iteration_id IS ? {last}"
    unlinked = select_outputs(ctx.db, newest, None, LAST_OUTPUTS)
    outputs = [o for o in unlinked if run is None or (o.created_at or "") >= run.started_at]
    for iteration in iterations:
        outputs += select_outputs(ctx.db, newest, iteration.id, LAST_OUTPUTS)
    outputs.sort(key=lambda output: output.id)
    return RunSection(run, iterations[::-1], outputs[-LAST_OUTPUTS:])
