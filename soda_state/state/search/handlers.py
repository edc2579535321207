"""The modules that register this package's handlers."""

from soda_state.state.search import query

__all__ = ["query"]
