"""Creating a plan's tasks. All is checked first, since Trace cannot take a task back."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from soda_state.commands.parsing import suggest
from soda_state.commands.plans import PlannedIds, PlannedTask, PlanTasks
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Rejected
from soda_state.handlers.tasks.commands import as_new_task
from soda_state.handlers.tasks.session import open_session
from soda_state.trackers.base import Link, NewTask, Stepwise, TaskView, Tracker
from soda_state.trackers.graph import refuse_cycle

Plan = dict[str, PlannedTask]


@handles(PlanTasks, Effect.TRACKER)
def plan_tasks(command: PlanTasks, ctx: CommandContext) -> PlannedIds:
    plan = {task.key: task for task in command.tasks}
    with open_session(ctx) as session:
        tracker = session.tracker
        session.check(lambda view: _check(plan, view, tracker))
        tasks = {task.key: as_new_task(task) for task in _parents_first(plan)}
        if isinstance(tracker, Stepwise):
            ids = tracker.create_all(tasks)
        else:
            ids = _create(tasks, tracker)
    return PlannedIds({key: ids[key] for key in plan})


class _PlannedGraph:
    """The tracker's links with the plan's added, where a key stands for its task."""

    def __init__(self, plan: Plan, view: TaskView) -> None:
        self._plan, self._view = plan, view
        self._children: dict[str | None, list[str]] = defaultdict(list)
        for task in plan.values():
            self._children[task.parent].append(task.key)

    def children(self, task_id: str) -> Sequence[str]:
        return [*self._view.children(task_id), *self._children.get(task_id, ())]

    def waits_for(self, task_id: str) -> Sequence[str]:
        planned = self._plan.get(task_id)
        return planned.blocked_by if planned else self._view.waits_for(task_id)


def _check(plan: Plan, view: TaskView, tracker: Tracker) -> None:
    graph = _PlannedGraph(plan, view)
    for key, task in plan.items():
        try:
            if view.task(key):
                raise Rejected("invalid", "Its key is the id of a task. Choose another.")
            tracker.check_new(as_new_task(task))
            for other in filter(None, (task.parent, *task.blocked_by)):
                if other not in plan and not view.task(other):
                    problem = f"{other!r} is neither a key of the plan nor a task."
                    raise Rejected("not_found", problem + suggest(other, plan))
            if task.parent:
                refuse_cycle(graph, task.parent, key)
            for blocker in task.blocked_by:
                refuse_cycle(graph, key, blocker)
        except Rejected as error:
            raise Rejected(error.code, f"Nothing was created. Task {key!r}: {error}") from None


def _create(tasks: dict[str, NewTask], tracker: Tracker) -> dict[str, str]:
    """A blocker that comes later in the plan is linked afterwards."""
    ids: dict[str, str] = {}
    later: list[tuple[str, str]] = []
    for key, task in tasks.items():
        pending = [other for other in task.blocked_by if other in tasks and other not in ids]
        later += [(key, other) for other in pending]
        task.parent = task.parent and ids.get(task.parent, task.parent)
        task.blocked_by = [ids.get(x, x) for x in task.blocked_by if x not in pending]
        ids[key] = tracker.create(task)
    for waiter, blocker in later:
        tracker.link(Link(ids[waiter], "depends_on", ids[blocker]))
    return ids


def _parents_first(plan: Plan) -> Iterator[PlannedTask]:
    """Otherwise in the plan's order, which decides among ready tasks of equal priority."""
    left = dict(plan)
    for key in plan:
        line = []
        while task := left.pop(key, None):
            line.append(task)
            key = task.parent or ""
        yield from reversed(line)
