"""Group commit: after a batch that rewrote files, a short wait for its callers' next commands.

Without it, busy callers fall into groups that take turns, and each group pays for a rewrite.
"""

import time
from collections.abc import Callable

from soda_state.db.receipts import Outcome
from soda_state.queue.storage import QueueFile

MAX_SECONDS = 0.05


class CommitDelay:
    """Make it before the replies go out. It lasts no longer than the commit that it may save."""

    def __init__(self, queue: QueueFile, outcomes: list[Outcome], commit_seconds: float) -> None:
        self._queue = queue
        self._seconds = min(commit_seconds, MAX_SECONDS)
        self._callers = sum(outcome.envelope.reply_to is not None for outcome in outcomes)
        self._expected_end = queue.span().stop + self._callers

    def wait(self, for_notification: Callable[[float], object]) -> None:
        deadline = time.monotonic() + self._seconds
        while self._callers and self._queue.span().stop < self._expected_end:
            if (remaining := deadline - time.monotonic()) <= 0:
                return
            for_notification(remaining)
