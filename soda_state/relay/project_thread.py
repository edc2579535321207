"""One project's thread in a relay. Its errors stop no other project."""

import os
import socket
import threading
import time
from contextlib import closing, suppress

from soda_state.broker.queue import QueueConsumer
from soda_state.broker.redis import Broker
from soda_state.core.error_mapping import explain
from soda_state.errors import SodaError
from soda_state.log import Log
from soda_state.project.folder import Project
from soda_state.relay.forwarder import Forwarder
from soda_state.relay.responder import Responder
from soda_state.system.files import FileLock

POLL_SECONDS = 0.5
RENEW_SECONDS = 1.5


class RelayThread(threading.Thread):
    """Serves while it has the project's lock in this home, and its lease in Redis.

    The lock is freed the moment that a relay dies. The lease tells callers that there is a relay,
    and keeps a second copy of the state folder from taking half of their commands.
    """

    def __init__(self, project: Project, broker: Broker, log: Log, stop: threading.Event) -> None:
        super().__init__(name=f"relay-{project.id}", daemon=True)
        self._project, self._broker, self._log, self._stopping = project, broker, log, stop
        self._last_report: tuple[str, dict[str, str]] | None = None

    def run(self) -> None:
        while not self._stopping.is_set() and self._project.folder.is_dir():
            try:
                self._serve_or_stand_by()
            except Exception as error:
                self._pause(error)

    def _serve_or_stand_by(self) -> None:
        self._project.runtime.mkdir(mode=0o700, exist_ok=True)
        with closing(FileLock(self._project.runtime / "relay")) as lock:
            if lock.acquire(wait=False):
                with closing(QueueConsumer(self._broker, self._project.id)) as consumer:
                    self._serve(lock, consumer)
            else:
                self._report("relay.standing_by", holder="another relay in this home")
                self._stopping.wait(POLL_SECONDS)

    def _serve(self, lock: FileLock, consumer: QueueConsumer) -> None:
        # Named after the lock, so that its next holder need not wait for the lease to run out.
        status = os.fstat(lock.fd)
        name = f"{socket.gethostname()} ({status.st_dev}:{status.st_ino})"
        renew_at = 0.0
        with closing(Responder(self._project, consumer)) as responder:
            forwarder = Forwarder(self._project, consumer, responder, self._log)
            while not self._stopping.is_set() and not lock.is_stale():
                try:
                    if time.monotonic() >= renew_at:
                        if (holder := consumer.lease(name)) != name:
                            self._report("relay.standing_by", holder=holder)
                            self._stopping.wait(POLL_SECONDS)
                            continue
                        renew_at = time.monotonic() + RENEW_SECONDS
                        forwarder.recover_pending()
                        consumer.collect_delayed()
                    has_worked = forwarder.step()
                    self._report("relay.serving")
                    if not has_worked:
                        consumer.wait(POLL_SECONDS)
                except Exception as error:
                    renew_at = 0
                    self._pause(error)
        with suppress(SodaError):
            consumer.lease(name, 0)

    def _pause(self, error: Exception) -> None:
        self._report("relay.paused", reason=explain(error, self._project).message)
        self._stopping.wait(POLL_SECONDS)

    def _report(self, event: str, **fields: str) -> None:
        """Log a state once, as it is entered."""
        if (event, fields) != self._last_report:
            self._last_report = (event, fields)
            write = self._log.warning if event == "relay.paused" else self._log.info
            write(event, project=self._project.id, **fields)
