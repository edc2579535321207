"""`soda-state worker`: a thread for every project in a home, new ones too."""

import gc
import os
from contextlib import closing
from pathlib import Path

from soda_state.log import Log
from soda_state.project.supervisor import Supervisor
from soda_state.system.processes import allow_many_files
from soda_state.worker.project_thread import POLL_SECONDS, ProjectThread
from soda_state.worker.tracker_watcher import TrackerWatcher


def run_worker(home: Path, log: Log) -> None:
    """Serve until SIGTERM or SIGINT, then finish the commands in flight."""
    allow_many_files()
    gc.freeze()  # A batch makes thousands of objects, which would trigger many collections.
    gc.set_threshold(20_000)
    watcher = TrackerWatcher(log)
    supervisor = Supervisor(
        home, "workers", lambda project, stop: ProjectThread(project, log, stop, watcher=watcher)
    )
    with closing(watcher), closing(supervisor):
        log.info("worker.started", pid=os.getpid(), home=str(home))
        while not supervisor.stopping.is_set():
            supervisor.scan(POLL_SECONDS)
            for thread in supervisor.threads.values():
                thread.idle.check()
    serving = [thread for thread in supervisor.threads.values() if thread.is_serving]
    for thread in serving:
        thread.wake()
    for thread in serving:
        thread.join()
    log.info("worker.stopped", pid=os.getpid())
