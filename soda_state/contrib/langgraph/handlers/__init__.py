"""Saving, removing and viewing LangGraph's threads."""
