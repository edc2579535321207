"""Git, through its command line."""

from soda_state.state.git import branches, code

__all__ = ["branches", "code"]
