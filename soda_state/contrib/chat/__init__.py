"""A small chat with Kimi that remembers: the whole path from LangGraph to the writer, in use."""

from soda_state.errors import needs_extra

with needs_extra("chat"):
    # Third parties first, or a missing LangGraph would ask for its own extra, which is not enough.
    import langgraph.graph  # noqa: F401

    from soda_state.contrib.chat.console import run

__all__ = ["run"]
