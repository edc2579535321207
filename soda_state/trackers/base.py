"""What the task handlers need of a tracker.

The handlers enforce the rules (ids exist, no cycles, children close first, claims) against a
`TaskView` before they write. A tracker only stores.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeVar

import msgspec

from soda_state.commands.tasks import Comment, Task
from soda_state.commands.tasks import LinkType as LinkType
from soda_state.core.context import CommandContext, QueryContext

if TYPE_CHECKING:
    from soda_state.git.runner import WriterRunner
    from soda_state.git.status import Change

T = TypeVar("T")

Move = Literal["carry", "follow", "combine"]
"""What a move of the main checkout does to the tasks: a switch, one that follows, or a merge."""


class Link(NamedTuple):
    """Reads as a sentence: `source` blocks `target`, `source` implements `target`."""

    source: str
    type: LinkType
    target: str


class NewTask(msgspec.Struct):
    title: str
    description: str = ""
    parent: str | None = None
    priority: int = 2
    blocked_by: Sequence[str] = ()
    # A tracker that cannot store one of these rejects it as `unsupported`, before it writes.
    assignee: str | None = None
    tags: Sequence[str] = ()
    issue_type: str | None = None
    estimated_minutes: int | None = None


class Changes(msgspec.Struct):
    """None leaves a field as it is. An empty string clears `parent` or `assignee`."""

    title: str | None = None
    description: str | None = None
    status: str | None = None
    priority: int | None = None
    parent: str | None = None
    assignee: str | None = None
    tags: Sequence[str] | None = None
    issue_type: str | None = None
    estimated_minutes: int | None = None
    archived: bool | None = None


class TaskView(Protocol):
    """Every task at one moment. Results may be cached and shared, so callers never alter them."""

    def task(self, task_id: str) -> Task | None:
        """One task, without the cost of building them all."""

    def tasks(self) -> Mapping[str, Task]:
        """All of them by id, oldest first, archived ones too. Claim fields are left empty."""

    def unclosed(self) -> Iterable[str]:
        """The ids of unclosed tasks, archived ones too: most urgent first, then oldest first."""

    def children(self, task_id: str) -> Sequence[str]: ...

    def waits_for(self, task_id: str) -> Sequence[str]:
        """Every task that it is linked to wait for, closed ones too."""

    def comments(self, task_id: str) -> Sequence[Comment]:
        """Oldest first."""

    def links(self, task_id: str) -> Sequence[Link]:
        """Its incoming and outgoing links, other than to its parent or children."""


class Tracker(Protocol):
    """One command's writes, as `ctx.actor`. Each call takes effect once, even across a crash.

    A handler that is rerun after a crash makes the same calls in the same order.
    """

    def view(self) -> TaskView:
        """The tasks as they stand, with this command's writes so far."""

    def check_new(self, task: NewTask) -> None:
        """Reject what `create` could not store, without writing."""

    def create(self, task: NewTask) -> str:
        """Returns the new task's id."""

    def update(self, task_id: str, changes: Changes) -> None:
        """Setting `status` to closed, or from it, also sets or clears `closed_at`."""

    def comment(self, task_id: str, text: str) -> Comment: ...

    def link(self, link: Link) -> None:
        """Adding one that is there changes nothing."""

    def unlink(self, link: Link) -> None: ...


class Stepwise(ABC):
    """A tracker whose writes take effect one by one, and not together with the receipt."""

    @abstractmethod
    def decide(self, shape: type[T], decision: Callable[[TaskView], T]) -> T:
        """The result of `decision` on the tasks, reused from an earlier attempt if there is one."""

    @abstractmethod
    def create_all(self, tasks: Mapping[str, NewTask]) -> dict[str, str]:
        """Create all or none, and give their ids by key. Parents and blockers may be keys."""

    @abstractmethod
    def finish(self) -> None:
        """The command's writes are complete, so readers may see them."""


class Backend(Protocol):
    """What each tracker implements. `select.backend` gives the one that a project uses."""

    def open(self, ctx: CommandContext) -> Tracker:
        """For one command's writes."""

    def read_view(self, ctx: QueryContext) -> TaskView: ...

    def require_writable(self, ctx: CommandContext) -> None:
        """Raise if this process is bound to fail at changing a task."""

    def __contains__(self, path: object) -> bool:
        """Whether it keeps a file of its own at this path of a checkout."""

    def before_commit(self, ctx: CommandContext) -> None:
        """Make its files in the main checkout whole and current, since they are to be committed."""

    def before_move(self, main: "WriterRunner", new: str, move: Move) -> Container[str]:
        """Get ready for the main checkout to move to `new`. Gives files for git to leave alone."""

    def after_move(self, main: "WriterRunner", left: "list[Change]") -> list[str]:
        """Deal with the files that git has left alone. Gives the ids of the tasks that changed."""

    def merge_landed(self, ctx: CommandContext, base: str, head: str) -> None:
        """Take in what a landing's branch changed in its files, between these commits."""
