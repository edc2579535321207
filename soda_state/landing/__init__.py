"""Attempts at tasks: their worktrees, handover, checks and landing, with their handlers."""
