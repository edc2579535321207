from tests.fleet.crew import crew
from tests.tasks.fixtures import double

__all__ = ["crew", "double"]
