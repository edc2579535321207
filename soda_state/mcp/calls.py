"""Calls that outlast a client's timeout. They go on, and the same call again picks them up."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from soda_state.client.preparing import on_progress
from soda_state.commands.attempts import BeginTask
from soda_state.commands.base import Query, Request
from soda_state.commands.parsing import encode_args
from soda_state.commands.receipt import Receipt
from soda_state.errors import StillQueued

_MAX_THREADS = 64
_SOONEST_RETRY_SECONDS = 1.0  # Equal calls that come closer together are meant as two.
_FORGET_SECONDS = 3600.0


class ToolCall(NamedTuple):
    request: Request[Any]
    id: str | None
    actor: str


@dataclass(eq=False)
class _Unanswered:
    call: ToolCall
    args: bytes
    sending: "asyncio.Future[Receipt]" = field(init=False)
    progress: str = "Waiting for its turn"
    waiters: int = 0
    asked_at: float = field(default_factory=time.monotonic)

    def is_retried_by(self, call: ToolCall, args: bytes) -> bool:
        first = self.call
        if (call.request.kind, call.actor, args) != (first.request.kind, first.actor, self.args):
            return False
        if call.id is not None:
            return call.id == first.id
        return not self.waiters or time.monotonic() - self.asked_at > _SOONEST_RETRY_SECONDS

    def is_outdated_by(self, call: ToolCall) -> bool:
        """Once an actor has begun its next task, a bare `task_land` is no retry of the last one."""
        is_done = self.sending.done()
        if is_done and time.monotonic() - self.asked_at > _FORGET_SECONDS:
            return True
        # A begin waits for its actor's landing, whose thread may still be handing in the receipt.
        has_ended = is_done or isinstance(call.request, BeginTask)
        is_own = call.actor == self.call.actor
        return has_ended and is_own and _is_prepared(call) and _is_prepared(self.call)


class Calls:
    """Remembers each command, with the id that it was given, until its receipt is handed over."""

    def __init__(self, send: Callable[[ToolCall], Receipt], answer_seconds: float) -> None:
        self._send = send
        self._answer_seconds = answer_seconds
        self._threads = ThreadPoolExecutor(_MAX_THREADS, "soda-state")
        self._unanswered: list[_Unanswered] = []

    async def receipt(self, call: ToolCall, seconds_used: float = 0) -> Receipt:
        """Cancelling this leaves the command running, for a retry to find."""
        args = encode_args(call.request)
        retried = next((each for each in self._unanswered if each.is_retried_by(call, args)), None)
        was_finished = retried is not None and _has_receipt(retried)
        entry = retried or self._begin(call, args)
        if retried and retried.sending.done() and not was_finished:
            self._start(entry)
        entry.waiters += 1
        entry.asked_at = time.monotonic()
        try:
            await asyncio.wait([entry.sending], timeout=self._answer_seconds - seconds_used)
        finally:
            entry.waiters -= 1
        if not entry.sending.done():
            return _still_running(entry)
        receipt = entry.sending.result()
        if _has_receipt(entry) and entry in self._unanswered:
            self._forget(entry)
        if retried and call.id is None and receipt.error and receipt.error.details.get("edited"):
            # The earlier call's files were out of date, and this one asks for the present ones.
            return await self.receipt(call, time.monotonic() - entry.asked_at)
        if was_finished:
            receipt.warnings.append("This answers your earlier call, which had timed out.")
        return receipt

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _begin(self, call: ToolCall, args: bytes) -> _Unanswered:
        if isinstance(call.request, Query):  # Asking again gives a newer answer, and does no harm.
            entry = _Unanswered(call, args)
        else:
            id = os.urandom(16).hex() if call.id is None else call.id
            entry = _Unanswered(call._replace(id=id), args)
            self._unanswered.append(entry)
        self._start(entry)
        return entry

    def _forget(self, answered: _Unanswered) -> None:
        place = self._unanswered.index(answered)
        self._unanswered[: place + 1] = [
            each for each in self._unanswered[:place] if not each.is_outdated_by(answered.call)
        ]

    def _start(self, entry: _Unanswered) -> None:
        def send() -> Receipt:
            on_progress.set(lambda step: setattr(entry, "progress", step))
            return self._send(entry.call)

        entry.sending = asyncio.wrap_future(self._threads.submit(send))


def _is_prepared(call: ToolCall) -> bool:
    return getattr(call.request, "prepared", False)


def _has_receipt(entry: _Unanswered) -> bool:
    sending = entry.sending
    return sending.done() and not sending.exception() and sending.result().status != "queued"


def _still_running(entry: _Unanswered) -> Receipt:
    kind = entry.call.request.kind
    message = (
        f"This is still running, and goes on. {entry.progress}. To wait for its result, call "
        f"{kind.replace('.', '_')} again with the same arguments: it is not done twice."
    )
    return Receipt.of_error(StillQueued("still_queued", message), entry.call.id, kind)
