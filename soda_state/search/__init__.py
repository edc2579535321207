"""Full-text search. Searchers keep the index themselves, so it costs the writer nothing."""
