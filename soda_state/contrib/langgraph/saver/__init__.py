"""A LangGraph checkpoint saver whose writes go through the queue."""

from soda_state.errors import needs_extra

with needs_extra("langgraph"):
    from soda_state.contrib.langgraph.saver.saver import SodaSaver

__all__ = ["SodaSaver"]
