"""Tasks, in whichever tracker the project uses, and the claims that agents hold on them."""

from typing import Annotated, Literal

from msgspec import Meta

from soda_state.commands.base import (
    MAX_SECONDS,
    Command,
    Name,
    Offset,
    PageSize,
    PageStart,
    Query,
    Text,
    Words,
    about,
)
from soda_state.commands.task_results import Claim as Claim
from soda_state.commands.task_results import Comment as Comment
from soda_state.commands.task_results import Task as Task
from soda_state.commands.task_results import TaskDetails as TaskDetails
from soda_state.commands.task_results import TaskLink as TaskLink
from soda_state.commands.task_results import TaskNode as TaskNode
from soda_state.commands.task_results import Tasks as Tasks
from soda_state.commands.task_results import TaskTree as TaskTree
from soda_state.commands.task_results import TrackerChoice as TrackerChoice
from soda_state.commands.task_results import TrackerName as TrackerName
from soda_state.commands.task_results import WorkState as WorkState

TaskId = Annotated[Name, about("The task.")]
Priority = Annotated[int, Meta(ge=0, le=4)]
TaskStatus = Literal["open", "in_progress", "blocked", "needs_review", "closed"]
TaskType = Literal["bug", "feature", "task", "epic", "chore"]
LinkType = Literal["blocks", "depends_on", "related", "implements", "references", "discovered_from"]

_Title = Annotated[str, Meta(pattern=r"\S")]
_Lease = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]
LeaseSeconds = Annotated[
    _Lease | None, about("How long the claim lasts; by default the setting of this name.")
]
Root = Annotated[
    Name | None, about("Only tasks under this one; by default the run's root task, else all.")
]
ClaimId = Annotated[Name | None, about("The claim that you hold; by default the actor's.")]
_Force = Annotated[bool, about("Proceed despite another's claim, or work that has not landed.")]
_IfClaim = Annotated[
    str | None, about("Refuse, even with force, unless this is its claim; empty for none.")
]
_Reason = Annotated[Words | None, about("Why; it is posted as a comment.")]
_IssueType = Annotated[TaskType | None, about("The sort of work. Embedded tracker only.")]
_Estimate = Annotated[
    Annotated[int, Meta(ge=0, le=10**9)] | None, about("The estimate. Embedded tracker only.")
]
_Source = Annotated[Name, about("The A of `A blocks B`.")]
_Relation = Annotated[LinkType, about("The link. Trace has only the first three.")]
_Target = Annotated[Name, about("The B of `A blocks B`.")]


class CreateTask(Command[Task]):
    """Create a task."""

    kind = "task.create"
    positional = ("title",)
    origin = ("tracker",)

    title: Annotated[_Title, about("What is to be done.")]
    description: Annotated[Text, about("The details, in Markdown.")] = ""
    parent: Annotated[Name | None, about("The task that this is a part of.")] = None
    priority: Annotated[Priority, about("From 0, the most urgent, to 4.")] = 2
    blocked_by: Annotated[list[Name], about("Tasks that must be closed first.")] = []
    assignee: Annotated[Name | None, about("Whom it is for. Embedded tracker only.")] = None
    tags: Annotated[list[Name], about("Its tags. Embedded tracker only.")] = []
    issue_type: _IssueType = None
    estimated_minutes: _Estimate = None


class UpdateTask(Command[Task]):
    """Change a task. Fields that are left out stay as they are."""

    kind = "task.update"
    positional = ("task_id",)
    origin = ("tracker",)
    destructive = True

    task_id: TaskId
    title: Annotated[_Title | None, about("The new title.")] = None
    description: Annotated[Text | None, about("The new description.")] = None
    status: Annotated[TaskStatus | None, about("The new status. Trace has no needs_review.")] = None
    priority: Annotated[Priority | None, about("From 0, the most urgent, to 4.")] = None
    parent: Annotated[str | None, about("The new parent; empty for none.")] = None
    assignee: Annotated[str | None, about("Empty for nobody. Embedded tracker only.")] = None
    tags: Annotated[
        list[str] | None, about("All its tags; empty for none. Embedded tracker only.")
    ] = None
    issue_type: _IssueType = None
    estimated_minutes: _Estimate = None
    archived: Annotated[bool | None, about("Hide it from lists. Embedded tracker only.")] = None
    claim_id: ClaimId = None
    force: _Force = False


class CommentOnTask(Command[Comment]):
    """Post a comment on a task, as the actor."""

    kind = "task.comment"
    positional = ("task_id", "text")
    origin = ("tracker",)

    task_id: TaskId
    text: Annotated[Words, about("The comment.")]


class CloseTask(Command[Task]):
    """Close a task that has no changes to land, and end its claim.

    Its children close first; closing twice changes nothing.
    """

    kind = "task.close"
    positional = ("task_id", "message")
    origin = ("tracker",)

    task_id: TaskId
    message: Annotated[Text | None, about("What was done; it is posted as a comment.")] = None
    claim_id: ClaimId = None
    force: _Force = False
    if_claim: _IfClaim = None


class ReopenTask(Command[Task]):
    """Open a closed task again."""

    kind = "task.reopen"
    positional = ("task_id", "reason")
    origin = ("tracker",)

    task_id: TaskId
    reason: _Reason = None


class BlockTask(Command[Task]):
    """Mark a task as blocked, and end its claim. To wait for another task, use task.link."""

    kind = "task.block"
    positional = ("task_id", "reason")
    origin = ("tracker",)
    prepared = True

    task_id: TaskId
    reason: Annotated[Words, about("What it waits for; it is posted as a comment.")]
    claim_id: ClaimId = None
    force: _Force = False


class UnblockTask(Command[Task]):
    """Open a task that was marked as blocked."""

    kind = "task.unblock"
    positional = ("task_id", "reason")
    origin = ("tracker",)

    task_id: TaskId
    reason: _Reason = None


class LinkTasks(Command[TaskLink]):
    """Link two tasks, as in `A blocks B`. On the embedded tracker, either may be a spec."""

    kind = "task.link"
    positional = ("source", "type", "target")
    origin = ("tracker",)

    source: _Source
    type: _Relation
    target: _Target


class UnlinkTasks(Command[TaskLink]):
    """Remove a link. If there is none, nothing changes."""

    kind = "task.unlink"
    positional = ("source", "type", "target")
    origin = ("tracker",)
    destructive = True

    source: _Source
    type: _Relation
    target: _Target


class ClaimTask(Command[Claim]):
    """Claim a task, by default the most urgent ready one, and set it in progress.

    The claim lasts until its lease runs out. An actor that holds one gets it back.
    """

    kind = "task.claim"
    positional = ("task_id",)
    origin = ("tracker",)

    task_id: Annotated[Name | None, about("The task; by default the most urgent ready one.")] = None
    root: Root = None
    lease_seconds: LeaseSeconds = None
    another: Annotated[bool, about("Claim a further task, though the actor holds one.")] = False


class RenewClaim(Command[Claim]):
    """Extend the lease on a claimed task, counting from now."""

    kind = "task.renew"
    positional = ("task_id",)
    origin = ("tracker",)

    task_id: TaskId
    lease_seconds: Annotated[_Lease | None, about("How long; by default as before.")] = None
    claim_id: ClaimId = None
    force: _Force = False


class ReleaseTask(Command[Task]):
    """Give up a claim, so that the task is open to others."""

    kind = "task.release"
    positional = ("task_id", "reason")
    origin = ("tracker",)
    prepared = True

    task_id: TaskId
    reason: _Reason = None
    claim_id: ClaimId = None
    force: _Force = False
    if_claim: _IfClaim = None


class HandBackTask(Command[Task]):
    """Release your task without using up an attempt, as when a quota stopped the work."""

    kind = "task.hand_back"
    positional = ("task_id", "reason")
    origin = ("tracker",)
    prepared = True

    task_id: TaskId
    reason: _Reason = None
    claim_id: ClaimId = None


class ShowTask(Query[TaskDetails]):
    """Show a task with its children, links, comments, questions and attempts."""

    kind = "task.show"
    positional = ("task_id",)
    origin = ("tracker",)

    task_id: TaskId


class ListTasks(Query[Tasks]):
    """List the tasks that pass every filter given, most urgent first."""

    kind = "task.list"
    positional = ("text",)
    origin = ("tracker",)

    text: Annotated[
        str | None, about("Words that must all occur in the task or its comments, in any case.")
    ] = None
    status: Annotated[list[TaskStatus], about("Only with one of these statuses.")] = []
    root: Annotated[Name | None, about("Only under this task, at any depth.")] = None
    parent: Annotated[Name | None, about("Only this task's children.")] = None
    priority: Annotated[Priority | None, about("Only with this priority.")] = None
    claimed_by: Annotated[Name | None, about("Only those that this actor holds.")] = None
    assignee: Annotated[Name | None, about("Only with this assignee.")] = None
    tags: Annotated[list[Name], about("Only with all of these tags.")] = []
    issue_type: Annotated[TaskType | None, about("Only this sort of work.")] = None
    archived: Annotated[bool, about("List the archived tasks instead.")] = False
    limit: PageSize = None
    offset: PageStart = 0


class ShowTaskTree(Query[TaskTree]):
    """Draw a task and all that is under it."""

    kind = "task.tree"
    positional = ("root",)
    origin = ("tracker",)

    root: Annotated[Name | None, about("The top; by default the run's root task, else all.")] = None


class ReadWorkState(Query[WorkState]):
    """Read which tasks are open, ready, blocked and closed, with their claims and comments."""

    kind = "task.state"
    positional = ("root",)
    origin = ("tracker",)

    root: Root = None
    comment_limit: Annotated[
        Offset | None, about("Only so many of the newest comments; by default all.")
    ] = None


class ShowTracker(Query[TrackerChoice]):
    """Show which tracker the project uses."""

    kind = "tracker.show"
    origin = ("tracker",)


class UseTracker(Command[TrackerChoice]):
    """Change which tracker the project uses. No task is moved or deleted."""

    kind = "tracker.use"
    positional = ("name",)
    origin = ("tracker",)
    local_only = True

    name: Annotated[TrackerName, about("The tracker; sudocode is the embedded one.")]
    trace_home: Annotated[
        str | None, about("The absolute path of Trace's home; by default your TRACE_HOME.")
    ] = None
