import pytest

from tests.landing.helpers import Gate, Team
from tests.tasks.fixtures import double, embedded, tracker

__all__ = ["double", "embedded", "tracker"]


@pytest.fixture
def team(soda, repo, monkeypatch):
    """Ask for `tracker` first, to have each tracker in turn."""
    team = Team(soda, repo)
    yield team
    team.stop()


@pytest.fixture
def gate(team, tmp_path):
    gate = Gate(tmp_path / "gate")
    team.set(check_command=gate.command)
    return gate
