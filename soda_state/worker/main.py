"""`soda-state worker`: a lane for every project in a home, new ones too."""

import gc
import os
import resource
import signal
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from soda_state.log import Log
from soda_state.project.folder import projects_in
from soda_state.queue.notifier import worker_listener
from soda_state.system.sockets import Sender
from soda_state.worker.project_thread import POLL_SECONDS, Companion, ProjectThread


def run_worker(home: Path, log: Log, companions: Sequence[Companion] = ()) -> None:
    """Serve until SIGTERM or SIGINT, then finish the commands in hand."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    _allow_many_files()
    gc.freeze()  # A batch makes thousands of objects, which would set off one search after another.
    gc.set_threshold(20_000)
    stop = threading.Event()
    lanes: dict[str, ProjectThread] = {}
    with closing(worker_listener(home)) as listener:

        def request_stop(*_: object) -> None:
            stop.set()
            Sender(home / "workers").send(listener.name)

        signal.signal(signal.SIGTERM, request_stop)
        signal.signal(signal.SIGINT, request_stop)
        log.info("worker.started", pid=os.getpid(), home=str(home))
        while not stop.is_set():
            for project in projects_in(home):
                if project.id not in lanes or not lanes[project.id].is_alive():
                    lanes[project.id] = ProjectThread(project, log, stop, companions)
                    lanes[project.id].start()
            listener.wait(POLL_SECONDS)
    serving = [lane for lane in lanes.values() if lane.is_serving]
    for lane in serving:
        lane.wake()
    for lane in serving:
        lane.join()
    log.info("worker.stopped", pid=os.getpid())


def _allow_many_files() -> None:
    """A lane keeps about a dozen open, and the usual soft limit is 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
