"""Making one task, once, of each thing that a caller read on a forge.

A task's first line names its source, which tells a fresh clone what has been imported. Anybody can
write such a line, so only the table `forge_tasks` says which issues a pull request may close.
"""

from collections.abc import Sequence
from sqlite3 import Connection

from soda_state.commands.embedded import ImportReport
from soda_state.commands.forges import AddedTasks, AddForgeTasks, ForgeTask
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Rejected
from soda_state.handlers.tasks.queries import root_or_default
from soda_state.handlers.tasks.session import open_session
from soda_state.landing.holder import require_prepared
from soda_state.trackers.base import NewTask, TaskView

_SOURCE = "Source: "


@handles(AddForgeTasks, Effect.TRACKER, alone=True)
def add_forge_tasks(command: AddForgeTasks, ctx: CommandContext) -> AddedTasks:
    return AddedTasks(_add_tasks(ctx, command.tasks))


def import_issues(ctx: CommandContext) -> ImportReport:
    """An issue that is known stays as it is here, since its author may rewrite it at any time."""
    if ctx.envelope.remote:
        raise Rejected("local_only", "Issues can be imported only on the writer's machine.")
    issues = require_prepared(ctx, list[ForgeTask])
    created = len(_add_tasks(ctx, issues))
    return ImportReport(created, updated=0, unchanged=len(issues) - created, tombstones=0, notes=[])


def _add_tasks(ctx: CommandContext, tasks: Sequence[ForgeTask]) -> list[str]:
    """Gives the ids of those that are new."""
    created = []
    with open_session(ctx) as session:
        root, ids = session.decide(
            tuple[str | None, dict[str, str]],
            lambda view: (root_or_default(ctx, view, None), tasks_by_source(ctx.db, view)),
        )
        for task in tasks:
            if task.source not in ids:
                description = f"{_SOURCE}{task.source}\n\n{task.description}"
                new = NewTask(task.title, description, root, task.priority)
                ids[task.source] = session.tracker.create(new)
                created.append(ids[task.source])
    rows = [(task.source, ids[task.source]) for task in tasks]
    ctx.db.executemany("REPLACE INTO forge_tasks VALUES (?, ?)", rows)
    return created


def tasks_by_source(db: Connection, view: TaskView) -> dict[str, str]:
    named = {
        task.description.partition("\n")[0].removeprefix(_SOURCE).strip(): task.id
        for task in view.tasks().values()
        if task.description.startswith(_SOURCE)
    }
    return named | {source: id for source, id in recorded_sources(db).items() if view.task(id)}


def recorded_sources(db: Connection) -> dict[str, str]:
    return dict(db.execute("SELECT source, task_id FROM forge_tasks").fetchall())
