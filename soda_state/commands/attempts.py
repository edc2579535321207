"""From claim to landed: beginning a task, review, landing and reverting."""

from collections.abc import Iterator
from typing import Annotated, Literal

from soda_state.commands.attempt_results import Attempt as Attempt
from soda_state.commands.attempt_results import Attempts as Attempts
from soda_state.commands.attempt_results import Check as Check
from soda_state.commands.attempt_results import LandingQueue as LandingQueue
from soda_state.commands.attempt_results import QueuedLanding as QueuedLanding
from soda_state.commands.base import Command, Name, Query, Result, Seconds, Words, about
from soda_state.commands.task_results import Task
from soda_state.commands.tasks import ClaimId, LeaseSeconds, Root, TaskId
from soda_state.errors import Rejected

NoTaskReason = Literal["done", "waiting", "stuck", "paused"]

_NO_TASK = {
    "done": "Nothing is open.",
    "waiting": "An attempt or a review that is under way may free one.",
    "stuck": "Only a person can free one.",
    "paused": "A person has paused or aborted the run.",
}
_OwnTask = Annotated[Name | None, about("The task; by default the one that the actor has begun.")]
_Message = Annotated[Words | None, about("The commit message; by default the task's title.")]
_Head = Annotated[
    Name | None, about("The attempt's head that you read. Refuse if other work awaits review.")
]
_AllowPaths = Annotated[
    list[Name], about("Files that are meant to land, though refused or left out. A person is told.")
]


class Begun(Result):
    """Work in `path`. With no `task`, `reason` says why.

    `previous` lists the task's earlier attempts. `saved` is the ref that now holds what the
    worktree had in it before. With `is_review`, the worktree holds the commit to review.
    """

    task: Task | None = None
    claim_id: str | None = None
    expires_at: str | None = None
    path: str | None = None
    branch: str | None = None
    attempt: int | None = None
    previous: list[Attempt] = []
    reason: NoTaskReason | None = None
    into: str | None = None
    saved: str | None = None
    is_review: bool = False

    def as_text(self) -> str:
        if self.reason:
            return f"No task: {self.reason}. {_NO_TASK[self.reason]}"
        assert self.task and self.expires_at
        what = f"a review of {self.task.id}" if self.is_review else self.task.id
        lines = [
            f"Began {what}: {' '.join(self.task.title.split())}",
            *(f"  {line}" for line in self.task.description.strip().splitlines()),
            *(attempt.summary() for attempt in self.previous[-3:]),
            self.saved and f"What your worktree held is saved to {self.saved}",
            *self._next_steps(self.task.id, f"for {self.into}, until {self.expires_at[:19]}Z"),
        ]
        return "\n".join(filter(None, lines))

    def _next_steps(self, task_id: str, terms: str) -> Iterator[str]:
        if self.is_review:
            yield f"Review of attempt {self.attempt}, {terms}"
            yield f"Read it in {self.path}, as with `git diff {self.into}...`"
            yield (
                "`soda-state task land` approves it, and "
                f"`soda-state task request-changes {task_id} REASON` sends it back"
            )
            return
        yield f"Attempt {self.attempt}, {terms}"
        if self.previous and self.previous[-1].ending not in ("landed", "reverted", "closed"):
            yield f"It starts from whatever attempt {self.previous[-1].attempt} left"
        yield f"Work in {self.path}"


class Landed(Result):
    """`commit` is the task's commit on `into`. `check` is null if there is no `check_command`.

    `files` counts the files that it added, changed or deleted.
    """

    task: Task
    commit: str
    into: str
    check: Check | None = None
    files: int = 0

    def as_text(self) -> str:
        what = f"{self.commit[:12]}, with {self.files} file{'s' * (self.files != 1)}"
        heading = f"Landed {self.task.id} on {self.into} as {what}: {self.task.title}"
        check = self.check.as_text() if self.check else "no check ran"
        return f"{heading}\n{check}"


class Reverted(Result):
    """`commit` is the new tip of `into`. `tasks` has all that were reverted, from `task` on."""

    task: Task
    commit: str
    into: str
    tasks: list[Task]
    check: Check | None = None

    def as_text(self) -> str:
        lines = [f"Reverted {task.id}: {task.title}" for task in self.tasks]
        return "\n".join([*lines, f"{self.into} is now at {self.commit[:12]}"])


class Checked(Result):
    """With a `task_id`, that task's work was merged with `target` for the check."""

    target: str
    check: Check
    task_id: str | None = None

    def as_text(self) -> str:
        what = f"{self.task_id}, merged with {self.target}," if self.task_id else self.target
        return f"{what} passes\n{self.check.as_text()}"


class PrunedWorktrees(Result):
    """`saved` lists the refs that hold what was removed; `expired`, those that were deleted."""

    worktrees: list[str]
    branches: list[str]
    saved: list[str]
    expired: list[str]

    def as_text(self) -> str:
        lines = [
            f"Worktrees removed: {len(self.worktrees)}",
            f"Branches removed: {len(self.branches)}",
            *(f"Unlanded work is saved to {ref}" for ref in self.saved),
            *(f"Deleted {ref}, which had expired" for ref in self.expired),
        ]
        return "\n".join(lines)


class Opened(Result):
    attempt_id: int | None
    reason: NoTaskReason | None = None


class BeginTask(Command[Begun]):
    """Claim a task, by default the most urgent ready one, and get a worktree to do it in.

    The worktree holds the target's tip, and whatever the last attempt left. Beginning again gives
    the same attempt back, with its files untouched.
    """

    kind = "task.begin"
    positional = ("task_id",)
    origin = ("environment", "tracker")
    prepared = needs_caller = True

    task_id: Annotated[Name | None, about("The task; by default the most urgent ready one.")] = None
    root: Root = None
    tags: Annotated[list[Name], about("Only a task with all of these tags.")] = []
    review: Annotated[bool, about("Take a task that awaits review, with its commit.")] = False
    lease_seconds: LeaseSeconds = None
    wait_seconds: Annotated[Seconds, about("How long to wait, if a task may become ready.")] = 0

    def extra_seconds(self, check_timeout_seconds: float) -> float:
        return self.wait_seconds + check_timeout_seconds


class OpenAttempt(Command[Opened]):
    """The first step of task.begin: choose a task and claim it."""

    kind = "task.open_attempt"
    origin = ("tracker",)
    internal = True

    request: BeginTask
    target: Name


class LandTask(Command[Landed]):
    """Commit your worktree, merge it with the target, check that, land it and close the task.

    After `conflict` or `check_failed`, edit the worktree and land again.
    """

    kind = "task.land"
    positional = ("task_id",)
    origin = ("environment", "tracker")
    prepared = needs_caller = True

    task_id: _OwnTask = None
    claim_id: ClaimId = None
    message: _Message = None
    allow_empty: Annotated[bool, about("Land even if that changes no file.")] = False
    allow_paths: _AllowPaths = []

    def extra_seconds(self, check_timeout_seconds: float) -> float:
        return check_timeout_seconds


class RequestReview(Command[Task]):
    """Commit your worktree and end your attempt, for somebody else to review and land."""

    kind = "task.request_review"
    positional = ("task_id",)
    origin = ("environment", "tracker")
    prepared = needs_caller = True

    task_id: _OwnTask = None
    claim_id: ClaimId = None
    message: _Message = None
    allow_paths: _AllowPaths = []


class ApproveTask(Command[Landed]):
    """Approve a task that awaits review: check its commit, land it and close the task.

    It needs no worktree. If the work cannot land, it awaits review again.
    """

    kind = "task.approve"
    positional = ("task_id",)
    origin = ("environment", "tracker")
    prepared = needs_caller = True

    task_id: TaskId
    head: _Head = None

    def extra_seconds(self, check_timeout_seconds: float) -> float:
        return check_timeout_seconds


class OpenApproval(Command[Opened]):
    """The first step of task.approve: claim the review."""

    kind = "task.open_approval"
    origin = ("tracker",)
    internal = True

    request: ApproveTask


class RequestChanges(Command[Task]):
    """Send back a task that awaits review. It goes to its author first."""

    kind = "task.request_changes"
    positional = ("task_id", "reason")
    origin = ("tracker",)

    task_id: TaskId
    reason: Annotated[Words, about("What must change; it is posted as a comment.")]
    head: _Head = None


class RevertTask(Command[Reverted]):
    """Undo what a task landed, check the result, and open the task again."""

    kind = "task.revert"
    positional = ("task_id", "reason")
    origin = ("environment", "tracker")
    destructive = True
    prepared = needs_caller = True

    task_id: Annotated[Name | None, about("The task.")] = None
    reason: Annotated[Words | None, about("Why; it is posted as a comment.")] = None
    by_actor: Annotated[
        Name | None, about("Instead, all of this actor's landings, newest first. All or nothing.")
    ] = None
    force: Annotated[bool, about("Revert it even if that changes what is protected.")] = False

    def __post_init__(self) -> None:
        if (self.task_id is None) == (self.by_actor is None):
            raise Rejected("invalid", "task.revert needs either task_id or by_actor, and not both.")

    def extra_seconds(self, check_timeout_seconds: float) -> float:
        return check_timeout_seconds


class RunCheck(Command[Checked]):
    """Run the check on your work merged with the target, and land nothing.

    With no task begun, it checks the target.
    """

    kind = "project.check"
    origin = ("environment", "tracker")
    prepared = needs_caller = True

    target_only: Annotated[bool, about("Check the target without your work.")] = False

    def extra_seconds(self, check_timeout_seconds: float) -> float:
        return 2 * check_timeout_seconds  # The setup has the same limit.


class TryCheck(Command[Checked]):
    """The trial of `soda-state init`: run these lines on the target, in place of the settings'."""

    kind = "project.try_check"
    internal = local_only = True
    prepared = needs_caller = True

    check_command: Words
    worktree_setup_command: Words | None = None

    def extra_seconds(self, check_timeout_seconds: float) -> float:
        return 2 * check_timeout_seconds


class ListAttempts(Query[Attempts]):
    """List attempts and reviews, with how they ended, their commits and their checks."""

    kind = "task.attempts"
    positional = ("task_id",)
    origin = ("tracker",)

    task_id: Annotated[Name | None, about("Only this task's.")] = None
    by_actor: Annotated[Name | None, about("Only this actor's.")] = None


class ShowLandingQueue(Query[LandingQueue]):
    """Show the landings and reverts that are under way, with each check's state and output."""

    kind = "task.landing_queue"


class PruneWorktrees(Command[PrunedWorktrees]):
    """Remove the worktrees and branches of finished attempts.

    Unlanded work is saved to a ref first, and kept for the retention period and while its task is
    open. A worktree with ignored files other than caches stays until its task is closed.
    """

    kind = "worktree.prune"
    origin = ("tracker",)
    destructive = True
    local_only = True
    prepared = needs_caller = True
