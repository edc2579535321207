"""A project's journal as server-sent events. An event's id is its sequence number."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

import msgspec
from starlette.requests import Request
from starlette.responses import StreamingResponse

from soda_state.commands.base import Offset, about
from soda_state.commands.journal import Entry, FollowJournal, ListJournal
from soda_state.commands.messages import ListedMessage, ListMessages
from soda_state.commands.receipt import Problem
from soda_state.errors import Rejected, SodaError
from soda_state.web.gateway import Gateway
from soda_state.web.requests import read_options

_PAGE = 1000
_KEEP_ALIVE_SECONDS = 1.5  # The page takes a few seconds of silence for a hung server.


class StreamOptions(msgspec.Struct):
    after: Annotated[
        Offset | None, about("Start after this sequence number; by default, from now.")
    ] = None


async def event_stream(http: Request, gateway: Gateway) -> StreamingResponse:
    asked = _asked_start(http)
    newest = (await gateway.ask(ListJournal(limit=1))).entries
    last = newest[0].seq if newest else 0
    # A number beyond the last is from before a restore. Waiting for it would hide new events.
    after = last if asked is None else min(asked, last)
    return StreamingResponse(
        _events(gateway, after),
        media_type="text/event-stream",
        headers={"X-Accel-Buffering": "no"},  # Or nginx would hold events back.
    )


def _asked_start(http: Request) -> int | None:
    """The header wins, since a client that reconnects repeats its first URL."""
    after = read_options(http, StreamOptions).after
    if not (seen := http.headers.get("last-event-id")):
        return after
    if not (seen.isascii() and seen.isdigit() and len(seen) < 20):
        raise Rejected("invalid", "Last-Event-ID must be the sequence number of an event.")
    return int(seen)


async def _events(gateway: Gateway, after: int) -> AsyncIterator[bytes]:
    # An id with no data is no event, but gives a client that is cut off a place to resume from.
    yield b"id: %d\n\n" % after
    sent_at = time.monotonic()
    try:
        async with aclosing(gateway.notifier.changes()) as changes:
            async for _ in changes:
                is_behind = True
                while is_behind:
                    entries = (await gateway.ask(FollowJournal(after, _PAGE, 0))).entries
                    is_behind = len(entries) == _PAGE
                    if entries:
                        questions = (await gateway.ask(ListMessages(True, limit=_PAGE))).messages
                        yield b"".join(_event(entry, questions) for entry in entries)
                        after, sent_at = entries[-1].seq, time.monotonic()
                if time.monotonic() - sent_at > _KEEP_ALIVE_SECONDS:
                    yield b": still here\n\n"
                    sent_at = time.monotonic()
    except SodaError as error:
        yield b"event: error\ndata: %s\n\n" % msgspec.json.encode(Problem.of(error))


def _event(entry: Entry, open_questions: list[ListedMessage]) -> bytes:
    data = msgspec.structs.asdict(entry)
    if asked := [question for question in open_questions if question.command_id == entry.id]:
        data["questions"] = asked
    return b"id: %d\ndata: %s\n\n" % (entry.seq, msgspec.json.encode(data))
