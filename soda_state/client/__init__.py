"""How programs send commands and ask queries."""
