"""One server for all these tests, on a home that is emptied after each."""

import shutil

import pytest

from tests.support import Server
from tests.web.support import TOKENS, caller_of


@pytest.fixture(scope="package")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("web-home")


@pytest.fixture
def soda_home(soda_home, shared_home, monkeypatch):
    monkeypatch.setenv("SODA_HOME", str(shared_home))
    monkeypatch.setenv("SODA_TRACKER", "sudocode")
    for name in TOKENS:
        monkeypatch.delenv(name, raising=False)
    yield shared_home
    shutil.rmtree(shared_home / "projects", ignore_errors=True)


@pytest.fixture(scope="package")
def server(shared_home, tmp_path_factory):
    user = str(tmp_path_factory.mktemp("web-user"))
    env = {**TOKENS, "SODA_HOME": str(shared_home), "HOME": user, "TRACE_HOME": user}
    server = Server("web", "--port=0", "--allow-host=Soda.Example", env=env)
    yield server
    server.kill()


@pytest.fixture
def http(server):
    with caller_of(server) as http:
        yield http
