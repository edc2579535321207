"""`SodaSaver`: LangGraph's interface, on direct reads and queued writes."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from soda_state.client.client import DEFAULT_TIMEOUT_SECONDS, Client
from soda_state.contrib.langgraph.commands import (
    CheckpointContent,
    ClearThread,
    CopyThread,
    DeleteThreadRuns,
    PruneThreads,
    SaveCheckpoints,
)
from soda_state.contrib.langgraph.saver import listing, runs, translation
from soda_state.contrib.langgraph.saver.outbox import Outbox
from soda_state.contrib.langgraph.saver.recent import RecentValues
from soda_state.contrib.langgraph.saver.translation import CheckpointKey, SaveEncoder
from soda_state.contrib.langgraph.store import rows
from soda_state.contrib.langgraph.store.sending import Readers, refuse_remote
from soda_state.errors import Rejected
from soda_state.project.folder import Project, default_home


class SodaSaver(BaseCheckpointSaver[str]):
    """Keeps a graph's checkpoints in a project. For sync and async graphs, threads and processes.

    A turn that another turn overtook, or whose thread was cleared, raises `Rejected` with the code
    `conflict`.
    """

    def __init__(
        self, client: Client, project: Project, serde: SerializerProtocol | None = None
    ) -> None:
        # LangGraph's own default imports and calls whatever type a checkpoint names.
        super().__init__(serde=serde or JsonPlusSerializer(allowed_msgpack_modules=None))
        self._client = client
        self._readers = Readers(project)
        self._outbox = Outbox(client, self._readers)
        self._predictor = runs.CallPredictor()
        self._first_turns = runs.FirstTurns()
        self._recent = RecentValues()
        self._last_read: tuple[CheckpointKey, CheckpointContent] | None = None

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str] = ".",
        *,
        serde: SerializerProtocol | None = None,
        actor: str | None = None,
        home: str | os.PathLike[str] | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Self:
        """The saver of the project that `path` lies in, for `with` or `async with`.

        `serde` defaults to a serialiser that rebuilds only LangGraph's list of safe types. The
        other arguments are those of `Client.open`.
        """
        if home is None:
            refuse_remote()
        client = Client.open(path, actor=actor, home=home, timeout=timeout)
        state_home = default_home() if home is None else Path(home).absolute()
        return cls(client, Project(state_home, client.project_id), serde)

    def close(self) -> None:
        self._readers.close()  # First, since only a writer can checkpoint the write-ahead log.
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        key = CheckpointKey.of(config)
        with self._readers.snapshot() as db:
            if db and (row := rows.find(db, *key)):
                self._last_read = (CheckpointKey(row.thread, row.namespace, row.id), row.content())
                return translation.read_tuple(db, row, self.serde, self._recent)
            if not key.namespace:
                self._first_turns.begin(config, rows.count_clears(db, key.thread) if db else 0)
        return None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """The last to arrive comes first. No read stays open between two of them."""
        with self._readers.snapshot() as db:
            keys = listing.matching(db, config, filter, before, limit) if db else []
        for key in keys:
            if found := self.get_tuple(key.as_config()):
                yield found

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        with self._readers.snapshot() as db:
            if db and (row := rows.find(db, *CheckpointKey.of(config))):
                return translation.read_deltas(db, row, channels, self.serde)
        return {channel: {"writes": []} for channel in channels}

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        parent, encoder = CheckpointKey.of(config), SaveEncoder(self.serde, self._recent)
        may_share = parent.id and checkpoint["channel_values"].keys() - new_versions.keys()
        earlier = self._earlier(parent) if may_share else None
        unchanged = translation.unchanged_since(earlier, checkpoint, new_versions)
        command = SaveCheckpoints(
            parent.thread,
            [encoder.checkpoint(config, checkpoint, metadata, unchanged)],
            follows=runs.follows(config, metadata),
            within=(metadata.get("parents") or {}).get(""),
            clears_seen=self._first_turns.take_clears_seen(config),
        )
        key = parent._replace(id=checkpoint["id"])
        may_linger = self._predictor.expects_writes(config, checkpoint, metadata)
        self._outbox.send_checkpoint(key, command, encoder.chunks, may_linger=may_linger)
        return key.as_config()

    def _earlier(self, key: CheckpointKey) -> CheckpointContent | None:
        """A turn's first checkpoint follows the one that it has just read."""
        last = self._last_read
        return last[1] if last and last[0] == key else self._outbox.content_of(key)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        key, encoder = CheckpointKey.of(config), SaveEncoder(self.serde, self._recent)
        on_repeat = runs.on_repeat(config, writes, task_path)
        if encoded := encoder.writes(key, writes, task_id, task_path, on_repeat):
            may_linger = self._predictor.expects_checkpoint(config, writes)
            self._outbox.send_writes(key, encoded, encoder.chunks, may_linger=may_linger)

    def delete_thread(self, thread_id: str) -> None:
        self._client.call(ClearThread(str(thread_id)))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        if run_ids:
            self._client.call(DeleteThreadRuns([*_ids("run_ids", run_ids)]))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._client.call(CopyThread(str(source_thread_id), str(target_thread_id)))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        threads = [*_ids("thread_ids", thread_ids)]
        if strategy == "delete":
            for thread in threads:
                self.delete_thread(thread)
        elif strategy != "keep_latest":
            raise Rejected("invalid", f"The strategy is keep_latest or delete, not {strategy!r}.")
        elif threads:
            self._client.call(PruneThreads(threads))

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Text that sorts with LangGraph's savers' versions, which imported threads hold."""
        return f"{int(str(current or 0).partition('.')[0]) + 1:032}"

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        rest = self.list(config, filter=filter, before=before, limit=limit)
        while found := await asyncio.to_thread(lambda: next(rest, None)):
            yield found

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        read = self.get_delta_channel_history
        return await asyncio.to_thread(read, config=config, channels=channels)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)


def _ids(name: str, given: Sequence[str]) -> Iterator[str]:
    if isinstance(given, str):  # Or "12" would delete from the threads "1" and "2".
        raise Rejected("invalid", f"{name} is a list, such as [{given!r}].")
    return map(str, given)
