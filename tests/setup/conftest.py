import pytest

from tests.landing.conftest import team
from tests.setup.sessions import Sessions

__all__ = ["team"]


@pytest.fixture
def sessions(repo):
    sessions = Sessions(repo)
    yield sessions
    sessions.wait_for_background()
