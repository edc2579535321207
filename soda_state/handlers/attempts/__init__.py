"""From claim to landed. Each slow step is a preparation; the writer only verifies and records."""
