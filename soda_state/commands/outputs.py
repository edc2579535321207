"""What agents produced."""

from typing import Annotated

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

__all__ = [
    "FullOutput",
    "ListOutputs",
    "Output",
    "Outputs",
    "RecordOutput",
    "ShowOutput",
    "UpdateOutput",
]

OutputId = Annotated[RowId, about("The output.")]


class Output(Result):
    columns = ("id", "iteration_id", "agent_type", "actor", "summary")

    id: int
    iteration_id: int | None
    agent_type: str
    summary: str
    output_path: str | None
    actor: str | None
    created_at: str | None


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


class UpdateOutput(Command[Output]):
    """Change the given fields of an output."""

    kind = "output.update"
    positional = ("output_id",)

    output_id: OutputId
    summary: Annotated[Text | None, about("What the agent did, in short.")] = None
    output_path: Annotated[str | None, about("Where its full output is.")] = None
    content: Annotated[Text | None, about("Its full output.")] = None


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
