from tests.fleet.crew import crew

__all__ = ["crew"]
