"""The modules that register this package's handlers."""

from soda_state.state.git import branches, code, commits, merges, removal, switching, worktrees

__all__ = ["branches", "code", "commits", "merges", "removal", "switching", "worktrees"]
