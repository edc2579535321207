"""A writer's machine and an agent's, which share nothing but Redis."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from soda_state import Client
from soda_state.broker.redis import Broker
from soda_state.client.remote import RemoteTransport
from soda_state.relay import project_thread
from tests.relay.servers import DURABLE, Redis
from tests.support import project_of, wait_until


class Events:
    """A log that keeps its events."""

    def __init__(self):
        self.events = []

    def info(self, event, **fields):
        self.events.append({"event": event, **fields})

    warning = info

    def wait_for(self, event):
        def found():
            assert "A fault in soda-state" not in str(self.events), self.events
            return [e for e in self.events if e["event"] == event]

        return wait_until(found, event)[0]


@pytest.fixture
def broker(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis"), *DURABLE)
    yield server
    server.kill()


@pytest.fixture
def project(repo):
    return project_of(repo)


@pytest.fixture
def connect(broker, project):
    """Opens clients that know only the URL and the project's id."""
    with ExitStack() as clients:

        def connect(url=broker.url, project_id=project.id, actor="far"):
            transport = RemoteTransport(Broker(url), project_id)
            return clients.enter_context(Client(transport, actor, timeout=60))

        yield connect


@pytest.fixture
def remote(connect):
    return connect()


@pytest.fixture
def serve(broker, project, monkeypatch):
    """`with serve() as log` runs a project's thread of the relay in this process."""
    monkeypatch.setattr(project_thread, "POLL_SECONDS", 0.03)
    monkeypatch.setattr(project_thread, "RENEW_SECONDS", 0.2)

    @contextmanager
    def serve(project=project, url=broker.url):
        log, stop = Events(), threading.Event()
        thread = project_thread.RelayThread(project, Broker(url), log, stop)
        thread.start()
        try:
            yield log
        finally:
            stop.set()
            thread.join()

    return serve


@pytest.fixture
def relay(serve):
    with serve() as log:
        log.wait_for("relay.serving")
        yield log


@pytest.fixture
def in_background():
    """Runs a function in a thread, and gives its future."""
    threads = ThreadPoolExecutor(64)
    yield threads.submit
    threads.shutdown(wait=False)
