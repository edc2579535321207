"""`setup`, which joins a coding agent to the project, and the `hook` that the agent then runs."""

import os
from importlib.util import find_spec
from pathlib import Path

import click

from soda_state.agents.clients import AGENTS, CodingAgent
from soda_state.cli import session
from soda_state.errors import needs_extra
from soda_state.project.checkouts import Location, locate, read_id
from soda_state.project.folder import Project, default_home
from soda_state.system.git_folders import exclude
from soda_state.system.terminal import harmless


@click.command()
@click.argument("agent", type=click.Choice(list(AGENTS), case_sensitive=False))
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
@click.option("--remove", is_flag=True, help="Take out what setup put in.")
def setup(agent: str, dry_run: bool, remove: bool) -> None:
    """Give a coding agent the MCP server, hooks and instructions for this project.

    It merges with the files that are there, and can be repeated. The only permission that it
    gives is to work in the folder that holds the project's worktrees.
    """
    from soda_state.agents.setup import PROGRAM, find_program, plan, prepare_folder

    chosen, program = AGENTS[agent], None if remove else find_program()
    if program and find_spec("mcp") is None:
        with needs_extra("mcp"):
            import mcp  # noqa: F401
    location = locate(Path.cwd())
    project = _local_project(location, may_create=not (dry_run or remove))
    drafts = plan(chosen, location.checkout, program, project)
    if not (dry_run or remove):
        if project:
            prepare_folder(project)
        if chosen.private_file and location.git_folder:
            exclude(location.git_folder, f"/{chosen.private_file}")
    for draft in drafts:
        if dry_run:
            click.echo(harmless(draft.diff()))
        else:
            draft.save()
            click.echo(f"{draft.outcome} {draft.name}")
    if not drafts:
        click.echo("Nothing to change.")
    if program is None:
        return
    if project:
        _tell_of_folder(chosen, project.worktree_root(), dry_run)
    if program != PROGRAM:
        session.complain(
            "warning",
            f"The files name {program}, which suits only this machine. To share them, install "
            "soda-state on PATH, outside a virtual environment, and run this again.",
        )
    click.echo(f"\nLeft to you: {chosen.trust_steps}\nThen `soda-state doctor` checks the result.")
    if chosen.headless:
        click.echo("\nWith no terminal, it needs these flags to edit and to use the tools:")
        click.echo(f"  {chosen.headless}")


def _local_project(location: Location, *, may_create: bool) -> Project | None:
    if os.environ.get("SODA_BROKER_URL"):
        return None
    if may_create:
        session.open_client().close()
    # A dry run makes no project, so it shows a stand-in for the id in the folder's name.
    return Project(default_home(), read_id(location.root) or "PROJECT-ID")


def _tell_of_folder(agent: CodingAgent, root: Path, dry_run: bool) -> None:
    where = harmless(f"{root}, which holds this project's worktrees")
    if agent.folders is None:
        click.echo(f"\n{agent.title} must be able to edit {where}. Add it to the workspace.")
        return
    verb = "would be given" if dry_run else "has"
    click.echo(f"\n{agent.title} {verb} access to {where}, through {agent.folders.file}.")
    if agent.folders.file != agent.private_file:
        click.echo("That path may not suit other machines, so run setup in each clone.")


@click.command()
@click.argument("agent")
@click.argument("moment")
def hook(agent: str, moment: str) -> None:
    """Answer a coding agent's hook, from JSON on standard input. `setup` has the agent run it."""
    from soda_state.agents.hooks.main import run

    run(agent, moment)
