"""Commands themselves: those that wait in the queue, and the receipts of those that ended."""

from typing import Annotated, Any

from soda_state.commands.base import (
    Command,
    Limit,
    Name,
    Offset,
    Query,
    Result,
    Seconds,
    WaitingQuery,
    about,
)
from soda_state.commands.receipt import Problem

CommandId = Annotated[Name, about("The command's id.")]
Most = Annotated[Limit, about("At most this many.")]


class _Asked(Result, kw_only=True):
    asked: str = ""


class Entry(_Asked):
    """`asked` is the arguments of a command that was applied, in one short line."""

    columns = ("seq", "finished_at", "id", "kind", "actor", "status", "asked", "error")

    seq: int
    id: str
    kind: str
    actor: str | None
    status: str
    accepted_at: str
    finished_at: str
    wait_ms: float
    duration_ms: float
    error: Problem | None
    retried_as: str | None


class FullEntry(Entry):
    """`args` is whole for a command that was rejected or failed. Otherwise long text is cut."""

    result: Any
    args: Any


class Entries(Result):
    entries: list[Entry]


class QueuedCommand(Result):
    id: str
    kind: str
    actor: str | None
    accepted_at: str


class Backlog(Result):
    depth: int
    commands: list[QueuedCommand]


class Retried(Result):
    command_id: str


class ListJournal(Query[Entries]):
    """List the latest receipts, oldest first."""

    kind = "journal.list"

    limit: Most = 50
    before: Annotated[Offset | None, about("Only those before this sequence number.")] = None
    of_kind: Annotated[Name | None, about("Only this kind of command.")] = None
    by_actor: Annotated[Name | None, about("Only this actor's.")] = None


class FollowJournal(WaitingQuery[Entries]):
    """Wait for receipts after a sequence number, and list them, oldest first."""

    kind = "journal.follow"
    runs_writer = False

    after: Annotated[Offset, about("The last sequence number seen.")] = 0
    limit: Most = 1000
    wait_seconds: Annotated[Seconds, about("How long to wait.")] = 30

    def is_satisfied(self, result: Entries) -> bool:
        return bool(result.entries)


class ShowReceipt(Query[FullEntry]):
    """Read how a command ended."""

    kind = "journal.show"
    positional = ("command_id",)

    command_id: CommandId


class ListQueue(Query[Backlog]):
    """List the commands that wait, next first."""

    kind = "queue.list"

    limit: Most = 50


class WaitForQueue(WaitingQuery[Backlog]):
    """Wait until the queue is empty. With no worker running, this applies what is queued."""

    kind = "queue.wait"

    wait_seconds: Annotated[Seconds, about("How long to wait.")] = 60
    command_id: Annotated[Name | None, about("Wait only until this command has ended.")] = None

    def is_satisfied(self, result: Backlog) -> bool:
        return result.depth == 0

    def empties_queue(self) -> bool:
        return self.command_id is None


class ListFailed(Query[Entries]):
    """List the latest commands that were rejected or failed, and not retried or dismissed."""

    kind = "queue.failed"

    limit: Most = 50
    before: Annotated[Offset | None, about("Only those before this sequence number.")] = None
    routine: Annotated[
        bool | None,
        about("Only, or none of, those whose caller lost a race or has since succeeded."),
    ] = None


class DismissFailures(Command[Entries]):
    """Take rejected or failed commands off the list of failures. Their receipts stay."""

    kind = "queue.dismiss"
    positional = ("command_ids",)

    command_ids: Annotated[list[Name], about("The commands' ids.")]


class RetryCommand(Command[Retried]):
    """Send a rejected or failed command again, under a new id. Each can be retried once."""

    kind = "queue.retry"
    positional = ("command_id",)

    command_id: CommandId


class DropCommand(Command[Entry]):
    """Cancel a command that still waits. It gets a receipt, and `queue retry` can send it again."""

    kind = "queue.drop"
    positional = ("command_id",)
    destructive = True
    local_only = True

    command_id: CommandId
