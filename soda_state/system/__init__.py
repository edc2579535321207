"""Careful use of the operating system. Nothing here knows about projects or commands."""
