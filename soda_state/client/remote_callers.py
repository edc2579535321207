"""Beginning, landing and reverting for callers that reach a server over HTTP or the relay.

Those commands run hooks, setup and checks, which is code that agents wrote. So each runs in a child
process that acts as its caller. The child has none of the server's secrets, and it goes on when the
remote caller stops waiting, or the server ends.
"""

import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path

from soda_state.client.client import DEFAULT_TIMEOUT_SECONDS
from soda_state.client.local import LocalTransport
from soda_state.client.transport import has_default_timeout
from soda_state.commands.base import KINDS, Command
from soda_state.commands.receipt import Receipt
from soda_state.core.error_mapping import explain
from soda_state.core.registry import open_envelope
from soda_state.errors import Failed, SodaError
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope, Key, pack, unpack
from soda_state.system import environment

MAX_CHILDREN = 64  # For each project.

_ALSO_INHERITED = ("PYTHONPATH", "SODA_TRACKER")
_RECEIPT_SECONDS = 10.0  # For the command of a child that died to be failed as abandoned.


class RemoteCallers:
    """One project's children."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._running: dict[Key, Future[Receipt]] = {}
        self._lock = threading.Lock()

    def takes(self, kind: str) -> bool:
        """If not, the command goes the usual way, which refuses these kinds as `local_only`."""
        command = KINDS.get(kind, Command)
        if not issubclass(command, Command) or not command.needs_caller or command.local_only:
            return False
        with suppress(SodaError, OSError):
            return self._project.settings().remote_landing
        return False

    def start(self, envelope: Envelope, after: int = 0) -> Future[Receipt]:
        """It begins once the position `after` has left the queue. A repeat joins the first."""
        key = envelope.key()
        with self._lock:
            if key not in self._running:
                child = self._start_child(envelope, after)
                self._running[key] = Future()
                self._running[key].set_running_or_notify_cancel()  # No waiter can cancel it.
                threading.Thread(target=self._finish, args=(key, child), daemon=True).start()
            return self._running[key]

    def is_running(self, key: Key) -> bool:
        return key in self._running

    def _start_child(self, envelope: Envelope, after: int) -> "subprocess.Popen[bytes]":
        if len(self._running) >= MAX_CHILDREN:
            raise Failed(
                "backlog_full",
                f"The server is already running {MAX_CHILDREN} begins, landings and reverts for "
                "this project. Try again when one has ended.",
            )
        project = self._project
        inherited = {name: os.environ[name] for name in _ALSO_INHERITED if name in os.environ}
        try:
            with tempfile.TemporaryFile() as feed:
                feed.write(pack(envelope))
                feed.seek(0)
                return subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, project.home, project.id, str(after)],
                    env=environment.from_origin({}) | inherited | _author_of(envelope),
                    stdin=feed,
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                )
        except OSError as error:
            raise explain(error, project) from None

    def _finish(self, key: Key, child: "subprocess.Popen[bytes]") -> None:
        child.wait()
        try:
            with closing(LocalTransport(self._project, None, remote=True)) as transport:
                receipt = transport.wait(key, _RECEIPT_SECONDS)
        except Exception as error:
            receipt = Receipt.of_error(explain(error, self._project), key.id, key.kind)
        with self._lock:
            self._running.pop(key).set_result(receipt)


def _author_of(envelope: Envelope) -> dict[str, str]:
    """A caller in a clone is the author of the commits that are made for it."""
    return {
        f"GIT_{name.upper()}": envelope.origin[name].replace("\0", "")
        for name in ("author_name", "author_email")
        if name in envelope.origin
    }


def _call(project: Project, envelope: Envelope, after: int) -> None:
    """The child's work. The server reads how it ended from the journal."""
    seconds = DEFAULT_TIMEOUT_SECONDS
    has_default_timeout.set(True)
    with suppress(SodaError):  # The call meets the same error, and gives it a receipt.
        if isinstance(command := open_envelope(envelope), Command):
            seconds += command.extra_seconds(project.settings().check_timeout_seconds)
    with closing(LocalTransport(project, None, remote=True)) as transport, suppress(SodaError):
        transport.wait_until(lambda: after not in transport.queries.waiting() or None, seconds)
        transport.call(envelope, seconds, is_new=False)


if __name__ == "__main__":
    home, project_id, position = sys.argv[1:]
    _call(Project(Path(home), project_id), unpack(sys.stdin.buffer.read()), int(position))
