"""Integrations and programs built on the client."""
