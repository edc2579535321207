"""What a client needs of its way to the writer, whether that is on this machine or another."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol

from soda_state.commands.receipt import Receipt
from soda_state.errors import StillQueued, needs_extra
from soda_state.project.folder import default_home
from soda_state.project.identity import open_project
from soda_state.queue.message import Envelope, Key

on_delay: ContextVar[Callable[[str], object] | None] = ContextVar("on_delay", default=None)
"""An interface that shows no progress sets this, to be told only why a command is taking longer."""

has_default_timeout = ContextVar("has_default_timeout", default=False)
"""Set for a call that was given no timeout, so that the landing queue does not use up its time."""


class Transport(Protocol):
    """Safe across threads and fork. A wait that ends early raises `StillQueued`.

    `is_new` promises that the id was made just now, so that no earlier receipt need be looked for.
    """

    project_id: str
    checkout: Path | None

    def submit(self, envelope: Envelope, *, is_new: bool) -> Receipt:
        """Accept a command. Gives a `queued` receipt, or the one that its id has already."""

    def call(self, envelope: Envelope, timeout_seconds: float, *, is_new: bool) -> Receipt: ...

    def wait(self, key: Key, timeout_seconds: float) -> Receipt:
        """The receipt of a command that was submitted."""

    def ask(self, envelope: Envelope, timeout_seconds: float) -> Receipt:
        """Answer a query, after this transport's earlier submits."""

    def close(self) -> None: ...


def still_queued(id: str, reason: object) -> StillQueued:
    """The error for a wait that ended before its command did."""
    error = StillQueued(
        "still_queued",
        f"Command {id} is still queued, and will be applied. {reason} "
        "To wait for it again, repeat it with this id.",
    )
    error.command_id = id
    return error


def open_transport(
    path: str | os.PathLike[str], home: str | os.PathLike[str] | None
) -> tuple[Transport, list[str]]:
    """The transport that the environment asks for, and any warnings about the project."""
    if home is None and os.environ.get("SODA_BROKER_URL"):
        with needs_extra("redis"):
            from soda_state.client.remote import RemoteTransport

        return RemoteTransport.from_environment(Path(path).resolve()), []

    from soda_state.client.local import LocalTransport

    opened = open_project(path, default_home() if home is None else Path(home).absolute())
    if home is None and os.environ.get("SODA_PROJECT", "").lower() not in ("", opened.project.id):
        opened.warnings.append(
            "SODA_PROJECT is ignored, because SODA_BROKER_URL is not set. This is the local "
            f"project {opened.project.id}."
        )
    if home is None and not Path(os.environ.get("SODA_HOME") or "/").expanduser().is_absolute():
        opened.warnings.append(
            f"SODA_HOME is relative, so here it means {opened.project.home}, and in another folder "
            "another home. Make it absolute."
        )
    return LocalTransport(opened.project, opened.checkout), opened.warnings
