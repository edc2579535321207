import pytest

from soda_state.commands import UseTracker


@pytest.fixture(autouse=True)
def embedded_tracker(isolated_environment, monkeypatch):
    monkeypatch.setenv("SODA_TRACKER", "sudocode")


@pytest.fixture
def soda(soda):
    soda.actor = "agent"
    soda.call(UseTracker("sudocode"))
    return soda


@pytest.fixture
def folder(repo):
    return repo / ".sudocode"
