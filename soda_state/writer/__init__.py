"""The one writer: whoever holds a project's lock applies its queue with this code."""
