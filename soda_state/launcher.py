"""Where the `soda-state` program starts."""

import gc
import os
import sys


def main() -> None:
    """A hook runs after each of an agent's tool calls, so it skips the command line's imports."""
    gc.set_threshold(50_000)  # Imports and a large result make many objects, and little garbage.
    match sys.argv[1:]:
        case ["hook", agent, moment] if not moment.startswith("-"):
            from soda_state.agents.hooks.main import run

            run(agent, moment)
            os._exit(0)  # Shutting the interpreter down would add a tenth to its time.
        case _:
            from soda_state import cli

            cli.main()
