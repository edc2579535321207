"""A whole graph of tasks at once."""

from collections import Counter
from typing import Annotated

from msgspec import Meta

from soda_state.commands.base import Command, Name, Result, about
from soda_state.commands.tasks import CreateTask
from soda_state.errors import Rejected

MAX_PLANNED_TASKS = 1000


class PlannedTask(CreateTask, kw_only=True):
    """A task of a plan. Its `parent` and `blocked_by` take keys of that plan, or ids."""

    key: Annotated[Name, about("Its name within the plan.")]


class PlannedIds(Result):
    """The new tasks' ids, by key."""

    ids: dict[str, str]

    def as_text(self) -> str:
        width = max(map(len, self.ids))
        return "\n".join(f"{key:{width}}  {task_id}" for key, task_id in self.ids.items())


class PlanTasks(Command[PlannedIds]):
    """Create several tasks with their parents and blockers: all of them, or none."""

    kind = "task.plan"
    origin = ("tracker",)

    tasks: Annotated[
        list[PlannedTask],
        Meta(min_length=1, max_length=MAX_PLANNED_TASKS),
        about("Each as for task.create, with a `key`. `parent` and `blocked_by` take keys or ids."),
    ]

    def __post_init__(self) -> None:
        tasks = self.tasks if isinstance(self.tasks, list) else []
        for key, count in Counter(t.key for t in tasks if isinstance(t, PlannedTask)).items():
            if count > 1:
                raise Rejected("invalid", f"{count} tasks have the key {key!r}. Give each its own.")
