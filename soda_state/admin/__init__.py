"""Checking, backing up and restoring a project. None of it goes through the queue."""
