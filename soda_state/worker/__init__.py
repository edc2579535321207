"""`soda-state worker`: the long-running writer of every project in a home."""
