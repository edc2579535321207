"""The snapshot: one read for each section, and the Markdown form shows all that could be read."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from heapq import nlargest
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import astuple, replace

from soda_state.commands.memory import ReadMemory
from soda_state.commands.receipt import Problem
from soda_state.commands.snapshot import (
    DEFAULT_MAX_BYTES,
    MAX_LISTED_TASKS,
    AttemptSection,
    CodeSection,
    InputsSection,
    MemorySection,
    MessagesSection,
    ReadSnapshot,
    RunSection,
    Snapshot,
    WorkSection,
)
from soda_state.core.context import QueryContext
from soda_state.core.error_mapping import explain
from soda_state.core.registry import handles
from soda_state.db import messages
from soda_state.db.runs import current_run, select_iterations
from soda_state.errors import Rejected, SodaError
from soda_state.git.checkout import shown
from soda_state.handlers import inputs
from soda_state.handlers.git.code import code_state
from soda_state.handlers.memory import read_memory
from soda_state.handlers.outputs import select_outputs
from soda_state.handlers.tasks import history, leases
from soda_state.handlers.tasks.queries import missing_tasks_notice, work_state
from soda_state.landing import rows
from soda_state.project.slots import live_slots
from soda_state.render.snapshot import LinesByPart, lines_by_part, render, render_changes
from soda_state.system import files
from soda_state.trackers.select import read_view

S = TypeVar("S", CodeSection, WorkSection, RunSection, InputsSection, MemorySection)

LAST_COMMENTS, LAST_ITERATIONS, LAST_OUTPUTS = 20, 5, 20
FIRST_MESSAGES = 50
_SEEN_KEPT_SECONDS = 7 * 86400


@handles(ReadSnapshot)
def read_snapshot(query: ReadSnapshot, ctx: QueryContext) -> Snapshot:
    is_markdown = query.changes or query.max_bytes is not None

    def section(name: str, read: Callable[[], S], empty: S) -> S:
        try:
            return read()
        except Exception as error:
            # A program would take an empty list for the truth. A project may have no git at all.
            if not is_markdown and name != "code":
                raise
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
        attempt=_attempt(ctx),
        slots=live_slots(ctx.project),
    )
    before, max_bytes = _record_seen(query, snapshot, ctx), query.max_bytes or DEFAULT_MAX_BYTES
    work = _shortened(snapshot.work)
    if query.changes and before is not None:
        snapshot.markdown = render_changes(snapshot, before, max_bytes)
    elif is_markdown or work.left_out:
        snapshot.markdown = render(snapshot, max_bytes)  # It counts the tasks that are left out.
    return replace(snapshot, work=work)


def _shortened(work: WorkSection) -> WorkSection:
    """With the most urgent tasks of each list, and those that were closed last."""
    most = MAX_LISTED_TASKS
    lists = {"open": work.open, "ready": work.ready, "blocked": work.blocked, "closed": work.closed}
    last_closed = {task.id for task in nlargest(most, work.closed, lambda t: t.closed_at or "")}
    return replace(
        work,
        open=work.open[:most],
        ready=work.ready[:most],
        blocked=work.blocked[:most],
        closed=[task for task in work.closed if task.id in last_closed],
        left_out={name: len(tasks) - most for name, tasks in lists.items() if len(tasks) > most},
    )


def _work(ctx: QueryContext, root: str | None) -> WorkSection:
    work = WorkSection(*astuple(work_state(ctx, root, LAST_COMMENTS)))
    work.notice = missing_tasks_notice(ctx)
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


def _attempt(ctx: QueryContext) -> AttemptSection | None:
    """The attempt that the actor has under way."""
    own = rows.under_way(ctx.db, ctx.actor, "base IS NOT NULL")
    if own is None:
        return None
    from soda_state.landing.worktree import path_of

    task = None
    with suppress(SodaError, OSError):  # The work section reports that.
        task = read_view(ctx).task(own.task_id)
    earlier = [other for other in rows.tries_at(ctx.db, own.task_id) if other.id < own.id]
    *previous, current = history.describe(ctx, [*earlier, own])
    return AttemptSection(
        current=current,
        task=task and leases.shown_on(task, leases.on_task(ctx, task.id)),
        path=shown(str(path_of(ctx, own))),
        previous=previous,
    )


def _record_seen(query: ReadSnapshot, snapshot: Snapshot, ctx: QueryContext) -> LinesByPart | None:
    """Note that the actor has seen this snapshot, and give what it saw before.

    The record is only a cache: without it, the actor is shown everything.
    """
    if ctx.actor is None:
        if query.changes:
            raise Rejected("invalid", "Changes are since an actor's last snapshot. Give an actor.")
        return None
    name = hashlib.sha256(msgspec.json.encode([ctx.actor, query.root])).hexdigest()[:32]
    path, before, lines = ctx.project.runtime / "seen" / name, None, lines_by_part(snapshot)
    with suppress(OSError, ValueError):
        before = msgspec.json.decode(path.read_bytes(), type=LinesByPart)
    with suppress(OSError):  # A sandbox may forbid it.
        if before is None:
            path.parent.mkdir(exist_ok=True)
            _forget_old(path.parent)
        if lines != before:
            files.replace_unsynced(path, msgspec.json.encode(lines))
    return before


def _forget_old(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _SEEN_KEPT_SECONDS:
                path.unlink()
