"""`soda-state doctor`, `backup`, `restore` and `project remove`, which bypass the queue."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from soda_state.cli import session
from soda_state.commands.base import Result
from soda_state.commands.receipt import Problem
from soda_state.errors import Rejected, SodaError


@click.command()
@session.json_option
def doctor(as_json: bool) -> None:
    """Check the installation, worker, databases and tracker, and say what to do.

    It changes nothing. The exit status is 1 if there is a problem.
    """
    from soda_state.admin.doctor import diagnose

    with _on_this_machine(as_json) as home:
        diagnosis = diagnose(Path.cwd(), home)
    _show(diagnosis, as_json)
    sys.exit(0 if diagnosis.healthy else session.EXIT_REFUSED)


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@session.timeout_option
@session.json_option
def backup(folder: Path | None, timeout: float, as_json: bool) -> None:
    """Copy the project's state, while commands go on.

    FOLDER must be new or empty; by default it is under SODA_HOME/backups. It has the worktrees'
    uncommitted files, but not git or the tracker's files.
    """
    from soda_state.admin.backup import back_up

    with _on_this_machine(as_json) as home:
        made = back_up(Path.cwd(), home, folder, timeout)
    _show(made, as_json)
    for warning in made.warnings:
        session.complain("warning", warning)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@session.timeout_option
@session.json_option
def restore(folder: Path, timeout: float, as_json: bool) -> None:
    """Put a backup in place of the project's state, which is kept as another backup.

    The worker and clients may keep running. Git and the tracker's files stay as they are.
    """
    from soda_state.admin.restore import restore

    with _on_this_machine(as_json) as home:
        restored = restore(folder, Path.cwd(), home, timeout)
    _show(restored, as_json)
    for warning in restored.warnings:
        session.complain("warning", warning)


@click.command("remove")
@session.timeout_option
@session.json_option
def project_remove(timeout: float, as_json: bool) -> None:
    """Take all of soda-state's out of the repository and SODA_HOME, after a backup.

    It refuses while work has not landed. What is committed stays.
    """
    from soda_state.admin.removal import remove_project

    with _on_this_machine(as_json) as home:
        removed = remove_project(Path.cwd(), home, timeout)
    _show(removed, as_json)
    for warning in removed.warnings:
        session.complain("warning", warning)


@contextmanager
def _on_this_machine(as_json: bool) -> Iterator[Path]:
    from soda_state.project.folder import default_home

    try:
        if os.environ.get("SODA_BROKER_URL"):
            raise Rejected(
                "local_only",
                "Upkeep works on the state's own files, and SODA_BROKER_URL says that they are "
                "elsewhere. Run this on the writer's machine, with that variable unset.",
            )
        yield default_home()
    except SodaError as error:
        if as_json:
            session.print_json({"error": Problem.of(error)})
        raise


def _show(result: Result, as_json: bool) -> None:
    from soda_state.cli import render

    (session.print_json if as_json else render.show)(result)
