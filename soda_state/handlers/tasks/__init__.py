"""Tasks: one set of handlers over two trackers."""
