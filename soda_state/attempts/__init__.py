"""Attempts: their rows, their worktrees, the landing queue and checks."""
