"""Deciding when the writer exports the tasks to the tracker's files.

The first change is exported at once, though a worker answers its caller first. A busy fleet changes
tasks many times a second, so the changes of the next second share one export.
"""

import math
import time
from contextlib import closing

from soda_state.commands.embedded import SyncTracker
from soda_state.core.context import CommandContext
from soda_state.db import task_export
from soda_state.db.task_export import Due
from soda_state.queue.message import seal
from soda_state.writer.stores import Stores
from soda_state.writer.transaction import Transaction

DELAY_SECONDS = 1.0


class Exporter:
    def __init__(self, stores: Stores) -> None:
        self.is_polled = False  # A worker looks between batches whether an export is due.
        self._stores = stores
        # An export is due at once, since the last writer may have died before it made one.
        self._due_at = self._exported_at = -math.inf

    def schedule(self) -> bool:
        """Note what a batch has asked for. True means that the export goes before its replies."""
        due = task_export.due(self._stores.db)
        if due:
            self._due_at = self._exported_at + DELAY_SECONDS
        may_wait = self.is_polled or self.seconds_until_due() > 0
        return due >= Due.NOW or bool(due and not may_wait)

    def seconds_until_due(self) -> float:
        return self._due_at - time.monotonic()

    def export(self) -> None:
        """One that git puts off is tried again soon, and one that fails, after the next change."""
        self._due_at = math.inf
        if not task_export.due(self._stores.db):
            return
        from soda_state.trackers.sudocode.export import export

        with closing(Transaction(self._stores)) as transaction:
            transaction.may_commit_early = True
            export(CommandContext(transaction, seal(SyncTracker())))
            transaction.commit()
        # The delay counts from the end, or a slow export would leave commands no time between two.
        self._exported_at = time.monotonic()
        self.schedule()
