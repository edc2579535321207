"""Coding agents: setting them up, naming them, and answering their hooks."""
