"""Timestamps as we store them: UTC, in ISO 8601, so that they sort as text."""

import time
from functools import lru_cache

DAY_SECONDS = 86400


def timestamp(epoch_seconds: float) -> str:
    return f"{_whole(epoch_seconds // 1)}.{str(int(epoch_seconds % 1 * 1e6)).zfill(6)}Z"


@lru_cache(maxsize=8)  # Formatting a date costs more than storing an output.
def _whole(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
