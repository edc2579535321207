"""Tasks by stage, and their dependencies. Only one page of them is ever built and sent."""

from collections import defaultdict
from typing import get_args

from soda_state.commands.supervision import (
    ShowTaskBoard,
    ShowTaskGraph,
    Stage,
    TaskBoard,
    TaskCard,
    TaskColumn,
    TaskGraph,
)
from soda_state.commands.tasks import Task
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.handlers.tasks import leases
from soda_state.handlers.tasks.queries import matching, root_or_default
from soda_state.handlers.tasks.readiness import NO_CLAIM, Readiness
from soda_state.trackers.graph import name_some, unclosed_children, under, walk
from soda_state.trackers.select import read_view


@handles(ShowTaskBoard)
def show_task_board(query: ShowTaskBoard, ctx: QueryContext) -> TaskBoard:
    stages = _Stages(ctx)
    root = None if query.everything else root_or_default(ctx, stages.view, query.root)
    columns: dict[Stage, list[Task]] = {stage: [] for stage in get_args(Stage)}
    for task in matching(stages.view, stages.tasks_under(root), query.text):
        columns[stages.of(task)[0]].append(task)
    columns["closed"].sort(key=lambda task: task.closed_at or "", reverse=True)
    page = slice(query.offset, query.offset + query.limit)
    return TaskBoard(
        root,
        [
            TaskColumn(stage, len(tasks), [stages.card(task) for task in tasks[page]])
            for stage, tasks in columns.items()
        ],
    )


@handles(ShowTaskGraph)
def show_task_graph(query: ShowTaskGraph, ctx: QueryContext) -> TaskGraph:
    stages = _Stages(ctx)
    root = root_or_default(ctx, stages.view, query.root)
    tasks = {task.id: task for task in stages.tasks_under(root)}
    neighbours = defaultdict(list)
    links = [(id, awaited) for id in tasks for awaited in stages.view.waits_for(id)]
    held_up = (id for id in tasks if tasks[id].status == "blocked" or stages.view.waits_for(id))
    links += [
        (id, child) for _, id in walk(stages.view, held_up) for child in stages.view.children(id)
    ]
    for one, other in links:
        if one in tasks and other in tasks:
            neighbours[one].append(other)
            neighbours[other].append(one)
    ordered: dict[str, Task] = {}
    for start in sorted(neighbours, key=lambda id: tasks[id].status == "closed"):
        reached = [start]
        for task_id in reached:  # Breadth first: the list grows as it is read.
            if task_id not in ordered:
                ordered[task_id] = tasks[task_id]
                reached += neighbours[task_id]
    page = list(ordered.values())[query.offset :][: query.limit]
    page.sort(key=lambda task: task.created_at)  # This keeps the picture still as tasks close.
    return TaskGraph([stages.card(task) for task in page], len(ordered))


class _Stages:
    def __init__(self, ctx: QueryContext) -> None:
        self.view = read_view(ctx)
        self._readiness = Readiness(ctx, self.view)
        self._leases, self._withheld = self._readiness.leases, self._readiness.withheld

    def tasks_under(self, root: str | None) -> list[Task]:
        tasks = (task for task in under(self.view, root) if not task.archived)
        return [leases.shown_on(task, self._leases.get(task.id)) for task in tasks]

    def card(self, task: Task) -> TaskCard:
        stage, note = self.of(task)
        waits_for = list(self.view.waits_for(task.id))
        return TaskCard(
            task.id, task.title, task.priority, stage, task.claimed_by, waits_for, note, task.parent
        )

    def of(self, task: Task) -> tuple[Stage, str | None]:
        """The task's stage, and why it is there if that is not plain."""
        lease, withheld = self._leases.get(task.id), self._withheld.get(task.id)
        if task.status == "closed":
            return "closed", None
        if withheld == "awaits review" or task.status == "needs_review":
            return "review", None
        if task.claimed_by or withheld:
            return "in_progress", withheld
        obstacle = self._readiness.obstacle(task)
        if obstacle is None and (actor := self._readiness.kept_for(task)):
            return "ready", f"kept for {actor}"
        if obstacle is None:
            return "ready", lease and f"the lease of {lease.actor} expired"
        if obstacle == NO_CLAIM:
            return "in_progress", "nobody holds it"
        if task.status == "blocked":
            return "blocked", "marked as blocked"
        if unclosed_children(self.view, task.id):
            return "blocked", "waits for its subtasks"
        if task.blocked_by:
            return "blocked", f"waits for {name_some(task.blocked_by, 3)}"
        return "blocked", obstacle
