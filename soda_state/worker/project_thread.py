"""One project's thread in a worker. An error here pauses no other project."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import closing, nullcontext

from soda_state.commands.status import WorkerInfo
from soda_state.core.error_mapping import explain
from soda_state.errors import StoreError
from soda_state.log import Log
from soda_state.project.folder import Project
from soda_state.queue.huey_app import SodaHuey
from soda_state.queue.notifier import Notifier
from soda_state.system.files import FileLock
from soda_state.system.sockets import Listener
from soda_state.version import __version__
from soda_state.worker.idle import IdleWait
from soda_state.worker.tracker_watcher import TrackerWatcher
from soda_state.writer.writer import Writer

POLL_SECONDS = 2.0
PAUSE_SECONDS = 0.5
GATHER_SECONDS = 0.003  # A wait for more work, so that a stream of it shares fewer commits.


class ProjectThread(threading.Thread):
    """Waits for the project's lock, then serves until it is stopped or its folder is deleted.

    Whoever gives it a shared `watcher` must also call `idle.check` every few seconds. Without one
    it polls for itself.
    """

    def __init__(
        self,
        project: Project,
        log: Log,
        stop: threading.Event,
        huey: SodaHuey | None = None,
        watcher: TrackerWatcher | None = None,
    ) -> None:
        # A daemon, because nothing can interrupt a standby's wait for the lock.
        super().__init__(name=f"project-{project.id}", daemon=True)
        self.is_serving = False
        self.idle = IdleWait(project)
        self._watcher = watcher
        self._project, self._log, self._stopping = project, log, stop
        self._huey = huey or SodaHuey(project)
        self._notifier = Notifier(project)
        self._paused: str | None = None

    def wake(self) -> None:
        self._notifier.wake_worker()
        self.idle.interrupt()

    def run(self) -> None:
        try:
            self._project.runtime.mkdir(mode=0o700, exist_ok=True)
            with closing(FileLock(self._project.writer_lock)) as lock:
                if not lock.acquire(wait=False):
                    self._log.info("lane.standing_by", project=self._project.id)
                    lock.acquire()
                self.is_serving = True
                self._serve(lock)
            self._notifier.notify_everyone()
        except Exception as error:
            self._pause(explain(error, self._project).message)
            self._stopping.wait(POLL_SECONDS)

    def _serve(self, lock: FileLock) -> None:
        def should_run() -> bool:
            self._project.refuse_while_restoring()
            return not self._stopping.is_set() and not lock.is_stale()

        self._notifier.announce(WorkerInfo(os.getpid(), __version__))
        with (
            closing(self._notifier.project_listener()) as listener,
            nullcontext(self._watcher)
            if self._watcher
            else closing(TrackerWatcher(self._log)) as watcher,
            watcher.watching(self._project),
        ):
            self._log.info("lane.started", project=self._project.id)
            while should_run() and not listener.is_stale():
                try:
                    self._write(listener, should_run)
                except Exception as error:
                    self._pause(explain(error, self._project).message)
                    self._stopping.wait(PAUSE_SECONDS)

    def _write(self, listener: Listener, should_run: Callable[[], bool]) -> None:
        with closing(Writer(self._project, self._log, self._huey)) as writer:
            writer.is_stopping = self._stopping.is_set
            writer.exporter.is_polled = True
            writer.recover()
            self._notifier.notify_watchers()  # Readers may be waiting for a first migration.
            is_idle = False
            while should_run() and not writer.is_stale():
                if self._step(writer, listener) or self._wait(writer, listener, is_idle):
                    is_idle = False
                    self.idle.reset()
                    continue
                if listener.is_stale():
                    break
                writer.stores.queue.shrink()
                is_idle = self._watcher is not None and self.idle.is_unchanged()
            if not writer.is_stale():
                writer.acknowledge()
                writer.export_tasks()

    def _wait(self, writer: Writer, listener: Listener, is_idle: bool) -> bool:
        """Whether a notification came. A caller that dies while preparing changes no file."""
        timers = writer.retention.seconds_until_check(), writer.exporter.seconds_until_due()
        seconds = min(timers)
        if is_idle and not writer.preparing:
            self.idle.wait(listener, seconds, self._stopping.is_set)
            seconds = 0
        return listener.wait(min(POLL_SECONDS, seconds))

    def _step(self, writer: Writer, listener: Listener) -> bool:
        """Whether there may be more to do at once."""
        try:
            if self._paused:
                writer.recover()
            if writer.retention.seconds_until_check() <= 0:
                writer.prune()
            if writer.exporter.seconds_until_due() <= 0:
                writer.export_tasks()
            is_busy = writer.step(may_defer_acknowledgement=True)
            if writer.is_in_a_stream:
                time.sleep(GATHER_SECONDS)
            elif writer.commit_delay:
                writer.commit_delay.wait(listener.wait)
            elif not is_busy and writer.unacknowledged:
                is_busy = listener.wait(GATHER_SECONDS)
                if not is_busy:
                    writer.acknowledge()
        except StoreError as error:
            if error.code != "store_unavailable":
                raise
            # A full disk is waited out with the stores open: they could not be opened again.
            self._pause(error.message)
            self._stopping.wait(PAUSE_SECONDS)
            return True
        if self._paused:
            self._resume()
        return is_busy

    def _pause(self, reason: str) -> None:
        if reason != self._paused:
            self._paused = reason
            self._log.warning("lane.paused", project=self._project.id, reason=reason)
            self._notifier.announce(WorkerInfo(os.getpid(), __version__, reason[:900]))

    def _resume(self) -> None:
        self._paused = None
        self._log.info("lane.resumed", project=self._project.id)
        self._notifier.announce(WorkerInfo(os.getpid(), __version__))
