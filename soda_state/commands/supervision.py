"""What a supervisor reads: tasks by stage, their dependencies, agents, diffs, logs, transcripts."""

from typing import Annotated, Literal

from msgspec import Meta

from soda_state.commands.base import Limit, Name, PageStart, Query, Result, about
from soda_state.commands.git import ChangedFile, FilePath
from soda_state.commands.outputs import OutputId
from soda_state.commands.status import Slot
from soda_state.commands.tasks import Root

Stage = Literal["ready", "in_progress", "review", "blocked", "closed"]


class TaskCard(Result):
    """A task in short. `waits_for` has closed tasks too, and `note` explains the stage."""

    id: str
    title: str
    priority: int
    stage: Stage
    claimed_by: str | None
    waits_for: list[str]
    note: str | None
    parent: str | None = None

    def as_text(self) -> str:
        notes = ", ".join(filter(None, [self.stage, self.claimed_by, self.note]))
        return f"{self.id}  P{self.priority}  {' '.join(self.title.split())}  [{notes}]"


class TaskColumn(Result):
    """`total` counts every task at this stage, on this page or not."""

    stage: Stage
    total: int
    tasks: list[TaskCard]


class TaskBoard(Result):
    """Closed tasks come newest first, and the others most urgent first."""

    root: str | None
    stages: list[TaskColumn]

    def as_text(self) -> str:
        lines = []
        for column in self.stages:
            lines.append(f"{column.stage}: {column.total}")
            lines += [f"  {task.as_text()}" for task in column.tasks]
        return "\n".join(lines)


class TaskGraph(Result):
    """Linked tasks share a page, oldest first. `total` counts those on every page."""

    tasks: list[TaskCard]
    total: int


class HeldTask(Result):
    task_id: str
    since: str | None
    expires_at: str
    is_expired: bool
    title: str | None = None

    def as_text(self) -> str:
        return f"{self.task_id} (expired)" if self.is_expired else self.task_id


class Agent(Result):
    """`last_heard_at` is null if it sent none of the last 10,000 commands, and is not landing.

    `slot` is there while it is part of a running fleet.
    """

    actor: str
    last_heard_at: str | None
    last_kind: str | None
    holds: list[HeldTask]
    slot: Slot | None = None


class Agents(Result):
    """Those that hold a task come first."""

    agents: list[Agent]


class FilePatch(ChangedFile):
    """`is_cut` says that `patch` has only the start of this file's changes."""

    patch: str = ""
    is_cut: bool = False

    def as_text(self) -> str:
        notice = "\n[The rest of this file's changes is left out.]\n" if self.is_cut else ""
        return self.patch + notice


class CommitPatch(Result):
    """The files share `max_bytes`, and only the largest are cut, which `is_cut` tells.

    With `by_file` the changes are in `files`, and otherwise in `patch`.
    """

    commit: str
    author: str
    message: str
    patch: str
    is_cut: bool
    files: list[FilePatch] = []

    def as_text(self) -> str:
        patch = self.patch or "".join(file.as_text() for file in self.files)
        notice = "\nThe diff goes on. Raise --max-bytes, or give --path." if self.is_cut else ""
        return f"{self.commit} by {self.author}\n\n{self.message}\n\n{patch}{notice}"


class CheckOutput(Result):
    """`is_cut` says that `text` has only the start and the end, with a notice between them."""

    text: str
    size_bytes: int
    is_cut: bool

    def as_text(self) -> str:
        return self.text + ("\nThe middle is left out. Raise --max-bytes." if self.is_cut else "")


class TranscriptEntry(Result):
    """What the agent `said`, a tool's `call` and its `result`, an `error`, or other `text`."""

    kind: Literal["said", "call", "result", "error", "text"]
    text: str

    def as_text(self) -> str:
        """Later lines are indented, so that none can pass for another entry."""
        return f"{self.kind:7}" + "\n       ".join(self.text.splitlines())


class Transcript(Result):
    """`total` counts the entries on every page.

    Unless `is_whole`, the output names a file that is gone or is no fleet's, and only the content
    that was stored with it is given.
    """

    entries: list[TranscriptEntry]
    total: int
    is_whole: bool

    def as_text(self) -> str:
        lines = [entry.as_text() for entry in self.entries]
        if len(lines) < self.total:
            lines.append(f"{len(lines)} of {self.total}. --offset and --limit give the others.")
        if not self.is_whole:
            lines.append("Its file is gone or is no fleet's, so this is only what soda.db has.")
        return "\n".join(lines) or "none"


_MaxBytes = Annotated[Annotated[int, Meta(ge=1, le=1 << 28)], about("At most this many bytes.")]


class ShowTaskBoard(Query[TaskBoard]):
    """Count the tasks at each stage, from ready to closed, and list the first of each."""

    kind = "task.board"
    positional = ("text",)
    origin = ("tracker",)

    text: Annotated[str | None, about("Words that must all occur in the task or its comments.")] = (
        None
    )
    root: Root = None
    everything: Annotated[bool, about("Also the tasks outside the run's root task.")] = False
    limit: Annotated[Limit, about("At most this many at each stage.")] = 10
    offset: PageStart = 0


class ShowTaskGraph(Query[TaskGraph]):
    """List the tasks that wait or are waited for, and the subtasks that wait with a parent."""

    kind = "task.graph"
    positional = ("root",)
    origin = ("tracker",)

    root: Root = None
    limit: Annotated[Limit, about("At most this many.")] = 50
    offset: PageStart = 0


class ListAgents(Query[Agents]):
    """List the agents: which tasks each holds, since when, and when it last sent a command.

    An actor that only steers, as with input, messages and approvals, is no agent.
    """

    kind = "project.agents"


class ShowCommit(Query[CommitPatch]):
    """Show a commit's message, and its diff from its first parent."""

    kind = "git.show"
    positional = ("commit",)

    commit: Annotated[Name, about("A branch, a tag or a commit's id.")]
    base: Annotated[Name | None, about("Instead, all that it adds or added to this branch.")] = None
    max_bytes: _MaxBytes = 200_000
    by_file: Annotated[bool, about("Give each file's changes by themselves.")] = False
    path: Annotated[FilePath | None, about("Only this file, as `files` names it.")] = None


class ReadCheckOutput(Query[CheckOutput]):
    """Read what a check or a hook printed, or has printed so far."""

    kind = "task.check_output"
    positional = ("output_path",)

    output_path: Annotated[Name, about("Its output_path, or only its last part.")]
    max_bytes: _MaxBytes = 200_000


class ReadTranscript(Query[Transcript]):
    """Read a session of a fleet's agent: what it said, what it ran, and what came of that.

    An attempt's `output_ids` name its sessions. Any other output gives its content.
    """

    kind = "output.transcript"
    positional = ("output_id",)

    output_id: OutputId
    limit: Annotated[Limit, about("At most this many entries.")] = 100
    offset: PageStart = 0
    max_bytes: Annotated[
        Annotated[int, Meta(ge=1, le=1 << 28)], about("A longer entry gives its start and its end.")
    ] = 5000
