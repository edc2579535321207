"""A worker applies the retention setting even to projects too quiet to prune themselves."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from soda_state.db.connection import Reader, Unprepared
from soda_state.db.receipts import find_receipt
from soda_state.errors import SodaError
from soda_state.handlers.upkeep import DAY_SECONDS, PRUNE_BATCH_SIZE, STEPS, overdue
from soda_state.log import Log
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope, pack
from soda_state.queue.notifier import Notifier
from soda_state.queue.storage import QueueFile

LOOK_SECONDS = 60.0
_AFTER_PRUNING_SECONDS = 3600.0  # Or a trickle of pruning would fill the journal.
_BETWEEN_PORTIONS_SECONDS = 0.1


@contextmanager
def prune_old_receipts(project: Project, log: Log) -> Iterator[None]:
    stop = threading.Event()
    keeper = _Keeper(project, stop)
    thread = threading.Thread(target=keeper.run, name=f"retention-{project.id}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class _Keeper:
    """Queues pruning like any producer, so that it takes its turn and shows in the journal."""

    def __init__(self, project: Project, stop: threading.Event) -> None:
        self._project, self._stop = project, stop
        self._seen: tuple[int, float] | None = None  # A receipt, and when by the steady clock.
        self._aged_through = 0

    def run(self) -> None:
        pause = 0.0
        while not self._stop.wait(pause):
            try:
                pause = self._look()
            except Unprepared:
                pause = 1
            except (SodaError, sqlite3.Error, OSError):
                pause = LOOK_SECONDS  # The lane meets the same trouble, and reports it.

    def _look(self) -> float:
        """Prune whatever is overdue, and give the seconds until the next look."""
        period = self._project.settings().retention_days * DAY_SECONDS
        with closing(Reader(self._project.database)) as reader:
            self._note_age(reader.db, period)
            while prune := overdue(self._project, reader.db, self._aged_through):
                if self._apply(prune, reader) < PRUNE_BATCH_SIZE:
                    return min(max(period / STEPS, 1), _AFTER_PRUNING_SECONDS)
        return min(max(period / STEPS, 1), LOOK_SECONDS)

    def _note_age(self, db: sqlite3.Connection, period: float) -> None:
        """Time that passes while we watch is real, even if no command marks it."""
        if self._seen and time.monotonic() - self._seen[1] >= period:
            self._aged_through, self._seen = self._seen[0], None
        if self._seen is None:
            (last,) = db.execute("SELECT coalesce(max(seq), 0) FROM receipts").fetchone()
            self._seen = (last, time.monotonic())

    def _apply(self, prune: Envelope, reader: Reader) -> int:
        """Gives the number of receipts that it removed."""
        with closing(QueueFile(self._project)) as queue:
            queue.put(pack(prune))
        Notifier(self._project).wake_worker()
        pause = _BETWEEN_PORTIONS_SECONDS
        while not self._stop.wait(pause) and not reader.is_stale() and pause < DAY_SECONDS:
            if receipt := find_receipt(reader.db, prune.key()):
                return int(receipt.result["removed"]) if receipt.result else 0
            pause *= 2
        return 0
