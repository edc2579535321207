"""What holds a fleet back: the run's limits, and its providers' quotas."""

from typing import Annotated

from msgspec import Meta

from soda_state.commands.base import Command, Name, Query, Result, RunId, Seconds, Text, about


class Budget(Result):
    """A run's limits, and all that it has recorded. `reached` names a limit that has been met."""

    run_id: str
    cost: float
    tokens: int
    max_cost: float | None = None
    max_tokens: int | None = None
    max_seconds: float | None = None
    ends_at: str | None = None
    reached: str | None = None


class Quota(Result):
    provider: str
    expires_at: str


class LimitRun(Command[Budget]):
    """Set the limits at which a fleet stops working on a run. Those left out stay as they are."""

    kind = "run.limit"
    positional = ("run_id",)

    run_id: RunId = None
    max_cost: Annotated[
        Annotated[float, Meta(gt=0, le=10**12)] | None, about("The most that its outputs may cost.")
    ] = None
    max_tokens: Annotated[
        Annotated[int, Meta(gt=0, le=10**15)] | None, about("The most tokens that they may take.")
    ] = None
    max_seconds: Annotated[
        Annotated[float, Meta(gt=0, le=10**9)] | None,
        about("How long from now. Giving the same value again does not restart the clock."),
    ] = None
    clear: Annotated[bool, about("First remove all of its limits.")] = False


class ShowBudget(Query[Budget]):
    """Read a run's limits, and how much of them it has used."""

    kind = "run.budget"
    positional = ("run_id",)

    run_id: RunId = None


class NoteQuota(Command[Quota]):
    """List a provider that refuses work among what needs a person, for a time."""

    kind = "project.note_quota"
    positional = ("provider", "text")

    provider: Annotated[Name, about("The provider, such as claude.")]
    text: Annotated[Text, about("What is wrong, in a sentence.")] = ""
    seconds: Annotated[Seconds, about("How long to list it; 0 takes it off the list.")] = 0
