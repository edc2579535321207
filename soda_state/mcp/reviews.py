"""Keeping an agent from reviewing what only a person may approve."""

from typing import Any

from soda_state.client.client import Client
from soda_state.commands.attempts import BeginTask, ListAttempts
from soda_state.commands.base import Request
from soda_state.errors import Rejected


def refuse_review_for_a_person(client: Client, request: Request[Any]) -> None:
    """The writer gives such a review to whoever names the task, and an agent can use any name."""
    if not (isinstance(request, BeginTask) and request.review and request.task_id):
        return
    for work in client.call(ListAttempts(request.task_id)).attempts:
        if work.ending == "review_requested" and work.needs_person:
            raise Rejected(
                "review_required",
                f"Only a person may approve {request.task_id}, as it {work.needs_person}. Take "
                "another task.",
            )
