"""What needs a person."""

from typing import Annotated, Literal

from soda_state.commands.base import Command, Limit, Name, Query, Result, about

# The most urgent come first: those that stop all work, then those that stop one task.
AttentionReason = Literal[
    "target_failing",
    "checkout_in_the_way",
    "left_target",
    "upstream",
    "paused",
    "budget",
    "quota",
    "question",
    "out_of_attempts",
    "review",
    "risky_change",
    "flaky",
]


class AttentionItem(Result):
    """`action` says what to do. `key` stays the same for as long as the item lasts.

    `title` is its task's, and `message_id` is the message to reply to.
    """

    reason: AttentionReason
    task_id: str | None
    text: str
    action: str
    since: str
    key: str
    title: str | None = None
    message_id: int | None = None

    def as_text(self) -> str:
        heading = f"{self.reason} {self.task_id}" if self.task_id else self.reason
        return f"{heading}: {' '.join(self.text.split())}\n  {self.action}"


class Attention(Result):
    """The most urgent come first, and then the oldest. `total` also counts those past the limit."""

    items: list[AttentionItem]
    total: int

    def as_text(self) -> str:
        lines = [item.as_text() for item in self.items]
        if more := self.total - len(self.items):
            lines.append(f"There are {more} more. Raise --limit.")
        return "\n".join(lines) or "Nothing needs a person."


class Dismissed(Result):
    count: int


class ListAttention(Query[Attention]):
    """List what needs a person, such as questions, reviews and a failing target."""

    kind = "project.attention"
    origin = ("tracker",)

    limit: Annotated[Limit, about("At most this many.")] = 100


class DismissAttention(Command[Dismissed]):
    """Take items that you have dealt with off the list of what needs a person."""

    kind = "project.dismiss"
    positional = ("reason", "task_id")
    origin = ("tracker",)

    reason: Annotated[AttentionReason, about("Dismiss the items that have this reason.")]
    task_id: Annotated[Name | None, about("Only those about this task.")] = None
