"""A clone on another machine than the writer's, as the code for worktrees needs to see it."""

import os
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple, Protocol, Self, TypeVar, cast

from soda_state.client.client import DEFAULT_TIMEOUT_SECONDS
from soda_state.client.preparing import on_progress
from soda_state.client.transport import on_delay
from soda_state.commands.base import Query, R, Request
from soda_state.commands.mirrors import CompareWork, Comparison
from soda_state.commands.receipt import Receipt, unwrap
from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed, Rejected, StillQueued
from soda_state.git.checkout import Checkout
from soda_state.project.checkouts import Location, locate
from soda_state.project.folder import Project, default_home
from soda_state.queue.message import Envelope, seal
from soda_state.system.polling import poll

T = TypeVar("T")

_RECENT_COMMITS = 300  # Among these the writer looks for one that it has too.


class WriterSide(Protocol):
    """What a clone needs of the remote transport."""

    project_id: str

    def call_writer(self, envelope: Envelope, timeout_seconds: float) -> Receipt: ...

    def ask(self, envelope: Envelope, timeout_seconds: float) -> Receipt: ...


class Clone(NamedTuple):
    location: Location
    state_folder: Path  # For its worktrees, locks and logs. The project's state is the writer's.

    @classmethod
    def at(cls, path: Path, project_id: str) -> Self | None:
        """None if the path is in no git repository."""
        location = locate(path)
        if location.git_folder is None:
            return None
        name = f"{project_id[:8]}-{zlib.crc32(os.fsencode(location.git_folder)):08x}"
        return cls(location, default_home() / "clones" / name)

    @classmethod
    def require(cls, writer: WriterSide, path: Path) -> Self:
        """Raises `Rejected` unless tasks can be begun here."""
        clone = cls.at(path, writer.project_id)
        if clone and CloneContext(clone, writer, seal(CompareWork([])), 0).compare().shared:
            clone.create_folder()
            return clone
        raise Rejected(
            "bad_checkout",
            f"{path} is not in a clone of the project. With SODA_BROKER_URL set, run this in one.",
        )

    def create_folder(self) -> None:
        """Only its user may read the home, as on the writer's machine."""
        self.state_folder.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)


class CloneContext(PreparationContext):
    """A command's preparation in a clone. It has no `db`, and asks the writer instead."""

    has_worker = False

    def __init__(
        self, clone: Clone, writer: WriterSide, envelope: Envelope, timeout_seconds: float
    ) -> None:
        project = Project(clone.state_folder, writer.project_id)
        super().__init__(project, cast(Connection, None), envelope)
        self._location, self._writer, self._timeout = clone.location, writer, timeout_seconds
        self._clone = clone
        self.restart_wait()

    def create_folders(self) -> None:
        self._clone.create_folder()
        self.project.create_folder()

    def apply(self, result: object = None) -> Receipt:
        self.receipt = self._writer.call_writer(self.envelope, self._timeout)
        self.restart_wait()
        return self.receipt

    def call(self, command: Request[R]) -> R:
        envelope = seal(command, None, self.actor)
        send = self._writer.ask if isinstance(command, Query) else self._writer.call_writer
        try:
            receipt = send(envelope, self.seconds_left)
        except StillQueued:  # That error would promise that the caller's own command is queued.
            raise Failed(
                "time_limit",
                "The writer's machine did not answer this clone in time. See that `soda-state "
                "relay` runs there for this SODA_PROJECT, and run this again.",
            ) from None
        result = unwrap(receipt, command)
        if not isinstance(command, Query):
            self.warnings += receipt.warnings
        return result

    def compare(self, claim_id: str | None = None, *tips: str | None) -> Comparison:
        """What the writer has of the clone's latest commits, and of those up to `tips`."""
        repository = Checkout(self, self.root)
        log = ("rev-list", f"--max-count={_RECENT_COMMITS}", "--ignore-missing")
        commits = repository.line(*log, "HEAD", "--branches", "--remotes", "--").split()
        if tips:
            commits += repository.line(*log, *filter(None, tips), "--").split()
        return self.call(CompareWork(sorted(set(commits)), claim_id))

    def wait_until(self, answer: Callable[[], T | None], seconds: float | None = None) -> T | None:
        found: list[T | None] = [None]

        def has_answer() -> bool:
            found[0] = answer()
            return found[0] is not None

        if not poll(has_answer, self.seconds_left if seconds is None else seconds) and not seconds:
            raise Failed("locked", "Another command of this actor is still running in this clone.")
        return found[0]

    def restart_wait(self) -> None:
        """A short timeout is for the command itself, which cannot be sent without its files."""
        self.deadline = time.monotonic() + max(self._timeout, DEFAULT_TIMEOUT_SECONDS)

    def report(self, progress: str, *, is_delay: bool = False) -> None:
        if show := on_progress.get() or (on_delay.get() if is_delay else None):
            show(progress)
