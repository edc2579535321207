"""What the task commands give back."""

from typing import Literal

from soda_state.commands.attempt_results import Attempt
from soda_state.commands.base import Result
from soda_state.commands.messages import ListedMessage
from soda_state.commands.outputs import Output

TrackerName = Literal["trace", "sudocode"]

_FACTS = (
    "parent",
    "assignee",
    "issue_type",
    "estimated_minutes",
    "claim_expires_at",
    "created_by",
    "created_at",
    "updated_at",
    "closed_at",
)


class Comment(Result):
    task_id: str
    text: str
    author: str | None
    created_at: str

    def as_text(self) -> str:
        """The text is indented, so that it cannot pass for another comment."""
        heading = f"{self.created_at[:19].replace('T', ' ')}Z  {self.author or ''}".rstrip()
        return "\n".join(_headed(heading, [self.text]))


class Task(Result):
    """`blocked_by` names only the blockers that still hold the task up."""

    columns = ("id", "status", "priority", "title", "blocked_by", "claimed_by")

    id: str
    title: str
    description: str
    status: str
    priority: int
    parent: str | None
    blocked_by: list[str]
    created_at: str
    updated_at: str
    closed_at: str | None
    claimed_by: str | None = None
    claim_expires_at: str | None = None
    # Only the embedded tracker has these.
    assignee: str | None = None
    tags: list[str] = []
    issue_type: str | None = None
    estimated_minutes: int | None = None
    created_by: str | None = None
    archived: bool = False


class TaskLink(Result):
    """Reads as a sentence: `source` blocks `target`."""

    source: str
    type: str
    target: str

    def as_text(self) -> str:
        return f"{self.source} {self.type} {self.target}"


class TaskDetails(Task):
    """`outputs` and `questions` hold the last 50. `output.list` and `message.list` have all.

    `claim_id` is that of its claim, even if the lease has run out. `titles` has those of its
    parent and of the tasks that it is linked to, by their ids.
    """

    children: list[Task] = []
    links: list[TaskLink] = []
    comments: list[Comment] = []
    attempts: list[Attempt] = []
    outputs: list[Output] = []
    claim_id: str | None = None
    titles: dict[str, str] = {}
    questions: list[ListedMessage] = []

    def as_text(self) -> str:
        facts = {name: getattr(self, name) for name in _FACTS} | {"tags": ", ".join(self.tags)}
        talk = {one.id: one for asked in self.questions for one in (asked, *asked.replies)}
        sections = [
            [_one_line(self)],
            [f"{name:18} {value}" for name, value in facts.items() if value],
            [self.description.rstrip()],
            _headed("Children", [_one_line(child) for child in self.children]),
            _headed("Links", [self._titled(link) for link in self.links]),
            _headed("Attempts", [attempt.as_text() for attempt in self.attempts]),
            _headed("Outputs", [output.one_line() for output in self.outputs]),
            _headed("Questions", [message.as_text() for message in talk.values()]),
            _headed("Comments", [comment.as_text() for comment in self.comments]),
        ]
        return "\n\n".join(filter(None, map("\n".join, sections)))

    def _titled(self, link: TaskLink) -> str:
        title = self.titles.get(link.target if link.source == self.id else link.source)
        return " ".join(f"{link.as_text()} ({title})".split()) if title else link.as_text()


class Tasks(Result):
    """`total` counts every match, on this page or not."""

    tasks: list[Task]
    total: int


class TaskNode(Result):
    depth: int
    task: Task


class TaskTree(Result):
    """Each task is followed by those under it, so that no tree is too deep to send."""

    nodes: list[TaskNode]

    def as_text(self) -> str:
        lines = []
        continuing: set[int] = set()  # The depths at which a later sibling is still to come.
        for node in reversed(self.nodes):
            stems = "".join("│  " if d in continuing else "   " for d in range(1, node.depth))
            fork = "" if not node.depth else "├─ " if node.depth in continuing else "└─ "
            lines.append(stems + fork + _one_line(node.task))
            continuing = {depth for depth in continuing if depth < node.depth} | {node.depth}
        return "\n".join(reversed(lines)) or "none"


class WorkState(Result):
    """The unarchived tasks under `root`, most urgent first, and comments, oldest first.

    `open` holds every unclosed task, so also those in `ready` and `blocked`. `comments` has the
    root's too.
    """

    root: str | None
    open: list[Task]
    ready: list[Task]
    blocked: list[Task]
    closed: list[Task]
    comments: list[Comment]


class Claim(Result):
    """All three are null if no task is ready."""

    task: Task | None
    claim_id: str | None
    expires_at: str | None

    def as_text(self) -> str:
        if self.task is None:
            return "No task is ready."
        heading = f"{_one_line(self.task)}\nclaim {self.claim_id}, until {self.expires_at}"
        return f"{heading}\n\n{self.task.description}".rstrip()


class TrackerChoice(Result):
    """Until it is `stored`, this is what the first task command would choose."""

    name: TrackerName
    stored: bool
    trace_home: str | None


def _one_line(task: Task) -> str:
    notes = [task.status]
    if task.blocked_by and task.status != "closed":
        notes.append(f"waits for {' '.join(task.blocked_by)}")
    if task.archived:
        notes.append("archived")
    if task.claimed_by:
        notes.append(f"claimed by {task.claimed_by}")
    return f"{task.id}  P{task.priority}  {' '.join(task.title.split())}  [{', '.join(notes)}]"


def _headed(heading: str, items: list[str]) -> list[str]:
    lines = [f"  {line}".rstrip() for item in items for line in item.splitlines()]
    return [heading, *lines] if lines else []
