"""What people tell the agents."""

from typing import Annotated, Literal

from soda_state.commands.base import (
    Command,
    Name,
    PageSize,
    PageStart,
    Query,
    Result,
    RowId,
    RunId,
    Seconds,
    Text,
    WaitingQuery,
    about,
)
from soda_state.errors import Rejected


class Input(Result):
    columns = ("id", "type", "content", "actor", "created_at", "consumed_by")

    id: int
    run_id: str | None
    type: str
    content: str
    actor: str | None
    created_at: str
    consumed_at: str | None
    consumed_by: str | None


class Inputs(Result):
    inputs: list[Input]


class AddInput(Command[Input]):
    """Add a person's comment or request. It never changes the run's status by itself.

    After a `pause` or an `abort`, no task begins and a fleet stops, until a `resume`.
    With no current run, a comment is held for the next one and other input is rejected.
    """

    kind = "input.add"
    positional = ("content",)

    content: Annotated[Text, about("What the person said. A comment needs it.")] = ""
    type: Annotated[Literal["comment", "pause", "resume", "abort"], about("What they want.")] = (
        "comment"
    )
    run_id: RunId = None

    def __post_init__(self) -> None:
        if self.type == "comment" and isinstance(self.content, str) and not self.content.strip():
            raise Rejected("invalid", "A comment needs the field 'content'.")


class PendingInputs(Query[Inputs]):
    """Read the input that nobody has processed, oldest first. Act on it, then consume it."""

    kind = "input.pending"

    run_id: RunId = None


class WaitForInput(WaitingQuery[Inputs]):
    """Wait until input is pending, and read it. The list is empty if none came in time."""

    kind = "input.wait"

    run_id: RunId = None
    wait_seconds: Annotated[Seconds, about("How long to wait.")] = 60

    def is_satisfied(self, result: Inputs) -> bool:
        return bool(result.inputs)


class ConsumeInputs(Command[Inputs]):
    """Mark input as processed. Consuming it again changes nothing."""

    kind = "input.consume"
    positional = ("input_ids",)

    input_ids: Annotated[list[RowId], about("The input that was acted on.")]


class TakeInputs(Command[Inputs]):
    """Read pending input and mark it processed at once, so that each goes to one taker at most."""

    kind = "input.take"

    run_id: RunId = None
    limit: PageSize = None


class ListInputs(Query[Inputs]):
    """List input, processed or not, oldest first."""

    kind = "input.list"

    run_id: Annotated[Name | None, about("Only that of this run.")] = None
    limit: PageSize = None
    offset: PageStart = 0
    unread: Annotated[bool, about("Only comments that nobody read before their run ended.")] = False


class ForwardInput(Command[Input]):
    """Pass a comment that nobody read on to the current run, or else hold it for the next."""

    kind = "input.forward"
    positional = ("input_id",)

    input_id: Annotated[RowId, about("The comment.")]
