"""Runs and their iterations."""
