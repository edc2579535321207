"""A fleet's process, for a Procfile. It works in SODA_FLEET_REPO, with SODA_FLEET_ARGS."""

import os
import shlex
import signal
import sys

from soda_state.cli import cli

# Agents cost money, so none starts unasked. An exit would make honcho stop the other processes.
if not (repository := os.environ.get("SODA_FLEET_REPO")):
    print("No fleet runs, because SODA_FLEET_REPO is not set.", file=sys.stderr, flush=True)
    signal.pause()
else:
    # The relay needs this variable, but it would make the fleet and its agents remote clients.
    os.environ.pop("SODA_BROKER_URL", None)
    options = shlex.split(os.environ.get("SODA_FLEET_ARGS", ""))
    cli(["-C", repository, "fleet", "--watch", *options], prog_name="soda-state")
