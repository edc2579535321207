import pytest

from tests.landing.conftest import team
from tests.publishing.forges import gitea, hosted
from tests.publishing.upstream import Upstream
from tests.tasks.fixtures import double, embedded, tracker

__all__ = ["double", "embedded", "gitea", "hosted", "team", "tracker"]


@pytest.fixture
def upstream(repo, tmp_path):
    return Upstream(repo, tmp_path)
