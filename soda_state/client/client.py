"""The client."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self

import msgspec

from soda_state.client import caller_context
from soda_state.client.transport import Transport, has_default_timeout, open_transport
from soda_state.commands.base import Command, Query, R, Request, result_type
from soda_state.commands.receipt import Receipt
from soda_state.errors import Failed, Rejected, SodaError, SodaWarning
from soda_state.project.checkouts import actor_at
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope, Key, seal
from soda_state.settings import Settings

if TYPE_CHECKING:
    from soda_state.client.remote_clone import Clone
    from soda_state.project.slots import SlotBoard

DEFAULT_TIMEOUT_SECONDS = 300.0


class Client:
    """Sends commands to a project and asks it queries. Safe to share between threads and to fork.

    Wherever a method takes an `id`, sending the same command with it again is safe, and gives the
    first receipt. A `timeout` is in seconds. A call that gives none waits for the client's, plus
    the time that a command such as `task.land` allows for its check.
    """

    def __init__(
        self,
        transport: Transport,
        actor: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        self.actor = actor
        self.timeout = timeout
        self._transport = transport

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str] = ".",
        *,
        actor: str | None = None,
        home: str | os.PathLike[str] | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Self:
        """Open the project that `path` lies in, creating it if there is none.

        `actor` defaults to `SODA_ACTOR`, or else to the actor in whose worktree `path` lies.
        `home` defaults to `SODA_HOME` or `~/.soda`.
        """
        transport, notes = open_transport(path, home)
        _warn(notes)
        return cls(transport, actor or os.environ.get("SODA_ACTOR") or actor_at(path), timeout)

    @property
    def project_id(self) -> str:
        return self._transport.project_id

    def submit(
        self, command: Command[R], *, id: str | None = None, actor: str | None = None
    ) -> "Ticket[R]":
        """Queue a command. Once this returns, it is on disk and will be applied."""
        if isinstance(command, Query):
            raise _not_queued(command)
        envelope = self._seal(command, id, actor)
        receipt = self._transport.submit(envelope, is_new=id is None)
        if receipt.status == "queued":
            _warn(receipt.warnings)
        elif receipt.seq is None:
            receipt.raise_for_error()
        return Ticket(self, envelope.key(), result_type(type(command)))

    def call(
        self,
        request: Request[R],
        *,
        id: str | None = None,
        actor: str | None = None,
        timeout: float | None = None,
    ) -> R:
        """Apply a command or answer a query, and give its result.

        Raises `Rejected`, `Failed`, or `StillQueued` if the wait ends first.
        """
        receipt = self._exchange(request, self._seal(request, id, actor), id is None, timeout)
        expected: type[R] = result_type(type(request))
        return _result(receipt, expected)

    def send(
        self,
        request: Request[Any],
        *,
        id: str | None = None,
        actor: str | None = None,
        timeout: float | None = None,
        wait: bool = True,
    ) -> Receipt:
        """Like `call`, or like `submit` without `wait`, but every outcome comes as a receipt."""
        is_new = id is None
        try:
            envelope = self._seal(request, id, actor)
            id = envelope.id
            if wait:
                receipt = self._exchange(request, envelope, is_new, timeout)
            elif isinstance(request, Query):
                raise _not_queued(request)
            else:
                receipt = self._transport.submit(envelope, is_new=is_new)
        except SodaError as error:
            return Receipt.of_error(error, id, getattr(request, "kind", None))
        receipt.result = msgspec.to_builtins(receipt.result)
        return receipt

    def slot_board(self) -> "SlotBoard":
        """Where a fleet shows its slots to `status`, the snapshot and `project.agents`.

        They are shown until the board is closed or this process ends, and are never journalled.
        """
        from soda_state.project.slots import SlotBoard  # Every other caller is spared this import.

        project: Project | None = getattr(self._transport, "project", None)
        if project is None:
            raise Failed("unsupported", "Slots can be shown only on the writer's machine.")
        return SlotBoard(project)

    def clone(self) -> "Clone | None":
        """The clone in which a remote caller gets its folders. None for a local caller.

        Raises `Rejected` if the caller stands in no clone of the project, or may not begin tasks.
        """
        transport: Any = self._transport
        if getattr(transport, "path", None) is None:
            return None
        from soda_state.client.remote_clone import Clone

        return Clone.require(transport, transport.path)

    def close(self) -> None:
        """Commands that were submitted stay queued."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _seal(self, request: Request[Any], id: str | None, actor: str | None) -> Envelope:
        return seal_here(request, id, actor or self.actor, self._transport.checkout)

    def _exchange(
        self, request: Request[Any], envelope: Envelope, is_new: bool, timeout: float | None
    ) -> Receipt:
        if isinstance(request, Query):
            return self._transport.ask(envelope, self._seconds(timeout))
        seconds = self._seconds(timeout)
        if timeout is None and isinstance(request, Command) and request.prepared:
            seconds += request.extra_seconds(self._check_timeout_seconds())
        token = has_default_timeout.set(timeout is None)
        try:
            return self._transport.call(envelope, seconds, is_new=is_new)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(
                f"Command {envelope.id} may still be applied. Repeat it only with this id."
            )
            raise
        finally:
            has_default_timeout.reset(token)

    def _check_timeout_seconds(self) -> float:
        """The default stands in for a remote project's setting, and for one that cannot be read."""
        project: Project | None = getattr(self._transport, "project", None)
        with suppress(SodaError, OSError):
            return (project.settings() if project else Settings()).check_timeout_seconds
        return Settings().check_timeout_seconds

    def _seconds(self, timeout: float | None) -> float:
        seconds = self.timeout if timeout is None else timeout
        if not (isinstance(seconds, int | float) and seconds >= 0):
            raise Rejected("invalid", f"The timeout must be 0 or more seconds, not {seconds!r}.")
        return seconds


class Ticket(Generic[R]):
    """A command that was accepted."""

    __slots__ = ("_client", "_key", "_result_type", "id")

    def __init__(self, client: Client, key: Key, result_type: type[R]) -> None:
        self.id = key.id
        self._client, self._key, self._result_type = client, key, result_type

    def result(self, timeout: float | None = None) -> R:
        """Wait for its result, as `Client.call` does."""
        return _result(self.receipt(timeout), self._result_type)

    def receipt(self, timeout: float | None = None) -> Receipt:
        """Wait for its receipt, whatever that says."""
        return self._client._transport.wait(self._key, self._client._seconds(timeout))

    def __repr__(self) -> str:
        return f"<Ticket {self._key.kind} {self.id}>"


def seal_here(
    request: Request[Any], id: str | None, actor: str | None, checkout: Path | None
) -> Envelope:
    """An envelope with what the request needs to know of this process."""
    envelope = seal(request, id, actor)
    if request.origin:
        envelope.origin = caller_context.capture(request.origin, checkout)
    return envelope


def _result(receipt: Receipt, result_type: type[R]) -> R:
    if receipt.error or receipt.warnings:
        receipt.raise_for_error()
        _warn(receipt.warnings, stacklevel=4)
    return msgspec.convert(receipt.result, result_type)


def _warn(notes: list[str], stacklevel: int = 3) -> None:
    for note in notes:
        warnings.warn(note, SodaWarning, stacklevel)


def _not_queued(query: Query[Any]) -> Rejected:
    return Rejected("invalid", f"{query.kind} is a query, so it cannot be queued. Use call.")
