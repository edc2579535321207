"""Traversing tasks. Other programs can create cycles, so every traversal must tolerate them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from soda_state.commands.tasks import Task
from soda_state.errors import Rejected
from soda_state.trackers.base import TaskView


class Links(Protocol):
    """The part of a `TaskView` that says which task waits for which."""

    def children(self, task_id: str) -> Sequence[str]: ...

    def waits_for(self, task_id: str) -> Sequence[str]: ...


def find_task(view: TaskView, task_id: str) -> Task:
    if task := view.task(task_id):
        return task
    raise Rejected(
        "not_found", f"There is no task {task_id!r:.100}. `soda-state task list` shows them."
    )


def walk(view: TaskView, tops: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each task with its depth, once, followed by those under it."""
    seen = set()
    for top in tops:
        stack = [(0, top)]
        while stack:
            depth, task_id = stack.pop()
            if task_id not in seen:
                seen.add(task_id)
                yield depth, task_id
                stack += [(depth + 1, child) for child in reversed(view.children(task_id))]


def descendants(view: TaskView, root: str) -> set[str]:
    return {task_id for depth, task_id in walk(view, [find_task(view, root).id]) if depth}


def unclosed_under(view: TaskView, root: str | None) -> Iterator[str]:
    """The ids of the unclosed tasks that `under` gives, in its order, read as they are needed."""
    below = None if root is None else descendants(view, root)
    return (task_id for task_id in view.unclosed() if below is None or task_id in below)


def under(view: TaskView, root: str | None) -> list[Task]:
    """The tasks below `root`, or all of them, most urgent first and then oldest first."""
    tasks: Iterable[Task] = view.tasks().values()
    if root is not None:
        below = descendants(view, root)
        tasks = (task for task in tasks if task.id in below)
    return sorted(tasks, key=lambda task: task.priority)


def unclosed_children(view: TaskView, task_id: str) -> list[str]:
    return [id for id in view.children(task_id) if find_task(view, id).status != "closed"]


def refuse_cycle(view: Links, waiter: str, awaited: str) -> None:
    """Reject making `waiter` wait for `awaited`, if neither could then ever be done.

    A parent waits for its children, so that a cycle may run through both kinds of link.
    """
    if way := route(awaited, waiter, lambda id: (*view.waits_for(id), *view.children(id))):
        raise Rejected(
            "invalid",
            f"That would make a cycle, in which each waits for the next as its blocker or child: "
            f"{name_some(way)}. Remove one of those links first.",
        )


def route(start: str, goal: str, step: Callable[[str], Iterable[str]]) -> list[str] | None:
    """The ids from `start` to `goal`, if repeated steps lead there."""
    came_from: dict[str, str | None] = {start: None}
    pending = [start]
    while pending and goal not in came_from:
        here = pending.pop()
        for there in step(here):
            if there not in came_from:
                came_from[there] = here
                pending.append(there)
    if goal not in came_from:
        return None
    way = [goal]
    while previous := came_from[way[-1]]:
        way.append(previous)
    return way[::-1]


def name_some(ids: list[str], most: int = 10) -> str:
    rest = f" and {len(ids) - most} more" if len(ids) > most else ""
    return ", ".join(ids[:most]) + rest
