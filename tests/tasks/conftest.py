from tests.tasks.fixtures import double, embedded, trace, tracker

__all__ = ["double", "embedded", "trace", "tracker"]
