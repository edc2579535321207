"""What each command and query does. `commands/memory.py` is handled in `handlers/memory.py`."""
