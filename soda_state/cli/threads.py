"""`soda-state thread import`. It sends many commands, since a file can be too large for one."""

import sys
from pathlib import Path

import click

from soda_state.cli import session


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

    from soda_state.checkpoints.sending import refuse_remote
    from soda_state.cli import render
    from soda_state.cli.thread_files import import_threads
    from soda_state.project.folder import Project, default_home

    refuse_remote()
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, disable=not console.is_terminal)
    with session.open_client(actor, timeout) as client, bar:
        task = bar.add_task("Checkpoints", total=None)
        imported, warnings = import_threads(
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
