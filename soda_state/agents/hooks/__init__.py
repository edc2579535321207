"""What `soda-state hook` does. `main` and `session` import almost nothing, to start fast."""
