"""The modules that register this package's handlers."""

from soda_state.state.runs import iterations, lifecycle, store

__all__ = ["iterations", "lifecycle", "store"]
