"""Queries over tasks. Each reads one `TaskView`, so it sees the tasks at one moment."""

import unicodedata
from collections.abc import Sequence

from msgspec.structs import asdict

from soda_state.commands.tasks import (
    Comment,
    ListTasks,
    ReadWorkState,
    ShowTask,
    ShowTaskTree,
    Task,
    TaskDetails,
    TaskLink,
    TaskNode,
    Tasks,
    TaskTree,
    WorkState,
)
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.db.runs import current_run
from soda_state.errors import Rejected
from soda_state.handlers.messages import questions_about
from soda_state.handlers.outputs import select_outputs
from soda_state.handlers.tasks import history, leases
from soda_state.handlers.tasks.readiness import Readiness
from soda_state.handlers.tasks.trace_rollback import vanished_notice
from soda_state.landing import rows
from soda_state.trackers.base import TaskView
from soda_state.trackers.graph import find_task, under, walk
from soda_state.trackers.select import read_view

_LAST_OUTPUTS = "WHERE task_id = ? ORDER BY output_id DESC LIMIT 50"
_EXACT_FILTERS = ("parent", "priority", "claimed_by", "assignee", "issue_type", "archived")


@handles(ReadWorkState)
def read_work_state(query: ReadWorkState, ctx: QueryContext) -> WorkState:
    state = work_state(ctx, query.root, query.comment_limit)
    if not state.ready and (notice := vanished_notice(ctx)):
        ctx.warn(f"{notice}.")
    return state


def work_state(ctx: QueryContext, root: str | None, comment_limit: int | None = None) -> WorkState:
    """The tasks under `root`, else under the run's root task, else all."""
    view = read_view(ctx)
    root, readiness = root_or_default(ctx, view, root), Readiness(ctx, view)
    held = readiness.leases
    tasks = [leases.shown_on(t, held.get(t.id)) for t in under(view, root) if not t.archived]
    unclosed = [task for task in tasks if task.status != "closed"]
    discussed = [*filter(None, [root]), *(task.id for task in tasks)]
    comments = [comment for task_id in discussed for comment in view.comments(task_id)]
    comments.sort(key=lambda comment: comment.created_at)
    return WorkState(
        root,
        open=unclosed,
        ready=[task for task in unclosed if readiness.is_ready(task)],
        blocked=[task for task in unclosed if _is_blocked(task)],
        closed=[task for task in tasks if task.status == "closed"],
        comments=comments[0 if comment_limit is None else max(len(comments) - comment_limit, 0) :],
    )


@handles(ShowTask)
def show_task(query: ShowTask, ctx: QueryContext) -> TaskDetails:
    view, held = read_view(ctx), leases.by_task(ctx)
    task, *children = (
        leases.shown_on(find_task(view, task_id), held.get(task_id))
        for task_id in _with_children(view, query.task_id)
    )
    links = [TaskLink(*link) for link in view.links(task.id)]
    named = [task.parent, *(end for link in links for end in (link.source, link.target))]
    return TaskDetails(
        **asdict(task),
        children=children,
        links=links,
        comments=list(view.comments(task.id)),
        attempts=history.describe(
            ctx, rows.select(ctx.db, "task_id = ? AND base IS NOT NULL", task.id)
        ),
        outputs=select_outputs(ctx.db, _LAST_OUTPUTS, task.id)[::-1],
        claim_id=held[task.id].claim_id if task.id in held else None,
        questions=questions_about(ctx, task.id),
        titles={id: other.title for id in named if id and (other := view.task(id))},
    )


@handles(ListTasks)
def list_tasks(query: ListTasks, ctx: QueryContext) -> Tasks:
    view, held = read_view(ctx), leases.by_task(ctx)
    if query.parent is not None:
        find_task(view, query.parent)
    tasks = [leases.shown_on(task, held.get(task.id)) for task in under(view, query.root)]
    for name in _EXACT_FILTERS:
        if (wanted := getattr(query, name)) is not None:
            tasks = [task for task in tasks if getattr(task, name) == wanted]
    if query.status:
        tasks = [task for task in tasks if task.status in query.status]
    if query.tags:
        tasks = [task for task in tasks if set(query.tags) <= set(task.tags)]
    tasks = matching(view, tasks, query.text)
    return Tasks(tasks[query.offset :][: query.limit], len(tasks))


@handles(ShowTaskTree)
def show_task_tree(query: ShowTaskTree, ctx: QueryContext) -> TaskTree:
    view, held = read_view(ctx), leases.by_task(ctx)
    tasks = view.tasks()
    root = root_or_default(ctx, view, query.root)
    # Tasks with a parent come last, and count only if a cycle has kept them from being reached.
    tops = [root] if root else sorted(tasks, key=lambda id: tasks[id].parent in tasks)
    nodes: list[TaskNode] = []
    for depth, task_id in reversed(list(walk(view, tops))):
        holds_others = bool(nodes) and nodes[-1].depth > depth
        if holds_others or task_id == root or not tasks[task_id].archived:
            nodes.append(TaskNode(depth, leases.shown_on(tasks[task_id], held.get(task_id))))
    return TaskTree(nodes[::-1])


def root_or_default(ctx: QueryContext, view: TaskView, root: str | None) -> str | None:
    if root is not None:
        return find_task(view, root).id
    run = current_run(ctx.db)
    if run is None or run.root_task is None:
        return None
    if view.task(run.root_task) is None:
        raise Rejected(
            "not_found",
            f"The current run's root task, {run.root_task!r:.100}, is not in the tracker. Give "
            "root, or correct the run with `soda-state run update`.",
        )
    return run.root_task


def matching(view: TaskView, tasks: list[Task], text: str | None) -> list[Task]:
    """Those in which, or in whose comments, all the words occur."""
    words = _fold(text or "").split()
    return [task for task in tasks if not words or _mentions(task, view.comments(task.id), words)]


def _with_children(view: TaskView, task_id: str) -> list[str]:
    return [find_task(view, task_id).id, *view.children(task_id)]


def _is_blocked(task: Task) -> bool:
    return task.status == "blocked" or (bool(task.blocked_by) and task.status in leases.WORKABLE)


def _mentions(task: Task, comments: Sequence[Comment], words: list[str]) -> bool:
    parts = (task.id, task.title, task.description, *task.tags, *(c.text for c in comments))
    text = _fold("\n".join(parts))
    return all(word in text for word in words)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def missing_tasks_notice(ctx: QueryContext) -> str | None:
    """How to bring in tasks that the tracker does not show: those of Beads, or vanished ones."""
    if not (ctx.root / ".beads").is_dir() or read_view(ctx).tasks():
        return vanished_notice(ctx)
    how = "bd export | soda-state tracker import"
    if (ctx.root / ".beads/issues.jsonl").is_file():
        how = "soda-state tracker import .beads/issues.jsonl"
    return f"The tasks are in Beads. To bring them in, run `{how}` in the main checkout"
