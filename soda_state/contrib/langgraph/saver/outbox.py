"""Sending a turn's saves in as few commands as keep them safe: for a quick turn, one.

LangGraph saves in the background: each checkpoint after the one before, and a task's writes at any
moment. A run ends only when all those calls have returned, and raises what they raised.

- Writes cannot be stored without their checkpoint. If they come first, they are buffered.
- A call with writes may linger briefly, and takes over sending their checkpoint. The checkpoint's
  own call can then return, so the next checkpoint can come. The last one is sent with the others.

So some call waits for every checkpoint, and no run ends with one unsaved or an error unreported.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

import msgspec

from soda_state.client.client import Client
from soda_state.commands.base import MAX_COMMAND_BYTES
from soda_state.contrib.langgraph.commands import (
    CheckpointContent,
    DeleteThreadRuns,
    Refusal,
    SaveCheckpoints,
    Write,
)
from soda_state.contrib.langgraph.saver.translation import CheckpointKey
from soda_state.contrib.langgraph.store import rows
from soda_state.contrib.langgraph.store.chunks import Chunks
from soda_state.contrib.langgraph.store.sending import Readers, with_chunks
from soda_state.errors import Rejected

# How long a checkpoint waits for writes, and writes for the next checkpoint.
_WRITES_SECONDS = 0.01  # A run that pauses before a node takes this much longer, so it is short.
_CHECKPOINT_SECONDS = 0.05
_MAX_LINGERING = 3  # Each holds one of the few threads that LangGraph or asyncio has.
_MAX_SHARED_BYTES = 1024 * 1024  # Larger saves are sent alone, or a batch could be too large.
_SEND_ALL_BYTES = 32 * 1024  # Sending this much costs less than a lookup of stored chunks.
_ABANDONED_AFTER_SECONDS = 24 * 3600
_REFUSALS: dict[Refusal, str] = {
    "moved_on": "Another turn changed thread {!r} meanwhile",
    "cleared": "Thread {!r} was cleared meanwhile",
    "pieces_gone": "Thread {!r} was pruned meanwhile",
}


@dataclass
class _PendingSave:
    """The unsent data of one checkpoint."""

    key: CheckpointKey
    save: SaveCheckpoints | None = None
    writes: list[Write] = field(default_factory=list)
    chunks: Chunks = field(default_factory=dict)
    has_waiter: bool = False
    delivery: Future[None] | None = None  # Once it is set, nothing more is added.
    since: float = field(default_factory=time.monotonic)


class Outbox:
    def __init__(self, client: Client, readers: Readers) -> None:
        self._client, self._readers = client, readers
        self._changed = threading.Condition()
        self._pending: dict[CheckpointKey, _PendingSave] = {}
        self._lingering = 0

    def content_of(self, key: CheckpointKey) -> CheckpointContent | None:
        """A checkpoint's content, whether it is stored or still here."""
        if (pending := self._pending.get(key)) and pending.save:
            return pending.save.checkpoints[0].content
        with self._readers.snapshot() as db:
            row = rows.find(db, *key) if db else None
            return row.content() if row else None

    def send_checkpoint(
        self, key: CheckpointKey, save: SaveCheckpoints, chunks: Chunks, *, may_linger: bool
    ) -> None:
        with self._changed:
            pending = self._get_or_create(key)
            pending.save = save
            pending.chunks |= chunks
            is_small = sum(map(len, pending.chunks.values())) < _MAX_SHARED_BYTES
            if may_linger and is_small:
                self._linger(lambda: pending.has_waiter or pending.delivery, _WRITES_SECONDS)
                if pending.has_waiter:
                    return
        self._deliver(pending)

    def send_writes(
        self, key: CheckpointKey, writes: list[Write], chunks: Chunks, *, may_linger: bool
    ) -> None:
        with self._changed:
            pending = self._get_or_create(key)
            pending.writes += writes
            pending.chunks |= chunks
            if may_linger and not pending.has_waiter:
                pending.has_waiter = True
                self._changed.notify_all()
                self._linger(lambda: pending.delivery, _CHECKPOINT_SECONDS)
                pending.has_waiter = False
        # Only now, so that either we see the checkpoint or its sender sees these writes.
        if pending.delivery or self.content_of(key):
            self._deliver(pending)

    def _get_or_create(self, key: CheckpointKey) -> _PendingSave:
        while key in self._pending and self._pending[key].delivery:
            self._changed.wait()
        if key not in self._pending:
            self._pending[key] = _PendingSave(key)
            # The oldest may be of a turn that failed, whose checkpoint will never come.
            oldest = next(iter(self._pending.values()))
            if time.monotonic() - oldest.since > _ABANDONED_AFTER_SECONDS and not oldest.save:
                del self._pending[oldest.key]
        return self._pending[key]

    def _linger(self, condition: Callable[[], object], seconds: float) -> None:
        self._lingering += 1
        try:
            has_room = self._lingering <= _MAX_LINGERING
            self._changed.wait_for(condition, seconds if has_room else 0)
        finally:
            self._lingering -= 1

    def _deliver(self, pending: _PendingSave) -> None:
        """Send it with its unsent ancestors, or wait for whoever is sending it."""
        ours: Future[None] = Future()
        chain: list[_PendingSave] = []
        with self._changed:
            link: _PendingSave | None = pending
            while link and link.delivery is None:
                link.delivery = ours
                chain.insert(0, link)
                link = self._parent_of(link)
        try:
            if link and link.delivery and link.delivery is not ours:
                link.delivery.result()
            if chain:
                self._send(chain)
            ours.set_result(None)
        except BaseException as error:
            ours.set_exception(error)
            raise
        finally:
            with self._changed:
                for sent in chain:
                    self._pending.pop(sent.key, None)
                self._changed.notify_all()

    def _parent_of(self, pending: _PendingSave) -> _PendingSave | None:
        parent_id = pending.save.checkpoints[0].parent_id if pending.save else None
        return self._pending.get(pending.key._replace(id=parent_id))

    def _send(self, chain: list[_PendingSave]) -> None:
        thread = chain[0].key.thread
        first = next((pending.save for pending in chain if pending.save), SaveCheckpoints(thread))
        command = msgspec.structs.replace(first, checkpoints=[], writes=[])
        chunks: Chunks = {}
        for pending in chain:
            command.checkpoints += pending.save.checkpoints if pending.save else ()
            command.writes += pending.writes
            chunks |= pending.chunks
        refusal = self._call(command, chunks)
        if refusal == "pieces_gone":  # A prune took a chunk that was there when we looked.
            refusal = self._call(command, chunks)
        if refusal == "cleared":
            # Its text has passed through the queue's file, which any deletion scrubs.
            self._client.call(DeleteThreadRuns([]))
        if refusal:
            raise Rejected(
                "conflict",
                f"{_REFUSALS[refusal].format(thread)}, so this turn was not saved. "
                "Retry it to continue from the thread as it is now.",
            )

    def _call(self, command: SaveCheckpoints, chunks: Chunks) -> Refusal | None:
        if sum(map(len, chunks.values())) <= _SEND_ALL_BYTES:
            complete = msgspec.structs.replace(command, pieces=list(chunks.items()))
        else:
            with self._readers.snapshot() as db:
                complete = with_chunks(db, command, chunks)
        try:
            return self._client.call(complete).refusal
        except Rejected as error:
            if error.code != "too_large":
                raise
            raise Rejected(
                "too_large",
                f"One step may add {MAX_COMMAND_BYTES >> 20} MiB to a thread at most. Keep large "
                "data in files, and their paths in the state.",
            ) from None
