"""Full-text search. Queries maintain the index, so it costs the writer nothing."""
