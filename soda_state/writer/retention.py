"""Deciding when to prune the journal. Whoever writes does it, so that it takes no worker."""

import sqlite3
import time
from contextlib import suppress

from soda_state.db import receipts
from soda_state.errors import Failed
from soda_state.handlers.upkeep import PRUNE_BATCH_SIZE, STEPS, overdue
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope
from soda_state.system.clock import DAY_SECONDS

PRUNE_EVERY_COMMANDS = 1000
CHECK_SECONDS = 60.0
_AFTER_PRUNING_SECONDS = 3600.0  # Or a trickle of pruning would fill the journal.


class Retention:
    """Pruning is looked into after every so many commands, and in a worker, by the clock too."""

    def __init__(self, project: Project, db: sqlite3.Connection) -> None:
        self.is_due = False
        self._project, self._db = project, db
        self._next_check = self._period = 0.0
        self._seen: tuple[int, float] | None = None  # A receipt, and when by the monotonic clock.
        self._aged_through = 0

    def count(self, last_seq: int, commands: int) -> None:
        self.is_due |= last_seq % PRUNE_EVERY_COMMANDS < commands

    def seconds_until_check(self) -> float:
        return self._next_check - time.monotonic()

    def command(self) -> Envelope | None:
        """The pruning that is overdue, if any."""
        self.is_due, self._next_check = False, time.monotonic() + CHECK_SECONDS
        with suppress(Failed, OSError):  # Without its settings, we cannot know what may go.
            self._note_age(self._project.settings().retention_days * DAY_SECONDS)
            self._check_within(CHECK_SECONDS)
            return overdue(self._project, self._db, self._aged_through)
        return None

    def pruned(self, removed: int) -> None:
        self._check_within(_AFTER_PRUNING_SECONDS if removed < PRUNE_BATCH_SIZE else 0)

    def _check_within(self, seconds: float) -> None:
        self._next_check = time.monotonic() + min(max(self._period / STEPS, 1), seconds)

    def _note_age(self, period: float) -> None:
        """Time that passes while we watch is real, even if no command marks it."""
        self._period = period
        if self._seen and time.monotonic() - self._seen[1] >= period:
            self._aged_through, self._seen = self._seen[0], None
        if self._seen is None:
            self._seen = (receipts.latest(self._db)[0], time.monotonic())
