import pytest

from soda_state import SodaSaver


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.fixture
def saver(repo):
    with SodaSaver.open(repo, timeout=60) as saver:
        yield saver


@pytest.fixture
def rival(repo):
    """A second saver, which shares nothing with the first but the project."""
    with SodaSaver.open(repo, timeout=60) as saver:
        yield saver
