"""A cache of the long values that a saver stored last, which the next turn will read."""

import threading

from soda_state.contrib.langgraph.commands import Value

_MAX_BYTES = 16 * 1024 * 1024

Serialised = tuple[str, bytes]


class RecentValues:
    """One value for each channel of a thread. It is matched by digest, so it cannot be stale."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: dict[tuple[str, str], tuple[Value, Serialised]] = {}
        self._size = 0

    def get(self, thread: str, channel: str, value: Value) -> Serialised | None:
        found = self._values.get((thread, channel))
        return found[1] if found and found[0] == value else None

    def keep(self, thread: str, channel: str, value: Value, serialised: Serialised) -> None:
        with self._lock:
            self._drop((thread, channel))
            self._values[thread, channel] = (value, serialised)
            self._size += len(serialised[1])
            while self._size > _MAX_BYTES:
                self._drop(next(iter(self._values)))

    def _drop(self, key: tuple[str, str]) -> None:
        if found := self._values.pop(key, None):
            self._size -= len(found[1][1])
