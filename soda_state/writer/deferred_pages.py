"""A worker writes the tracker's generated Markdown pages a little after their tasks change.

Each page costs a sync, and a busy task changes several times a second. Which pages are outdated
commits with the change, so after a crash the next writer knows.
"""

import math
import time
from contextlib import closing

from soda_state.commands.embedded import SyncTracker
from soda_state.core.context import CommandContext
from soda_state.db.pending_files import PendingFile
from soda_state.queue.message import seal
from soda_state.writer.stores import Stores
from soda_state.writer.transaction import Transaction

DELAY_SECONDS = 1.0


class DeferredPages:
    def __init__(self, stores: Stores) -> None:
        self._stores, self._due_at = stores, math.inf

    def enable(self) -> None:
        self._stores.may_defer_pages, self._due_at = True, -math.inf

    def schedule(self) -> None:
        if self._stores.may_defer_pages:
            self._due_at = min(self._due_at, time.monotonic() + DELAY_SECONDS)

    def seconds_until_due(self) -> float:
        return self._due_at - time.monotonic()

    def commit(self) -> list[PendingFile]:
        """Gives the files to rename. After an error, the pages wait for the next change."""
        self._due_at = math.inf
        if not self._stores.db.execute("SELECT 1 FROM tracker_outdated_pages").fetchall():
            return []
        from soda_state.trackers.sudocode.staged import StagedTracker

        with closing(Transaction(self._stores)) as transaction:
            ctx = CommandContext(transaction, seal(SyncTracker()))
            transaction.staged("pages", lambda: StagedTracker(ctx)).writes_outdated_pages = True
            pending = transaction.save_staged()
            transaction.commit()
        return pending
