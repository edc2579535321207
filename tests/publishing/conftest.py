import warnings

import pytest

from soda_state.commands import StartRun
from tests.landing.conftest import team
from tests.publishing.forges import gitea, hosted
from tests.publishing.upstream import Upstream
from tests.tasks.fixtures import double, embedded, tracker

__all__ = ["double", "embedded", "gitea", "hosted", "team", "tracker"]


@pytest.fixture
def upstream(repo, tmp_path):
    return Upstream(repo, tmp_path)


@pytest.fixture
def run(team, upstream):
    """A run on the branch `work`, whose check fails on a file `bad`, and which has landed a.txt."""
    warnings.filterwarnings("ignore", "Run .* is done, with tasks still open")
    team.set(check_command="! ls bad")
    started = team.call(StartRun("Build it", branch="work"))
    team.work("ann", {"a.txt": "Ours\n"})
    team.land("ann")
    return started
