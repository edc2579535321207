"""The relay's process: a thread for every project in a home, new ones too."""

import os
from contextlib import closing, suppress
from pathlib import Path

from soda_state.broker.redis import Broker
from soda_state.errors import Busy
from soda_state.log import Log
from soda_state.project.supervisor import Supervisor
from soda_state.relay.project_thread import RelayThread

SCAN_SECONDS = 0.5


def run_relay(home: Path, broker: Broker, log: Log) -> None:
    """Serve until SIGTERM or SIGINT."""
    supervisor = Supervisor(
        home, "relays", lambda project, stop: RelayThread(project, broker, log, stop)
    )
    with closing(supervisor):
        is_checked = _check(broker, log)
        log.info("relay.started", pid=os.getpid(), home=str(home), broker=str(broker))
        while not supervisor.stopping.is_set():
            supervisor.scan(SCAN_SECONDS)
            is_checked = is_checked or _check(broker, log)
    for thread in supervisor.threads.values():
        thread.join()
    log.info("relay.stopped", pid=os.getpid())


def _check(broker: Broker, log: Log) -> bool:
    """Whether Redis answered. One that is down is waited for; a wrong password ends the relay."""
    with suppress(Busy):
        if needs := broker.weak_settings():
            log.warning("relay.broker_not_durable", broker=str(broker), needs=needs)
        return True
    return False
