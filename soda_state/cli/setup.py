"""`setup`, which joins a coding agent to the project, and the `hook` that the agent then runs."""

import os
from importlib.util import find_spec
from pathlib import Path

import click

from soda_state.agents.clients import AGENTS
from soda_state.cli import session
from soda_state.errors import needs_extra
from soda_state.project.checkouts import locate
from soda_state.system.terminal import harmless


@click.command()
@click.argument("agent", type=click.Choice(list(AGENTS), case_sensitive=False))
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
@click.option("--remove", is_flag=True, help="Take out what setup put in.")
def setup(agent: str, dry_run: bool, remove: bool) -> None:
    """Give a coding agent the MCP server, hooks and instructions for this project.

    It merges with the files that are there, can be repeated, and changes no permissions.
    """
    from soda_state.agents.setup import PROGRAM, find_program, plan

    chosen, program = AGENTS[agent], None if remove else find_program()
    if program and find_spec("mcp") is None:
        with needs_extra("mcp"):
            import mcp  # noqa: F401
    drafts = plan(chosen, locate(Path.cwd()).checkout, program)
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
    if not dry_run and not os.environ.get("SODA_BROKER_URL"):
        session.open_client().close()  # It makes the project, for `doctor` to check.
    if program != PROGRAM:
        session.complain(
            "warning",
            f"The files name {program}, which suits only this machine. To share them, install "
            "soda-state on PATH, outside a virtual environment, and run this again.",
        )
    click.echo(f"\nLeft to you: {chosen.trust_steps}\nThen `soda-state doctor` checks the result.")


@click.command()
@click.argument("agent")
@click.argument("moment")
def hook(agent: str, moment: str) -> None:
    """Answer a coding agent's hook, from JSON on standard input. `setup` has the agent run it."""
    from soda_state.agents.hooks.main import run

    run(agent, moment)
