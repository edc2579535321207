"""What a run's work produced and cost."""

from typing import Annotated

from soda_state.commands.base import Limit, Name, Query, Result, about


class Totals(Result, kw_only=True):
    """`commits` counts all landings, and `landed` those that have not been reverted.

    `seconds` is time in attempts and reviews, without the wait for a review.
    """

    attempts: int = 0
    reviews: int = 0
    commits: int = 0
    reverts: int = 0
    failed_checks: int = 0
    seconds: float = 0
    tokens: int = 0
    cost: float = 0
    landed: int = 0

    def as_text(self) -> str:
        counts = {
            "attempt": self.attempts,
            "review": self.reviews,
            "landed task": self.landed,
            "revert": self.reverts,
            "failed check": self.failed_checks,
            "second": round(self.seconds),
            "token": self.tokens,
        }
        parts = (f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
        return f"{', '.join(parts)}, cost {round(self.cost, 4):,}"


class TaskTotals(Totals):
    """`title` and `status` are null if the tracker does not have the task."""

    columns = ("task_id", "title", "status", "attempts", "landed", "seconds", "tokens", "cost")

    task_id: str
    title: str | None = None
    status: str | None = None


class ActorTotals(Totals):
    columns = ("actor", "attempts", "reviews", "landed", "reverts", "seconds", "tokens", "cost")

    actor: str


class Landing(Result):
    columns = ("landed_at", "task_id", "actor", "commit", "is_reverted")

    task_id: str
    actor: str
    commit: str
    landed_at: str
    is_reverted: bool


class RunReport(Result):
    """`total` also counts outputs that have no task or no actor. `landings` is oldest first.

    `left_out` counts the earlier rows that `by_task` or `landings` lacks, by the list's name.
    """

    run_id: str | None
    total: Totals
    by_task: list[TaskTotals]
    by_actor: list[ActorTotals]
    landings: list[Landing]
    left_out: dict[str, int] | None = None


class ReportRun(Query[RunReport]):
    """Total a run's attempts, commits, time, tokens and cost, by task and by actor."""

    kind = "run.report"
    positional = ("run_id",)
    origin = ("tracker",)

    run_id: Annotated[
        Name | None, about("The run; by default the current one, else the whole project.")
    ] = None
    limit: Annotated[Limit, about("List at most this many tasks and landings: the last.")] = 500
