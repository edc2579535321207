"""The writer's process, for a Procfile and compose."""

from soda_state.cli import cli

cli(["worker"], prog_name="soda-state")
