"""The relay's process: a lane for every project in a home, new ones too."""

import os
import signal
import threading
from contextlib import closing, suppress
from pathlib import Path

from soda_state.errors import Busy
from soda_state.log import Log
from soda_state.project.folder import projects_in
from soda_state.relay.project_thread import ProjectThread
from soda_state.relay.redis import Broker
from soda_state.system.sockets import Listener, Sender

SCAN_SECONDS = 0.5


def run_relay(home: Path, broker: Broker, log: Log) -> None:
    """Serve until SIGTERM or SIGINT."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    stop = threading.Event()
    lanes: dict[str, ProjectThread] = {}
    with closing(Listener(home / "relays")) as listener:

        def request_stop(*_: object) -> None:
            stop.set()
            Sender(home / "relays").send(listener.name)

        signal.signal(signal.SIGTERM, request_stop)
        signal.signal(signal.SIGINT, request_stop)
        is_checked = _check(broker, log)
        log.info("relay.started", pid=os.getpid(), home=str(home), broker=str(broker))
        while not stop.is_set():
            for project in projects_in(home):
                if project.id not in lanes or not lanes[project.id].is_alive():
                    lanes[project.id] = ProjectThread(project, broker, log, stop)
                    lanes[project.id].start()
            listener.wait(SCAN_SECONDS)
            is_checked = is_checked or _check(broker, log)
    for lane in lanes.values():
        lane.join()
    log.info("relay.stopped", pid=os.getpid())


def _check(broker: Broker, log: Log) -> bool:
    """Whether Redis answered. One that is down is waited for; a wrong password ends the relay."""
    with suppress(Busy):
        if needs := broker.weak_settings():
            log.warning("relay.broker_not_durable", broker=str(broker), needs=needs)
        return True
    return False
