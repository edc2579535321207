"""The ways in for people and other programs, all derived from the definitions in `commands`."""
