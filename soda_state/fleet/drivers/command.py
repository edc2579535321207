"""Any program as an agent: it gets the prompt on standard input, and answers by its exit code."""

import os
from collections.abc import Sequence

from soda_state.fleet.drivers.base import Brief, Driver, Ending, Launch, Reader, identity

_QUOTA_EXIT = 75  # EX_TEMPFAIL of sysexits.h.


class Command(Driver):
    name = "command"
    reports_dollars = False
    reports_tokens = False

    def __init__(self, argv: Sequence[str]) -> None:
        # A path such as ./agent.sh is meant from here, but the agent starts in its worktree.
        self.program = os.path.abspath(argv[0]) if os.sep in argv[0] else argv[0]
        self._args = tuple(argv[1:])

    def launch(self, brief: Brief) -> Launch:
        return Launch((self.program, *self._args, *brief.extra_args), identity(brief), brief.prompt)

    def permissions(self, brief: Brief) -> str:
        return "The command runs as you, with no sandbox, and may do whatever you may."

    def reader(self, brief: Brief) -> Reader:
        return _CommandReader()


class _CommandReader(Reader):
    def feed(self, line: str) -> None:
        self._show(line)
        self._keep(line)

    def end(self, exit_code: int) -> Ending:
        if exit_code == 0:
            return Ending("done", self._last_lines())
        return Ending("quota" if exit_code == _QUOTA_EXIT else "crash", self._last_lines())
