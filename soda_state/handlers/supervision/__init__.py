"""The queries that a supervisor asks."""
