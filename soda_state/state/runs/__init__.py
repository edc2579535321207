"""Runs and their iterations."""

from soda_state.state.runs import iterations, lifecycle, store

__all__ = ["iterations", "lifecycle", "store"]
