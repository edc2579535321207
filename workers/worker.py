"""The writer's process, for the Procfile."""

from soda_state.interfaces.cli import cli

cli(["worker"], prog_name="soda-state")
