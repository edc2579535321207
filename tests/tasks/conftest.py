import warnings

import pytest

from soda_state.commands import CreateTask
from tests.tasks.fixtures import double, embedded, trace, tracker

__all__ = ["double", "embedded", "trace", "tracker"]


@pytest.fixture(autouse=True)
def expect_the_choice():
    warnings.filterwarnings("ignore", "This project now uses")


@pytest.fixture
def new(soda):
    """Creates a task and gives its id."""
    return lambda title="A task", **fields: soda.call(CreateTask(title, **fields)).id
