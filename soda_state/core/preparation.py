"""What a command's preparation is given.

Whatever is slow, or depends on who asks (hooks, signing, filters, tests), runs in the process of a
caller that waits, before the command joins the queue. The handler then checks that it still fits.
A preparation holds no lock that the writer needs while it waits, and writes no state itself.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from soda_state.commands.base import Command, R
from soda_state.commands.receipt import Receipt
from soda_state.core.context import QueryContext

T = TypeVar("T")


class PreparationContext(QueryContext, ABC):
    """`db` is read-only, and each statement sees the latest commit.

    Raising `Rejected` or `Failed` gives the command that receipt. Raising `StillQueued`, as the
    waits here do at the deadline, lets it go on as a command that nobody waits for. Once there is
    a receipt, an error becomes one of its warnings.
    """

    deadline: float  # By the monotonic clock.

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    @abstractmethod
    def apply(self, result: object = None) -> Receipt | None:
        """Queue the command with what was prepared, which its handler gets from `ctx.prepared`.

        None means that the handler raised `StalePreparation`: prepare again. A preparation that
        returns without a receipt has its command queued with nothing prepared.
        """

    @abstractmethod
    def call(self, command: Command[R]) -> R:
        """Apply another command as the same caller, such as a step of this one."""

    @abstractmethod
    def wait_until(self, answer: Callable[[], T | None], seconds: float | None = None) -> T | None:
        """Ask again after each commit, and a few times a second. None after `seconds`."""

    @abstractmethod
    def report(self, progress: str) -> None:
        """Tell a person who is watching what is going on."""
