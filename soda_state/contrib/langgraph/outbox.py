"""Sending a turn's saves in as few commands as keep them safe: for a quick turn, one.

LangGraph saves in the background: each checkpoint after the one before, and a task's writes at any
moment. A run ends only when all those calls have returned, and raises what they raised.

- Writes mean nothing without their checkpoint. If they come first, they wait for it in a parcel.
- A call with writes may linger for a moment, as its parcel's keeper. The checkpoint's own call can
  then return, which lets the next checkpoint come, and the last one takes the others along.

So some call answers for every checkpoint, and no run ends with one unsaved or an error unheard.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

import msgspec

from soda_state.checkpoints import rows
from soda_state.checkpoints.chunks import Pieces
from soda_state.checkpoints.sending import Readers, with_pieces
from soda_state.client.client import Client
from soda_state.commands.base import MAX_COMMAND_BYTES
from soda_state.commands.threads import (
    Content,
    DeleteThreadRuns,
    Refusal,
    SaveCheckpoints,
    Write,
)
from soda_state.contrib.langgraph.translation import Place
from soda_state.errors import Rejected

# How long a checkpoint waits for writes, and writes for the next checkpoint.
_WRITES_SECONDS = 0.01  # A run that pauses before a node takes this much longer, so it is short.
_CHECKPOINT_SECONDS = 0.05
_MAX_LINGERING = 3  # Each holds one of the few threads that LangGraph or asyncio has.
_MAX_SHARED_BYTES = 1024 * 1024  # Larger parcels go alone, or together they could be too large.
_SEND_ALL_BYTES = 32 * 1024  # Sending so much costs less than asking which pieces are stored.
_ABANDONED_AFTER_SECONDS = 24 * 3600
_REFUSALS: dict[Refusal, str] = {
    "moved_on": "Another turn changed thread {!r} meanwhile",
    "cleared": "Thread {!r} was cleared meanwhile",
    "pieces_gone": "Thread {!r} was pruned meanwhile",
}


@dataclass
class _Parcel:
    """What is yet to be stored of one checkpoint."""

    place: Place
    save: SaveCheckpoints | None = None
    writes: list[Write] = field(default_factory=list)
    pieces: Pieces = field(default_factory=dict)
    has_keeper: bool = False
    delivery: Future[None] | None = None  # Once it is set, nothing more is added.
    since: float = field(default_factory=time.monotonic)


class Outbox:
    def __init__(self, client: Client, readers: Readers) -> None:
        self._client, self._readers = client, readers
        self._changed = threading.Condition()
        self._parcels: dict[Place, _Parcel] = {}
        self._lingering = 0

    def content_of(self, place: Place) -> Content | None:
        """A checkpoint's content, whether it is stored or still here."""
        if (parcel := self._parcels.get(place)) and parcel.save:
            return parcel.save.checkpoints[0].content
        with self._readers.snapshot() as db:
            row = rows.find(db, *place) if db else None
            return row.content() if row else None

    def send_checkpoint(
        self, place: Place, save: SaveCheckpoints, pieces: Pieces, *, may_linger: bool
    ) -> None:
        with self._changed:
            parcel = self._open_parcel(place)
            parcel.save = save
            parcel.pieces |= pieces
            is_small = sum(map(len, parcel.pieces.values())) < _MAX_SHARED_BYTES
            if may_linger and is_small:
                self._linger(lambda: parcel.has_keeper or parcel.delivery, _WRITES_SECONDS)
                if parcel.has_keeper:
                    return
        self._deliver(parcel)

    def send_writes(
        self, place: Place, writes: list[Write], pieces: Pieces, *, may_linger: bool
    ) -> None:
        with self._changed:
            parcel = self._open_parcel(place)
            parcel.writes += writes
            parcel.pieces |= pieces
            if may_linger and not parcel.has_keeper:
                parcel.has_keeper = True
                self._changed.notify_all()
                self._linger(lambda: parcel.delivery, _CHECKPOINT_SECONDS)
                parcel.has_keeper = False
        # Only now, so that either we see the checkpoint or its sender sees these writes.
        if parcel.delivery or self.content_of(place):
            self._deliver(parcel)

    def _open_parcel(self, place: Place) -> _Parcel:
        while place in self._parcels and self._parcels[place].delivery:
            self._changed.wait()
        if place not in self._parcels:
            self._parcels[place] = _Parcel(place)
            # The oldest may be of a turn that failed, whose checkpoint will never come.
            oldest = next(iter(self._parcels.values()))
            if time.monotonic() - oldest.since > _ABANDONED_AFTER_SECONDS and not oldest.save:
                del self._parcels[oldest.place]
        return self._parcels[place]

    def _linger(self, condition: Callable[[], object], seconds: float) -> None:
        self._lingering += 1
        try:
            has_room = self._lingering <= _MAX_LINGERING
            self._changed.wait_for(condition, seconds if has_room else 0)
        finally:
            self._lingering -= 1

    def _deliver(self, parcel: _Parcel) -> None:
        """Send it with its unsent ancestors, or wait for whoever is sending it."""
        ours: Future[None] = Future()
        chain: list[_Parcel] = []
        with self._changed:
            link: _Parcel | None = parcel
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
                    self._parcels.pop(sent.place, None)
                self._changed.notify_all()

    def _parent_of(self, parcel: _Parcel) -> _Parcel | None:
        parent_id = parcel.save.checkpoints[0].parent_id if parcel.save else None
        return self._parcels.get(parcel.place._replace(id=parent_id))

    def _send(self, chain: list[_Parcel]) -> None:
        thread = chain[0].place.thread
        first = next((parcel.save for parcel in chain if parcel.save), SaveCheckpoints(thread))
        command = SaveCheckpoints(thread, follows=first.follows, within=first.within)
        pieces: Pieces = {}
        for parcel in chain:
            command.checkpoints += parcel.save.checkpoints if parcel.save else ()
            command.writes += parcel.writes
            pieces |= parcel.pieces
        refusal = self._call(command, pieces)
        if refusal == "pieces_gone":  # A prune took a piece that was there when we looked.
            refusal = self._call(command, pieces)
        if refusal == "cleared":
            # Its text has passed through the queue's file, which any deletion scrubs.
            self._client.call(DeleteThreadRuns([]))
        if refusal:
            raise Rejected(
                "conflict",
                f"{_REFUSALS[refusal].format(thread)}, so this turn was not saved. "
                "Take it again to continue from the thread as it is now.",
            )

    def _call(self, command: SaveCheckpoints, pieces: Pieces) -> Refusal | None:
        if sum(map(len, pieces.values())) <= _SEND_ALL_BYTES:
            complete = msgspec.structs.replace(command, pieces=list(pieces.items()))
        else:
            with self._readers.snapshot() as db:
                complete = with_pieces(db, command, pieces)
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
