"""Runs coding agents on the open tasks until the work is done."""
