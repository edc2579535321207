"""Merging two versions of the tracker's files."""
