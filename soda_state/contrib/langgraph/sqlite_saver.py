"""Reading a `SqliteSaver` file as save commands. Values are split, never deserialised."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from soda_state.contrib.langgraph.commands import Checkpoint, SaveCheckpoints, Write
from soda_state.contrib.langgraph.store.chunks import Chunks, split
from soda_state.contrib.langgraph.store.sending import describe
from soda_state.errors import Rejected
from soda_state.system import sqlite

Key = tuple[str, str]  # A namespace and a checkpoint's id.

_BATCH_CHECKPOINTS, _BATCH_BYTES = 100, 4 * 1024 * 1024
# `SqliteSaver` copies `configurable` into the metadata, where only names tell the two apart.
_SECRET = re.compile(r"key|token|secret|passw|credential|auth(?!or($|s|_))", re.IGNORECASE)

_fields = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode


class SqliteSaverFile:
    """One snapshot of the file, which is only read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.secrets: set[str] = set()  # The metadata keys that were left out.
        with self._explained():
            self._db = sqlite.connect(path.absolute(), read_only=True)
            self._db.execute("BEGIN")
            columns = {row[1] for row in self._db.execute("PRAGMA table_info(writes)")}
        self._task_path = "task_path" if "task_path" in columns else "''"

    def close(self) -> None:
        self._db.close()

    def threads(self) -> dict[str, list[Key]]:
        """Each thread's checkpoints, in the order that `SqliteSaver` shows them."""
        found: dict[str, list[Key]] = {}
        select = "SELECT thread_id, checkpoint_ns, checkpoint_id FROM checkpoints ORDER BY 3"
        with self._explained():
            for thread, namespace, id in self._db.execute(select):
                found.setdefault(thread, []).append((namespace, id))
        return found

    def saves(self, thread: str, keys: list[Key]) -> Iterator[tuple[SaveCheckpoints, Chunks]]:
        save, size = SaveCheckpoints(thread, follows="anything"), 0
        chunks: Chunks = {}
        for count, key in enumerate(keys, 1):
            with self._explained(f" (checkpoint {key[1]} of thread {thread!r})"):
                checkpoint = self._checkpoint(thread, key, chunks)
                writes = self._writes(thread, key, chunks)
            save.checkpoints.append(checkpoint)
            save.writes += writes
            size += len(msgspec.msgpack.encode((checkpoint, writes)))
            is_full = size + sum(map(len, chunks.values())) >= _BATCH_BYTES
            if is_full or len(save.checkpoints) == _BATCH_CHECKPOINTS or count == len(keys):
                yield save, chunks
                save, size, chunks = SaveCheckpoints(thread, follows="anything"), 0, {}

    def _checkpoint(self, thread: str, key: Key, chunks: Chunks) -> Checkpoint:
        parent_id, type_name, data, stored = self._db.execute(
            "SELECT parent_checkpoint_id, type, checkpoint, metadata FROM checkpoints "
            "WHERE (thread_id, checkpoint_ns, checkpoint_id) = (?, ?, ?)",
            (thread, *key),
        ).fetchone()
        place, metadata = (*key, parent_id or None), self._without_secrets(stored)
        if type_name != "msgpack":  # If encrypted, say, its channels cannot be separated.
            return describe(place, metadata, split((type_name, data), chunks), {}, None)
        fields = _fields(data)
        values = _fields(fields["channel_values"]).items()
        channels = {name: split((type_name, bytes(value)), chunks) for name, value in values}
        frame = split((type_name, msgspec.msgpack.encode({**fields, "channel_values": {}})), chunks)
        return describe(place, metadata, frame, channels, _fields(fields["channel_versions"]))

    def _writes(self, thread: str, key: Key, chunks: Chunks) -> list[Write]:
        found = self._db.execute(
            f"SELECT task_id, {self._task_path}, idx, channel, type, value FROM writes "
            "WHERE (thread_id, checkpoint_ns, checkpoint_id) = (?, ?, ?)",
            (thread, *key),
        )
        return [
            Write(*key, task_id, task_path, position, channel, split((type_name, data), chunks))
            for task_id, task_path, position, channel, type_name, data in found
        ]

    def _without_secrets(self, stored: bytes | None) -> dict[str, Any]:
        metadata = dict(json.loads(stored or "{}"))
        secrets = {k for k, v in metadata.items() if isinstance(v, str) and _SECRET.search(k)}
        self.secrets |= secrets
        return {name: value for name, value in metadata.items() if name not in secrets}

    @contextmanager
    def _explained(self, where: str = "") -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError, TypeError, KeyError) as error:
            raise Rejected(
                "bad_file",
                f"{self.path} cannot be read as a file of LangGraph's SqliteSaver{where}: {error}. "
                "Check that it is the right file, and a whole copy.",
            ) from error
