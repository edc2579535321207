"""Full-text search. Searchers keep the index themselves, so it costs the writer nothing."""

from soda_state.state.search import query

__all__ = ["query"]
