"""Noticing that a file or folder has changed, for the cost of one `stat`."""

import os

Stamp = tuple[int, int, int] | None


def stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
