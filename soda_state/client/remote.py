"""The way to a writer on another machine: a Dramatiq queue out, and a reply from the relay back."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec

from soda_state.broker.protocol import MAX_FOLLOWING, AnyRequest, Ask, Call, Reply, Submit, Wait
from soda_state.broker.queue import QueueProducer
from soda_state.broker.redis import URL_VARIABLE, Broker
from soda_state.client.transport import still_queued
from soda_state.commands.base import MAX_SECONDS, WaitingQuery
from soda_state.commands.parsing import decode_args
from soda_state.commands.receipt import Receipt
from soda_state.errors import Busy, Failed, Rejected, SodaError, StillQueued
from soda_state.project.checkouts import as_id
from soda_state.queue.message import Envelope, Key, new_id
from soda_state.system.pool import Pool

POLL_SECONDS = 1.0
RETRY_SECONDS = 0.1
TRANSIT_SECONDS = 2.0  # What a reply is allowed, on top of the wait for the writer.
DISCOVERY_SECONDS = 15.0  # How long to wait for a Redis or a relay that was never seen.
_REMEMBERED = 10_000  # Submits, for reading ahead.
NO_RELAY = (
    "No relay serves this project, so commands stay in Redis. Start `soda-state relay` on the "
    "writer's machine, and check SODA_PROJECT against `soda-state project list` there."
)
_ONLY_IN_REDIS = "No relay has taken this command yet, and a crash of this Redis may lose it."
# These fill, read or save an attempt's folder, which a caller that stands in a clone has there.
_USE_THE_FOLDER = (
    "project.check",
    "task.begin",
    "task.block",
    "task.close",
    "task.hand_back",
    "task.land",
    "task.release",
    "task.renew",
    "task.request_review",
    "task.update",
)


class RemoteTransport:
    checkout: Path | None = None

    def __init__(self, broker: Broker, project_id: str, path: Path | None = None) -> None:
        """`path` is where the caller stands, which may be in a clone of the project."""
        self.project_id, self.path = project_id, path
        self._producers = Pool(lambda: QueueProducer(broker, project_id), delays_fork=False)
        self._broker, self._name = broker, new_id()
        self._is_durable: bool | None = None
        self._submitted: deque[Key] = deque(maxlen=_REMEMBERED)
        self._read_ahead: dict[Key, Receipt] = {}
        self._abandoned: dict[int, str] = {}  # Each thread's last call that it left unanswered.
        self._relay_seen_at = -math.inf
        self._has_reached_redis = self._is_closed = False

    @classmethod
    def from_environment(cls, path: Path | None = None) -> Self:
        broker = Broker.from_environment()
        if project_id := as_id(os.environ.get("SODA_PROJECT", "")):
            return cls(broker, project_id, path)
        raise Rejected(
            "invalid",
            f"With {URL_VARIABLE} set, SODA_PROJECT must be a project's id, as `soda-state project "
            f"list` shows it on the writer's machine. To work locally, unset {URL_VARIABLE}.",
        )

    def submit(self, envelope: Envelope, *, is_new: bool) -> Receipt:
        """Unless Redis is known to keep what it accepts, this waits until the relay has it."""
        can_forget, deadline = self._can_forget(), time.monotonic() + DISCOVERY_SECONDS
        wants_reply = can_forget or not is_new
        request = Submit(**_contents(envelope), client=self._name, wants_reply=wants_reply)
        queued = Receipt(envelope.id, envelope.kind, "queued", None, None, None)
        self._submitted.append(envelope.key())
        with self._producers.borrow() as producer:
            tag = self._send(producer, request, deadline)
            with suppress(SodaError):  # Redis has it, so an error would be untrue.
                if not self._has_relay(producer):
                    queued.warnings.append(NO_RELAY)
                elif can_forget:
                    while not (reply := self._receive(producer, request, tag, deadline)):
                        tag = self._send(producer, request, deadline)
                    return reply.receipt
                elif wants_reply and (reply := producer.receive(tag, TRANSIT_SECONDS)):
                    return reply.receipt
        if can_forget:
            queued.warnings.append(_ONLY_IN_REDIS)
        return queued

    def call(self, envelope: Envelope, timeout_seconds: float, *, is_new: bool) -> Receipt:
        if self.path and envelope.kind in _USE_THE_FOLDER:
            from soda_state.client import remote_folders  # Every other command is spared git.

            return remote_folders.call(self, self.path, envelope, timeout_seconds)
        return self.call_writer(envelope, timeout_seconds)

    def call_writer(self, envelope: Envelope, timeout_seconds: float) -> Receipt:
        def request(seconds: float, interim: Receipt | None) -> AnyRequest:
            if interim is None:
                return Call(**_contents(envelope), wait_seconds=seconds)
            return _wait_for(envelope.key(), seconds, [])

        try:
            return self._exchange(request, timeout_seconds).receipt
        except BaseException:
            self._abandoned[threading.get_ident()] = envelope.id
            raise

    def wait(self, key: Key, timeout_seconds: float) -> Receipt:
        """Tickets tend to be awaited in order, so one round trip fetches the next ones too."""
        if receipt := self._read_ahead.pop(key, None):
            return receipt
        following = self._submitted_after(key)
        reply = self._exchange(lambda left, _: _wait_for(key, left, following), timeout_seconds)
        if len(self._read_ahead) > 4 * MAX_FOLLOWING:
            self._read_ahead.clear()
        self._read_ahead.update(zip(following, reply.following, strict=False))
        return reply.receipt

    def ask(self, envelope: Envelope, timeout_seconds: float) -> Receipt:
        query = decode_args(envelope.kind, envelope.args)
        long_poll_seconds = query.wait_limit_seconds() if isinstance(query, WaitingQuery) else 0
        long_poll_until = time.monotonic() + long_poll_seconds
        after = [*self._abandoned.copy().values(), *([self._name] if self._submitted else [])]

        def request(seconds: float, interim: Receipt | None) -> AnyRequest:
            has_caught_up = interim is not None and interim.status == "applied"
            return Ask(
                **_contents(envelope),
                wait_seconds=seconds,
                after=[] if has_caught_up else after,
                long_poll_seconds=_left(long_poll_until),
            )

        return self._exchange(request, timeout_seconds, long_poll_seconds).receipt

    def close(self) -> None:
        self._is_closed = True
        self._producers.close()

    def _exchange(
        self,
        next_request: Callable[[float, Receipt | None], AnyRequest],
        timeout_seconds: float,
        long_poll_seconds: float = 0,
    ) -> Reply:
        """Send requests until one has a final reply. Each is made from the last interim one."""
        timeout_at = time.monotonic() + timeout_seconds
        deadline = timeout_at + long_poll_seconds
        interim: Receipt | None = None
        with self._producers.borrow() as producer:
            while True:
                request = next_request(_left(timeout_at), interim)
                reply = self._receive(
                    producer, request, self._send(producer, request, deadline), deadline
                )
                if reply is None:
                    continue
                interim = reply.receipt
                if not reply.is_final:
                    continue
                if interim.error and interim.error.code == "still_queued":
                    raise _still_queued(request, interim.error.message)
                return reply

    def _send(self, producer: QueueProducer, request: AnyRequest, deadline: float) -> bytes:
        """Sending twice is safe, since the writer knows a command by its id."""
        if not self._has_reached_redis:
            deadline = min(deadline, time.monotonic() + DISCOVERY_SECONDS)
        while True:
            try:
                tag = producer.send(request)
            except Failed as error:
                if not isinstance(error, Busy) or self._is_over(deadline):
                    raise _undelivered(request, error) from None
                time.sleep(RETRY_SECONDS)
            else:
                self._has_reached_redis = True
                return tag

    def _receive(
        self, producer: QueueProducer, request: AnyRequest, tag: bytes, deadline: float
    ) -> Reply | None:
        """None means that the request or its reply was lost, and it should be sent again."""
        sent_at = time.monotonic()
        while True:
            gives_up_at = deadline
            try:
                if reply := producer.receive(
                    tag, min(_left(deadline) or POLL_SECONDS / 4, POLL_SECONDS)
                ):
                    return reply
                status = producer.status(tag)
            except Busy as error:
                reason = error.message
                time.sleep(RETRY_SECONDS)
            except Failed as error:
                raise _undelivered(request, error) from None
            else:
                if not status.has_request and not self._is_over(deadline + TRANSIT_SECONDS):
                    return None
                if status.has_relay:
                    gives_up_at += TRANSIT_SECONDS
                elif not status.had_relay:
                    gives_up_at = min(deadline, sent_at + DISCOVERY_SECONDS)
                reason = (
                    "The relay has not answered; see its log." if status.has_relay else NO_RELAY
                )
            if self._is_over(gives_up_at):
                raise _still_queued(
                    request, "The client was closed." if self._is_closed else reason
                )

    def _submitted_after(self, key: Key) -> list[Key]:
        submitted = list(self._submitted.copy())
        try:
            start = submitted.index(key) + 1
        except ValueError:
            return []
        return submitted[start : start + MAX_FOLLOWING]

    def _can_forget(self) -> bool:
        if self._is_durable is None:
            with suppress(SodaError):  # Sending reports that.
                self._is_durable = self._broker.weak_settings() == {}
        return not self._is_durable

    def _has_relay(self, producer: QueueProducer) -> bool:
        if time.monotonic() - self._relay_seen_at > POLL_SECONDS:
            if not producer.has_relay():
                return False
            self._relay_seen_at = time.monotonic()
        return True

    def _is_over(self, deadline: float) -> bool:
        return self._is_closed or time.monotonic() >= deadline


def _contents(envelope: Envelope) -> dict[str, Any]:
    return {
        "id": envelope.id,
        "kind": envelope.kind,
        "args": bytes(envelope.args),
        "actor": envelope.actor,
        "origin": envelope.origin,
    }


def _wait_for(key: Key, seconds: float, following: list[Key]) -> Wait:
    return Wait(**msgspec.structs.asdict(key), wait_seconds=seconds, following=following)


def _left(deadline: float) -> float:
    return min(max(deadline - time.monotonic(), 0), MAX_SECONDS)  # JSON has no infinity.


def _still_queued(request: AnyRequest, reason: str) -> StillQueued:
    if isinstance(request, Ask):
        return StillQueued("still_queued", f"Query {request.id} was not answered. {reason}")
    return still_queued(request.id, reason)


def _undelivered(request: AnyRequest, cause: Failed) -> SodaError:
    if isinstance(request, Wait) and isinstance(cause, Busy):
        return _still_queued(request, cause.message)
    if isinstance(request, Ask):
        return Failed(cause.code, f"Query {request.id} was not answered. {cause}")
    error = Failed(
        cause.code,
        f"{cause} Command {request.id} is not known to be accepted; it is safe to repeat with "
        "this id.",
    )
    error.command_id = request.id
    return error
