from tests.tasks.fixtures import double, tracker

__all__ = ["double", "tracker"]
