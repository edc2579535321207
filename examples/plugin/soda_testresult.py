"""An example plugin: a table, a command that writes to it and a query that reads it."""

from typing import TYPE_CHECKING, Annotated

from soda_state.plugin import (
    Command,
    CommandContext,
    Effect,
    Name,
    Query,
    QueryContext,
    Result,
    about,
    handles,
    migration,
)

if TYPE_CHECKING:
    from sqlite_utils import Database


class RecordedResult(Result):
    name: str
    passed: bool
    actor: str | None
    recorded_at: str


class RecordedResults(Result):
    results: list[RecordedResult]


class RecordTestResult(Command[RecordedResult]):
    """Record whether a test passed."""

    kind = "testresult.record"
    positional = ("name",)

    name: Annotated[Name, about("The test's name.")]
    passed: Annotated[bool, about("Whether it passed.")]


class ListTestResults(Query[RecordedResults]):
    """List the recorded results, oldest first."""

    kind = "testresult.list"


@migration
def create_table(db: "Database") -> None:
    columns = {"id": int, "name": str, "passed": bool, "actor": str, "recorded_at": str}
    db.create_table("testresults", columns, pk="id")


@handles(RecordTestResult, Effect.DATABASE)
def record_result(command: RecordTestResult, ctx: CommandContext) -> RecordedResult:
    values = (command.name, command.passed, ctx.actor, ctx.now)
    ctx.db.execute("INSERT INTO testresults VALUES (NULL, ?, ?, ?, ?)", values)
    return RecordedResult(*values)


@handles(ListTestResults)
def list_results(query: ListTestResults, ctx: QueryContext) -> RecordedResults:
    rows = ctx.db.execute("SELECT name, passed, actor, recorded_at FROM testresults ORDER BY id")
    return RecordedResults([RecordedResult(name, bool(ok), *rest) for name, ok, *rest in rows])
