"""Tasks, in whichever tracker the project uses, and the claims that agents hold on them."""

from typing import Annotated, Literal

from msgspec import Meta

from soda_state.commands.base import Name, Result, about

__all__ = ["Comment", "Task"]

TaskId = Annotated[Name, about("The task.")]
Priority = Annotated[int, Meta(ge=0, le=4)]
TaskStatus = Literal["open", "in_progress", "blocked", "needs_review", "closed"]
TaskType = Literal["bug", "feature", "task", "epic", "chore"]


class Comment(Result):
    task_id: str
    text: str
    author: str | None
    created_at: str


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
