"""Huey on our queue file, with messages that stay until they are acknowledged."""

import sqlite3

import huey.registry
from huey.storage import SqliteStorage

from soda_state.queue import message
from soda_state.queue.storage import Message, QueueFile


class KeepingStorage(SqliteStorage):  # type: ignore[misc]
    """Huey's own storage deletes a task as it hands it out, so a killed consumer loses it."""

    def __init__(self, name: str, file: QueueFile) -> None:
        self._file = file
        self.owed = range(0)  # Positions that are done, and have yet to be acknowledged.
        super().__init__(name, filename=str(file.path), create_tables=False)

    def _create_connection(self) -> sqlite3.Connection:
        return self._file.db

    def enqueue(self, data: bytes, priority: float | None = None) -> None:
        self._file.put(data)
        self._file.sync()

    def reserve(self) -> tuple[bytes | None, int | None]:
        return next(((m.data, m.position) for m in self.reserve_many(1)), (None, None))

    def reserve_many(self, limit: int) -> list[Message]:
        return self._file.peek(limit, after=self.owed[-1] if self.owed else 0)

    def ack(self, receipt: int) -> None:
        """Acknowledge this message and all before it."""
        self._file.remove_through(receipt)
        self.owed = range(0)

    def ack_later(self, first: int, last: int) -> None:
        self.owed = range(self.owed.start if self.owed else first, last + 1)


class MessagePackSerializer:
    """Stands in for Huey's pickle, which would run whatever a message told it to."""

    def serialize(self, sent: huey.registry.Message) -> bytes:
        return message.pack(sent.args[0])

    def deserialize(self, data: bytes) -> huey.registry.Message:
        found = message.unpack(data)
        return huey.registry.Message(found.id, message.TASK, args=(found,))
