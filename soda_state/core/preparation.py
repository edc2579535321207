"""What a command's preparation is given.

Whatever is slow, or depends on who asks (hooks, signing, filters, tests), runs in the process of a
caller that waits, before the command joins the queue. The handler then checks that it still fits.
A preparation holds no lock that the writer needs while it waits, and writes no state itself.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from soda_state.commands.base import Command, R
from soda_state.commands.receipt import Receipt
from soda_state.core.context import QueryContext
from soda_state.errors import Failed, StillQueued

if TYPE_CHECKING:
    from soda_state.system.processes import Finished

T = TypeVar("T")


class PreparationContext(QueryContext, ABC):
    """`db` is read-only, and each statement sees the latest commit.

    Raising `Rejected` or `Failed` gives the command that receipt. Raising `StillQueued`, as the
    waits here do at the deadline, lets it go on as a command that nobody waits for. Once there is
    a receipt, an error becomes one of its warnings.
    """

    deadline: float  # By the monotonic clock.
    receipt: Receipt | None = None
    has_worker: bool

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout_seconds: float | None = None,
        record: Path | None = None,
    ) -> "Finished":
        """Run a program in the caller's own environment.

        It is stopped at `timeout_seconds`, by default the setting `child_timeout_seconds`, which
        raises `time_limit`. Until there is a receipt it is also stopped at the caller's deadline,
        unless it has the default limit and no worker is there to take the command over.
        With `record`, `processes.wait_for_orphan` can find it if the caller dies.
        """
        from soda_state.system import processes

        limit = timeout_seconds or self.project.settings().child_timeout_seconds
        may_overrun = self.receipt or not (self.has_worker or timeout_seconds)
        allowed = limit if may_overrun else min(limit, self.seconds_left)
        if allowed <= 0:
            raise wait_is_over()
        env = {**(env or {}), "SODA_HOME": str(self.project.home)}
        try:
            return processes.run(
                argv, cwd=cwd, env=env, stdin=stdin, timeout_seconds=allowed, record=record
            )
        except Failed as error:
            if error.code == "time_limit" and allowed < limit:
                raise wait_is_over() from None
            raise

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
    def restart_wait(self) -> None:
        """Give the caller all of its time again, unless it has named a timeout of its own."""

    @abstractmethod
    def report(self, progress: str, *, is_delay: bool = False) -> None:
        """Tell a person who is watching what is going on. A delay is also told to a pipe."""


def wait_is_over() -> StillQueued:
    return StillQueued("still_queued", "The wait is over.")
