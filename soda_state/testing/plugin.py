"""The pytest fixtures, which pytest finds through an entry point."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from soda_state.client.client import Client
from soda_state.testing import immediate_client


@pytest.fixture
def soda_home(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A temporary `SODA_HOME`, which subprocesses inherit. It holds `TRACE_HOME` too."""
    from soda_state.agents.names import SHELL_VARIABLES

    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SODA_HOME", str(home))
    monkeypatch.setenv("TRACE_HOME", str(home / "trace"))
    for name in (
        "SODA_ACTOR",
        "SODA_BROKER_URL",
        "SODA_NOTIFY_URL",
        "SODA_PROJECT",
        "SODA_TRACKER",
    ):
        monkeypatch.delenv(name, raising=False)
    for name in SHELL_VARIABLES:  # The tests may be run by a coding agent.
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def soda_folder(tmp_path: Path) -> Path:
    """The folder of the `soda` fixture's project. Override it to use a repository of your own."""
    folder = tmp_path / "project"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture
def soda(soda_folder: Path, soda_home: Path) -> Iterator[Client]:
    """A client that applies each command at once, with the real handlers, in a temporary home."""
    with immediate_client(soda_folder, home=soda_home) as client:
        yield client
