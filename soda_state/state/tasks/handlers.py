"""The modules that register this package's handlers."""

from soda_state.state.tasks import choice, claiming, editing, reading

__all__ = ["choice", "claiming", "editing", "reading"]
