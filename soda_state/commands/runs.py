"""Runs, each an attempt at one specification, and the iterations that they are made of."""

from typing import Annotated, Any, Literal

import msgspec

from soda_state.commands.base import (
    Command,
    IterationId,
    Name,
    PageSize,
    PageStart,
    Query,
    Result,
    RunId,
    Text,
    Words,
    about,
)
from soda_state.commands.parsing import check_nesting
from soda_state.errors import Rejected


class Run(Result):
    """`stop_request` is `pause` or `abort` from such an input until a resume. No task begins."""

    columns = ("id", "status", "started_at", "ended_at", "branch", "root_task")

    id: str
    status: str
    spec_content: str
    spec_path: str | None
    config: dict[str, Any]
    root_task: str | None
    branch: str | None
    base: str | None
    base_commit: str | None
    started_at: str
    ended_at: str | None
    stop_request: str | None = None


class Runs(Result):
    runs: list[Run]


class DeletedRun(Result):
    """The run, and how many of each went with it."""

    id: str
    iterations: int
    outputs: int
    inputs: int


class Iteration(Result):
    columns = ("id", "number", "intent", "outcome", "started_at", "ended_at")

    id: int
    run_id: str
    number: int
    intent: str
    outcome: str | None
    started_at: str
    ended_at: str | None


class Iterations(Result):
    iterations: list[Iteration]


def _check_config(config: object) -> None:
    check_nesting(config)
    try:
        survives = msgspec.json.decode(msgspec.json.encode(config)) == config
    except (TypeError, ValueError):
        survives = False
    if not survives:
        raise Rejected("invalid", "The field 'config' may hold only what JSON can.")


class StartRun(Command[Run]):
    """Start a run, which becomes the current one and receives any comments held for it."""

    kind = "run.start"
    positional = ("spec_content",)
    origin = ("environment",)

    spec_content: Annotated[Text, about("The specification to work on.")]
    spec_path: Annotated[str | None, about("Where it came from. Never opened.")] = None
    config: Annotated[dict[str, Any] | None, about("Your own settings, as JSON.")] = None
    root_task: Annotated[Name | None, about("The task under which its work lies.")] = None
    branch: Annotated[Name | None, about("Where its work lands; created if need be.")] = None
    base: Annotated[Name | None, about("The commit that it starts from; by default HEAD.")] = None
    run_id: Annotated[Name | None, about("Your own id for it; by default a random one.")] = None

    def __post_init__(self) -> None:
        _check_config(self.config)


class UpdateRun(Command[Run]):
    """Change the given fields of a run."""

    kind = "run.update"
    positional = ("run_id",)

    run_id: RunId = None
    spec_content: Annotated[Text | None, about("The specification.")] = None
    spec_path: Annotated[str | None, about("Where it came from.")] = None
    config: Annotated[dict[str, Any] | None, about("Your own settings, as JSON.")] = None
    root_task: Annotated[Name | None, about("The task under which its work lies.")] = None
    branch: Annotated[Name | None, about("Its branch.")] = None
    base: Annotated[Name | None, about("The commit that it starts from.")] = None

    def __post_init__(self) -> None:
        _check_config(self.config)


class FinishRun(Command[Run]):
    """End a run. Done and aborted are final; a stuck run can be resumed."""

    kind = "run.finish"
    positional = ("status",)

    status: Annotated[Literal["done", "stuck", "aborted"], about("How it ended.")]
    run_id: RunId = None


class PauseRun(Command[Run]):
    """Pause a running run. No iteration can begin until it is resumed."""

    kind = "run.pause"
    positional = ("run_id",)

    run_id: RunId = None


class ResumeRun(Command[Run]):
    """Set a paused or stuck run running again, and lift any request to pause or abort it."""

    kind = "run.resume"
    positional = ("run_id",)

    run_id: RunId = None


class AbortRun(Command[Run]):
    """End a run for good, unfinished."""

    kind = "run.abort"
    positional = ("run_id",)
    destructive = True

    run_id: RunId = None


class DeleteRun(Command[DeletedRun]):
    """Delete a run with its iterations, outputs and input."""

    kind = "run.delete"
    positional = ("run_id",)
    destructive = True

    run_id: Annotated[Name, about("The run.")]


class ShowRun(Query[Run]):
    """Read one run."""

    kind = "run.show"
    positional = ("run_id",)

    run_id: RunId = None


class ListRuns(Query[Runs]):
    """List runs, newest first."""

    kind = "run.list"

    status: Annotated[
        Literal["running", "paused", "done", "stuck", "aborted"] | None,
        about("Only those with this status."),
    ] = None
    limit: PageSize = None
    offset: PageStart = 0


class BeginIteration(Command[Iteration]):
    """Begin a run's next iteration. One that a crash left unfinished stays as it is."""

    kind = "iteration.begin"
    positional = ("intent",)

    intent: Annotated[Words, about("What it sets out to do.")]
    run_id: RunId = None


class FinishIteration(Command[Iteration]):
    """Record how an iteration ended."""

    kind = "iteration.finish"
    positional = ("outcome",)

    outcome: Annotated[Words, about("How it ended, such as continue, done or stuck.")]
    iteration_id: IterationId = None


class UpdateIteration(Command[Iteration]):
    """Correct an iteration's intent or outcome."""

    kind = "iteration.update"
    positional = ("iteration_id",)

    iteration_id: IterationId = None
    intent: Annotated[Words | None, about("What it set out to do.")] = None
    outcome: Annotated[Words | None, about("How it ended.")] = None


class ShowIteration(Query[Iteration]):
    """Read one iteration."""

    kind = "iteration.show"
    positional = ("iteration_id",)

    iteration_id: IterationId = None


class ListIterations(Query[Iterations]):
    """List a run's iterations, oldest first."""

    kind = "iteration.list"
    positional = ("run_id",)

    run_id: RunId = None
    limit: PageSize = None
    offset: PageStart = 0
