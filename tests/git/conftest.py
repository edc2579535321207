from tests.tasks.fixtures import double, embedded, tracker

__all__ = ["double", "embedded", "tracker"]
