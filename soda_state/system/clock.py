"""Timestamps as we store them: UTC, in ISO 8601, so that they sort as text."""

import time
from functools import lru_cache


def timestamp(epoch_seconds: float) -> str:
    seconds, microseconds = divmod(round(epoch_seconds * 1e6), 1_000_000)
    return f"{_whole(seconds)}.{microseconds:06d}Z"


@lru_cache(maxsize=8)  # Formatting a date costs more than storing an output.
def _whole(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
