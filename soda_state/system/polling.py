"""Waiting for something that gives no notice when it happens."""

import time
from collections.abc import Callable

_INTERVAL_SECONDS = 0.01


def poll(condition: Callable[[], object], seconds: float) -> bool:
    """Whether the condition came true in time. It is tried at least once."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_INTERVAL_SECONDS)
    return True
