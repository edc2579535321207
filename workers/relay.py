"""The relay's process, for a Procfile and compose."""

from soda_state.cli import cli

cli(["relay"], prog_name="soda-state")
