"""Speed, measured beside a peer in the same run. `make bench` runs every suite."""
