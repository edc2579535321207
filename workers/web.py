"""The web server's process, for a Procfile and compose. It takes `soda-state web`'s options."""

import sys

from soda_state.cli import cli

cli(["web", *sys.argv[1:]], prog_name="soda-state")
