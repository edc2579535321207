"""A task whose agent has asked a person is blocked, until the answer brings it back."""

from soda_state import AsyncClient
from soda_state.commands import Attempt, ListedMessage, ListMessages

_NEWEST = 1000


async def asked_during(soda: AsyncClient, attempts: list[Attempt]) -> list[ListedMessage]:
    """Oldest first. They are found by their sender and time, since an agent may name no task."""
    newest = (await soda.call(ListMessages(limit=_NEWEST))).messages
    return [
        message
        for message in reversed(newest)
        if message.to == "human" and any(_was_during(message, attempt) for attempt in attempts)
    ]


def _was_during(message: ListedMessage, attempt: Attempt) -> bool:
    ended_at = attempt.ended_at or message.sent_at
    return message.sender == attempt.actor and attempt.started_at <= message.sent_at <= ended_at
