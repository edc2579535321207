"""What agents produced."""

from typing import Annotated

from msgspec import Meta

from soda_state.commands.base import (
    Command,
    IterationId,
    Name,
    PageSize,
    PageStart,
    Query,
    Result,
    RowId,
    Text,
    about,
)

OutputId = Annotated[RowId, about("The output.")]
_Tokens = Annotated[Annotated[int, Meta(ge=0, le=10**12)] | None, about("How many tokens it took.")]
_Cost = Annotated[
    Annotated[float, Meta(ge=0, le=10**12)] | None, about("What it cost, in your currency.")
]


class _Usage(Result, kw_only=True):
    task_id: str | None = None
    tokens: int | None = None
    cost: float | None = None


class Output(_Usage):
    columns = ("id", "iteration_id", "agent_type", "actor", "task_id", "tokens", "cost", "summary")

    id: int
    iteration_id: int | None
    agent_type: str
    summary: str
    output_path: str | None
    actor: str | None
    created_at: str | None

    def one_line(self) -> str:
        tokens = None if self.tokens is None else f"{self.tokens} tokens"
        cost = None if self.cost is None else f"cost {self.cost:g}"
        facts = ", ".join(filter(None, (self.agent_type, self.actor, tokens, cost)))
        return " ".join(f"output {self.id} ({facts}): {self.summary}".split())


class FullOutput(Output):
    content: str | None


class Outputs(Result):
    outputs: list[Output]


class RecordOutput(Command[Output]):
    """Record what an agent produced. With no current iteration, it is stored unlinked."""

    kind = "output.record"
    positional = ("agent_type", "summary")

    agent_type: Annotated[Name, about("The kind of agent: any name, such as executor.")]
    summary: Annotated[Text, about("What it did, in short.")]
    output_path: Annotated[str | None, about("Where its full output is. Never opened.")] = None
    content: Annotated[Text | None, about("Its full output, to keep in soda.db.")] = None
    iteration_id: IterationId = None
    task_id: Annotated[
        Name | None, about("The task that it was for; by default the one that the actor holds.")
    ] = None
    tokens: _Tokens = None
    cost: _Cost = None


class UpdateOutput(Command[Output]):
    """Change the given fields of an output."""

    kind = "output.update"
    positional = ("output_id",)

    output_id: OutputId
    summary: Annotated[Text | None, about("What the agent did, in short.")] = None
    output_path: Annotated[str | None, about("Where its full output is.")] = None
    content: Annotated[Text | None, about("Its full output.")] = None
    tokens: _Tokens = None
    cost: _Cost = None


class ShowOutput(Query[FullOutput]):
    """Read one output, with its content."""

    kind = "output.show"
    positional = ("output_id",)

    output_id: OutputId


class ListOutputs(Query[Outputs]):
    """List outputs without their content, oldest first."""

    kind = "output.list"

    run_id: Annotated[Name | None, about("Only those of this run.")] = None
    iteration_id: Annotated[RowId | None, about("Only those of this iteration.")] = None
    agent_type: Annotated[Name | None, about("Only those of this kind of agent.")] = None
    limit: PageSize = None
    offset: PageStart = 0
    task_id: Annotated[Name | None, about("Only those of this task.")] = None
    newest_first: Annotated[bool, about("Begin with the newest.")] = False
