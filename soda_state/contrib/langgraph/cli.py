"""`soda-state thread import`. It sends many commands, since a file can be too large for one."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import click

from soda_state.cli import render, session
from soda_state.client.client import Client
from soda_state.commands.base import Result
from soda_state.contrib.langgraph.sqlite_saver import Key, SqliteSaverFile
from soda_state.contrib.langgraph.store import rows
from soda_state.contrib.langgraph.store.sending import Readers, refuse_remote, with_chunks
from soda_state.errors import Rejected
from soda_state.project.folder import Project, default_home


class Imported(Result):
    """The counts are of what was new. A thread with a problem does not stop the others."""

    threads: int
    checkpoints: int
    problems: list[str]

    def as_text(self) -> str:
        return f"Imported {self.checkpoints} checkpoints of {self.threads} threads."


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@session.actor_option
@session.timeout_option
@session.json_option
def thread_import(file: Path, actor: str | None, timeout: float, as_json: bool) -> None:
    """Copy the threads of a file of LangGraph's SqliteSaver.

    The file is only read. Run it again to finish an import that was interrupted, or to bring in
    what the file has gained since.
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    refuse_remote()
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, disable=not console.is_terminal)
    with session.open_client(actor, timeout) as client, bar:
        task = bar.add_task("Checkpoints", total=None)
        imported, warnings = _import_threads(
            client,
            Project(default_home(), client.project_id),
            file,
            lambda done, total: bar.update(task, completed=done, total=total),
        )
    (session.print_json if as_json else render.show)(imported)
    for warning in warnings:
        session.complain("warning", warning)
    for problem in imported.problems:
        session.complain("error", problem)
    sys.exit(session.EXIT_REFUSED if imported.problems else 0)


def _import_threads(
    client: Client, project: Project, path: Path, progress: Callable[[int, int], object]
) -> tuple[Imported, list[str]]:
    """What was imported, and warnings. `progress` hears how many checkpoints are done, of all."""
    imported = Imported(0, 0, [])
    with closing(SqliteSaverFile(path)) as source, closing(Readers(project)) as readers:
        threads = source.threads()
        done, total = 0, sum(map(len, threads.values()))
        for thread, keys in threads.items():
            count = 0
            try:
                for sent in _send(client, readers, source, thread, _new(readers, thread, keys)):
                    count += sent
                    progress(done + count, total)
            except Rejected as error:
                imported.problems.append(error.message)
            imported.threads += count > 0
            imported.checkpoints += count
            progress(done := done + len(keys), total)
    names = ", ".join(sorted(source.secrets))
    return imported, [f"Metadata that may be secret was left out: {names}."] if names else []


def _new(readers: Readers, thread: str, keys: list[Key]) -> list[Key]:
    """The checkpoints after the last one stored. An earlier one would become the latest."""
    with readers.snapshot() as db:
        found = rows.select(db, "thread = ?", thread) if db else []
    held = {(row.namespace, row.id) for row in found}
    known = max((count for count, key in enumerate(keys, 1) if key in held), default=0)
    if known < len(keys) and not held <= set(keys):
        raise Rejected(
            "conflict",
            f"Thread {thread!r} has other turns here than in the file, so it was left as it is. "
            "To replace it, run `soda-state thread clear` on it and import again.",
        )
    return keys[known:]


def _send(
    client: Client, readers: Readers, source: SqliteSaverFile, thread: str, keys: list[Key]
) -> Iterator[int]:
    for save, chunks in source.saves(thread, keys):
        with readers.snapshot() as db:
            complete = with_chunks(db, save, chunks)
        if client.call(complete).refusal:
            raise Rejected("conflict", f"Thread {thread!r} was changed meanwhile. Import again.")
        yield len(save.checkpoints)
