"""Between LangGraph's objects and the store's rows."""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from soda_state.contrib.langgraph import commands
from soda_state.contrib.langgraph.commands import CheckpointContent, OnRepeat, Value, Write
from soda_state.contrib.langgraph.saver.recent import RecentValues
from soda_state.contrib.langgraph.store import chunks, rows, sending
from soda_state.errors import Rejected


class CheckpointKey(NamedTuple):
    thread: str
    namespace: str
    id: str | None

    @classmethod
    def of(cls, config: RunnableConfig) -> "CheckpointKey":
        given = config.get("configurable") or {}
        if given.get("thread_id") is None:
            raise Rejected("invalid", 'Name a thread: {"configurable": {"thread_id": "..."}}.')
        id = str(given["checkpoint_id"]) if given.get("checkpoint_id") else None
        return cls(str(given["thread_id"]), given.get("checkpoint_ns") or "", id)

    def as_config(self) -> RunnableConfig:
        names = ("thread_id", "checkpoint_ns", "checkpoint_id")
        return {"configurable": dict(zip(names, self, strict=True))}


class SaveEncoder:
    """Serialises what one save holds, and gathers its chunks."""

    def __init__(self, serde: SerializerProtocol, recent: RecentValues) -> None:
        self._serde, self._recent = serde, recent
        self.chunks: chunks.Chunks = {}

    def checkpoint(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        unchanged: Mapping[str, Value],
    ) -> commands.Checkpoint:
        parent, versions = CheckpointKey.of(config), checkpoint.get("channel_versions") or {}
        channels = {
            name: unchanged.get(name)
            or self._channel(parent.thread, name, value, versions.get(name))
            for name, value in checkpoint["channel_values"].items()
        }
        return sending.describe(
            (parent.namespace, checkpoint["id"], parent.id),
            # Not from `configurable`, which is where callers put keys and tokens.
            get_checkpoint_metadata({"metadata": config.get("metadata") or {}}, metadata),
            self._value({**checkpoint, "channel_values": {}}),
            channels,
            versions,
        )

    def writes(
        self,
        key: CheckpointKey,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str,
        on_repeat: OnRepeat,
    ) -> list[Write]:
        if key.id is None:
            raise Rejected("invalid", "Pending writes need the checkpoint_id that they belong to.")
        task = (key.namespace, key.id, str(task_id), task_path)
        return [
            Write(*task, WRITES_IDX_MAP.get(channel, index), channel, self._value(value), on_repeat)
            for index, (channel, value) in enumerate(writes)
        ]

    def _value(self, value: object) -> Value:
        return chunks.split(self._serde.dumps_typed(value), self.chunks)

    def _channel(self, thread: str, name: str, value: object, version: object) -> Value:
        type_name, data = self._serde.dumps_typed(value)
        serialised = (type_name, bytes(data))  # A bytearray comes as the caller's own.
        stored = chunks.split(serialised, self.chunks)
        if stored.digests:
            stored.version = None if version is None else str(version)
            self._recent.keep(thread, name, stored, serialised)
        return stored


def unchanged_since(
    parent: CheckpointContent | None, checkpoint: Checkpoint, new_versions: ChannelVersions
) -> dict[str, Value]:
    """The parent's long values that need not be serialised again."""
    versions = checkpoint.get("channel_versions") or {}
    return {
        name: value
        for name, value in (parent.channels if parent else {}).items()
        if name in versions and name not in new_versions and value.version == str(versions[name])
    }


def read_tuple(
    db: sqlite3.Connection, row: rows.CheckpointRow, serde: SerializerProtocol, recent: RecentValues
) -> CheckpointTuple:
    def load(value: Value, channel: str = "") -> Any:
        at_hand = recent.get(row.thread, channel, value)
        return serde.loads_typed(at_hand or chunks.join(db, row.thread, value))

    content, key = row.content(), CheckpointKey(row.thread, row.namespace, row.id)
    checkpoint = load(content.frame)
    checkpoint["channel_values"] |= {name: load(v, name) for name, v in content.channels.items()}
    metadata: Any = row.metadata()
    return CheckpointTuple(
        key.as_config(),
        checkpoint,
        metadata,
        key._replace(id=row.parent_id).as_config() if row.parent_id else None,
        [(task, channel, load(value)) for task, channel, value in rows.writes_of(db, row)],
    )


def read_deltas(
    db: sqlite3.Connection,
    row: rows.CheckpointRow,
    channels: Sequence[str],
    serde: SerializerProtocol,
) -> dict[str, DeltaChannelHistory]:
    """Each channel's writes since its nearest stored value, loading nothing else on the way."""

    def load(value: Value) -> Any:
        return serde.loads_typed(chunks.join(db, row.thread, value))

    histories: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
    unseeded = set(channels)
    for ancestor in rows.ancestors(db, row):
        if not unseeded:
            break
        for task, channel, value in reversed(rows.writes_of(db, ancestor)):
            if channel in unseeded:
                histories[channel]["writes"].append((task, channel, load(value)))
        content = ancestor.content()
        seeds = {name: load(value) for name, value in content.channels.items() if name in unseeded}
        if content.frame.type != "msgpack":  # An import may have had to leave the values inside.
            seeds |= load(content.frame)["channel_values"]
        for channel in unseeded & seeds.keys():
            histories[channel]["seed"] = seeds[channel]
            unseeded.remove(channel)
    for history in histories.values():
        history["writes"].reverse()
    return histories
