"""The relay's process, for a Procfile and compose."""

from soda_state.interfaces.cli import cli

cli(["relay"], prog_name="soda-state")
