"""The inline writer: with no worker, a caller that waits takes the lock and applies the queue."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from soda_state.project.folder import Project
from soda_state.queue.notifier import Notifier
from soda_state.system import sqlite
from soda_state.system.files import FileLock
from soda_state.system.pool import Pool

if TYPE_CHECKING:
    from soda_state.queue.huey_app import SodaHuey
    from soda_state.writer.writer import Writer


class InlineWriter:
    def __init__(self, project: Project, huey: "SodaHuey | None" = None) -> None:
        self._project = project
        self.writing_thread: int | None = None
        self._notifier = Notifier(project)
        self._locks = Pool(lambda: _open_lock(project))
        self._writers = Pool(lambda: _open_writer(project, huey))

    @contextmanager
    def hold_lock(
        self, own_id: str | None = None, *, wait: bool = False, deadline: float = math.inf
    ) -> Iterator["Writer | None"]:
        """The writer, or None if somebody else may be writing.

        `own_id` is the one command that may fail because of what this process lacks. At the
        `deadline`, by the monotonic clock, a batch ends with the command in flight.
        """
        with self._locks.borrow() as lock:
            if not lock.acquire(wait=wait):
                yield None
                return
            try:
                self.writing_thread = threading.get_ident()
                if lock.is_stale():
                    yield None
                    return
                self._project.refuse_while_restoring()
                with self._writers.borrow() as writer:
                    writer.retries.may_fail = lambda envelope: envelope.id == own_id
                    writer.retries.deadline = deadline
                    writer.is_stopping = lambda: time.monotonic() >= deadline
                    writer.recover()
                    yield writer
                    writer.export_tasks()
            finally:
                self.writing_thread = None
                lock.release()
        # Not reached after an error, or two processes that share it would wake each other for ever.
        self._notifier.notify_everyone()

    def is_free(self) -> bool:
        """Whether nobody is writing."""
        with self._locks.borrow() as lock:
            if taken := lock.acquire(wait=False):
                lock.release()
            return taken

    def close(self) -> None:
        self._writers.close()
        self._locks.close()


def _open_lock(project: Project) -> FileLock:
    try:
        project.create_folder()
        return FileLock(project.writer_lock)
    except OSError as error:
        raise sqlite.store_error(project.folder, error) from error


def _open_writer(project: Project, huey: "SodaHuey | None") -> "Writer":
    from soda_state.log import HostLog
    from soda_state.writer.writer import Writer

    return Writer(project, HostLog(), huey)
