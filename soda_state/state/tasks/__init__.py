"""Tasks: one set of handlers over two trackers."""

from soda_state.state.tasks import choice, claiming, editing, reading

__all__ = ["choice", "claiming", "editing", "reading"]
