"""Tasks that come from a forge: its issues, and what is said of a pull request."""

from typing import Annotated

from msgspec import Struct

from soda_state.commands.base import Command, Result, about


class ForgeTask(Struct):
    """`source` is the URL of an issue, or that of a pull request and then which of its parts."""

    source: str
    title: str
    description: str
    priority: int = 2


class AddedTasks(Result):
    ids: list[str]


class AddForgeTasks(Command[AddedTasks]):
    """Create a task for each source that has none, under the run's root task."""

    kind = "tracker.add_from_forge"
    origin = ("tracker",)
    local_only = internal = True

    tasks: Annotated[list[ForgeTask], about("What the caller read on the forge.")]
