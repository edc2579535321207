"""All that a fresh agent needs, in one read."""

from typing import Annotated, Self

from msgspec import Meta
from msgspec.structs import replace

from soda_state.commands.attempt_results import Attempt
from soda_state.commands.base import Name, Query, Result, about
from soda_state.commands.git import CodeState, InWorktree
from soda_state.commands.inputs import Inputs
from soda_state.commands.memory import Memory
from soda_state.commands.messages import Message
from soda_state.commands.outputs import Output
from soda_state.commands.receipt import Problem
from soda_state.commands.runs import Iteration, Run
from soda_state.commands.status import Slot
from soda_state.commands.task_results import Task, WorkState

DEFAULT_MAX_BYTES = 16_000
MAX_LISTED_TASKS = 200


class AttemptSection(Result):
    """The actor's own attempt. `task` is null if the tracker cannot be read."""

    current: Attempt
    task: Task | None
    path: str
    previous: list[Attempt]


class CodeSection(CodeState):
    error: Problem | None = None


class WorkSection(WorkState):
    """`notice` says where the work is, if it is in a tracker that must first be imported.

    `left_out` counts the tasks that a list lacks, by its name. `task.state` gives them all.
    """

    error: Problem | None = None
    notice: str | None = None
    left_out: dict[str, int] = {}


class RunSection(Result):
    """The current run, if there is one, with its last iterations and outputs, oldest first."""

    current: Run | None
    iterations: list[Iteration]
    outputs: list[Output]
    error: Problem | None = None


class InputsSection(Inputs):
    error: Problem | None = None


class MemorySection(Memory):
    error: Problem | None = None


class MessagesSection(Result):
    """The actor's unread messages and everybody's open questions: the oldest 50 of each."""

    unread: list[Message]
    questions: list[Message]


class Snapshot(Result, omit_defaults=True):
    """A section that could not be read is empty, and has an `error`.

    Unless that section is `code`, a query with neither `max_bytes` nor `changes` fails instead.

    `markdown` is there with `max_bytes` or `changes`, or if tasks were left out. `messages` is
    there only if there are any, `attempt` while the actor has begun a task, and `slots` while a
    fleet runs.
    """

    code: CodeSection
    work: WorkSection
    run: RunSection
    inputs: InputsSection
    memory: MemorySection
    markdown: str | None = None
    messages: MessagesSection | None = None
    attempt: AttemptSection | None = None
    slots: list[Slot] = []

    def as_text(self) -> str:
        from soda_state.render.snapshot import render

        return self.markdown or render(self, DEFAULT_MAX_BYTES)


class ReadSnapshot(Query[Snapshot]):
    """Read the code, the tasks, the run, pending input and the memory at once. Start here."""

    kind = "project.snapshot"
    origin = ("folder", "tracker")

    root: Annotated[
        Name | None, about("Only tasks under this one; by default the run's root task, else all.")
    ] = None
    base: Annotated[
        Name | None, about("Compare with this commit; by default the current run's base.")
    ] = None
    worktree: InWorktree = None
    max_bytes: Annotated[
        Annotated[int, Meta(ge=1500)] | None,
        about(f"The size that the Markdown form keeps within; by default {DEFAULT_MAX_BYTES}."),
    ] = None
    changes: Annotated[
        bool, about("In the Markdown form, only what changed since the actor's last snapshot.")
    ] = False

    def as_markdown(self) -> Self:
        """The same query, with a size for the Markdown form."""
        return replace(self, max_bytes=self.max_bytes or DEFAULT_MAX_BYTES)
