"""Commands about which project a folder is, which therefore cannot go through one's queue."""

import click

from soda_state.cli import render, session
from soda_state.commands.base import Result
from soda_state.project.folder import default_home, projects_in
from soda_state.project.identity import adopt, start_afresh


class _Known(Result):
    id: str
    root: str | None
    state_folder: str


class _AllKnown(Result):
    projects: list[_Known]


@click.command("list")
@session.json_option
def project_list(as_json: bool) -> None:
    """List the projects that have state in SODA_HOME."""
    known = _AllKnown([])
    for project in projects_in(default_home()):
        roots = project.roots()
        known.projects.append(
            _Known(project.id, roots.root if roots else None, str(project.folder))
        )
    (session.print_json if as_json else render.show)(known)


@click.command("adopt")
@click.argument("project_id")
def project_adopt(project_id: str) -> None:
    """Give this folder the state of a known project, as in a fresh clone."""
    opened = adopt(".", default_home(), project_id)
    for warning in opened.warnings:
        session.complain("warning", warning)
    click.echo(f"This folder is now project {opened.project.id}.")


@click.command("new")
def project_new() -> None:
    """Make this folder a new, empty project. `project adopt` brings the former one back."""
    click.echo(f"This folder is now project {start_afresh('.', default_home()).project.id}.")
