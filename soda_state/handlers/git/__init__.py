"""Branches, commits, merges and worktrees."""
