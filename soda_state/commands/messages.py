"""Messages between actors, and questions for a person."""

import re
from typing import Annotated

from soda_state.commands.base import (
    Command,
    Limit,
    Name,
    PageStart,
    Query,
    Result,
    RowId,
    Seconds,
    WaitingQuery,
    Words,
    about,
)
from soda_state.commands.parsing import check_label
from soda_state.errors import Rejected

ALL, HUMAN = "all", "human"
FLEET_ACTOR = re.compile(r"fleet-[0-9]+(@[a-z0-9-]+)?")

_Most = Annotated[Limit, about("At most this many.")]


class Message(Result):
    """`is_open` marks a question or a reply that is for a person, who has not answered it."""

    id: int
    sender: str | None
    to: str
    text: str
    task_id: str | None
    reply_to: int | None
    sent_at: str
    is_open: bool

    def heading(self) -> str:
        facts = (
            f"from {self.sender or HUMAN} to {self.to}",
            self.task_id and f"about {self.task_id}",
            self.reply_to and f"in reply to {self.reply_to}",
        )
        noun = "question" if self.is_open else "message"
        return f"{noun} {self.id} ({', '.join(fact for fact in facts if fact)})"

    def as_text(self) -> str:
        """The text is quoted, so that it cannot pass for another message."""
        return "\n".join([self.heading(), *(f"> {line}" for line in self.text.splitlines())])


class Inbox(Result):
    """`more` counts those beyond the limit."""

    messages: list[Message]
    more: int = 0

    def as_text(self) -> str:
        more = [f"{self.more} more follow once these are acknowledged."] if self.more else []
        return "\n\n".join([*(message.as_text() for message in self.messages), *more]) or "none"


class ListedMessage(Message):
    """`command_id` is the command that sent it. `answer_goes_to` says who would get a reply."""

    command_id: str
    read_by: list[str]
    replies: list[Message]
    answer_goes_to: str = ""

    def heading(self) -> str:
        notes = (
            f"{self.sent_at[:19]}Z",
            self.read_by and f"read by {' '.join(self.read_by)}",
            self.replies and f"replies: {' '.join(str(reply.id) for reply in self.replies)}",
        )
        return ", ".join([super().heading(), *(note for note in notes if note)])


class Messages(Result):
    """`total` counts all that match, on every page."""

    messages: list[ListedMessage]
    total: int

    def as_text(self) -> str:
        shown = [message.as_text() for message in self.messages]
        if len(shown) < self.total:
            shown.append(f"{len(shown)} of {self.total}. --offset and --limit give the others.")
        return "\n\n".join(shown) or "none"


class Acknowledged(Result):
    message_ids: list[int]


class SendMessage(Command[Message]):
    """Send a message to an actor or to all, ask a person a question, or reply."""

    kind = "message.send"
    positional = ("text",)
    origin = ("tracker",)

    text: Annotated[Words, about("The message.")]
    to: Annotated[
        Name | None, about("An actor, `all`, or `human` to ask a person. A reply may leave it out.")
    ] = None
    task_id: Annotated[Name | None, about("The task that it is about.")] = None
    reply_to: Annotated[RowId | None, about("The message that this answers.")] = None
    answer_only: Annotated[
        bool, about("Refuse unless this answers an open question, and goes to its asker.")
    ] = False
    as_person: Annotated[
        bool, about("For a person with a name: a reply is listed among the open questions.")
    ] = False

    def __post_init__(self) -> None:
        if self.to is not None:
            check_label("field 'to'", self.to)
        elif self.reply_to is None:
            raise Rejected(
                "invalid", "A message needs 'to' (an actor, all or human), or else 'reply_to'."
            )


class ReadInbox(WaitingQuery[Inbox]):
    """Read the actor's unacknowledged messages, oldest first. Act on them, then acknowledge."""

    kind = "message.inbox"

    wait_seconds: Annotated[Seconds, about("How long to wait for one, if there is none.")] = 0
    limit: _Most = 50

    def is_satisfied(self, result: Inbox) -> bool:
        return bool(result.messages)


class AckMessages(Command[Acknowledged]):
    """Take messages out of the actor's inbox. Acknowledging one again changes nothing.

    A reply to a person is no longer open once it is acknowledged.
    """

    kind = "message.ack"
    positional = ("message_ids",)

    message_ids: Annotated[list[RowId], about("The messages that were read.")]


class ListMessages(Query[Messages]):
    """List everybody's messages, newest first, each with its readers and its replies."""

    kind = "message.list"

    open: Annotated[bool, about("Only the questions that wait for a person's reply.")] = False
    task_id: Annotated[Name | None, about("Only those about this task.")] = None
    limit: _Most = 50
    offset: PageStart = 0
    message_id: Annotated[RowId | None, about("Only this one.")] = None
