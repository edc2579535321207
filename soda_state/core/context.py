"""What a handler is given.

A command's handler runs in a transaction that it shares with the rest of its batch. Raising
`Rejected` or `Failed` undoes it. As its effect declares, it can change three kinds of thing:

- `soda.db`, through `ctx.db`. The change commits with the receipt.
- Files, through `ctx.staged`. They are replaced atomically, once for the whole batch.
- Anything else, through `ctx.intend` and `ctx.run`: plan, commit the intent, act.

After a crash or a transient error the handler runs again, so it changes nothing by other means.
"""

import os
import sqlite3
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

import msgspec

from soda_state.core.staged_files import StagedChanges
from soda_state.db import intents, receipts
from soda_state.db.read_transaction import ReadTransaction
from soda_state.errors import Failed, SodaError
from soda_state.project.checkouts import Location
from soda_state.project.folder import Project
from soda_state.project.team_settings import TeamSettings
from soda_state.queue.message import Envelope
from soda_state.queue.storage import QueueFile
from soda_state.settings import Settings, load
from soda_state.system import clock, files
from soda_state.system.pool import Resource

if TYPE_CHECKING:
    from soda_state.system.processes import Finished

WRITER_CHILD_VARIABLE = "SODA_WRITER_CHILD"
HOOK_RECORD_VARIABLE = "SODA_HOOK_RECORD"  # In a caller's hook: "PROJECT_ID:PATH".

T = TypeVar("T")
D = TypeVar("D", bound=StagedChanges)
S = TypeVar("S", bound=Resource)


class QueryContext:
    """A query's view. `db` is one read-only snapshot."""

    db: sqlite3.Connection
    actor: str | None
    now: str  # When the request was accepted, which stays the same however often it is attempted.

    def __init__(
        self,
        project: Project,
        db: sqlite3.Connection,
        envelope: Envelope,
        snapshot: ReadTransaction | None = None,
    ) -> None:
        self._snapshot = snapshot
        self.project = project
        self.db = db
        self.envelope = envelope
        self.actor = envelope.actor
        self.now = clock.timestamp(envelope.accepted_at)
        self.warnings: list[str] = []
        self.has_unsaved_intake = False  # It found changes to tasks that `soda.db` lacks.
        self._location: Location | None = None

    @property
    def location(self) -> Location:
        """The caller's checkout, checked to be this project's."""
        if self._location is None:
            self._location = self.project.locate(self.envelope.checkout)
        return self._location

    @property
    def root(self) -> Path:
        """The main checkout, even if the caller's worktree has been removed since."""
        checkout = self.envelope.checkout
        if self._location is None and checkout is not None and not os.path.isdir(checkout):
            return self.project.locate(None).root
        return self.location.root

    def settings(self, target: str | None = None) -> Settings:
        """While `soda.toml` is broken its last sound version stands in, so it can be mended."""
        return load(self.project.settings_file, self.team_settings(target).values)

    def gate_settings(self, target: str) -> Settings:
        """The settings that judge a change to `target` now. A broken file never means no check."""
        team = self.team_settings(target)
        settings = load(self.project.settings_file, team.values)
        if team.problem and not settings.check_command:
            raise Failed("bad_file", team.problem)
        return settings

    def team_settings(self, target: str | None = None) -> TeamSettings:
        """What `soda.toml` says for `target`; by default, for the target of new attempts."""
        try:
            location = self.location
        except SodaError:  # The caller's checkout is gone, and the main one may be too.
            try:
                location = self.project.locate(None)
            except SodaError:
                return self.project.team_settings.last_read()
        from soda_state.db.runs import current_branch  # Most callers never need the runs.

        origin = {} if self.envelope.remote else self.envelope.origin
        return self.project.team_settings.read(location, target or current_branch(self.db), origin)

    def read_memory(self) -> bytes:
        """The memory file. For a query, it is of the same moment as `db`."""
        return (self._snapshot.read() if self._snapshot else files.read(self.project.memory)) or b""

    def renew_snapshot(self) -> None:
        """Let a query that has waited for something see the present."""
        if self._snapshot:
            self._snapshot.begin()

    def warn(self, message: str) -> None:
        """Tell the caller and the log, which must not be given users' text."""
        self.warnings.append(message)


class WriterSide(Protocol):
    """What `CommandContext` needs of the writer's transaction."""

    project: Project
    db: sqlite3.Connection
    queue: QueueFile
    memo: dict[str, Any]
    locations: dict[str | None, Location]
    may_commit_early: bool

    def staged(self, name: Hashable, create: Callable[[], D]) -> D: ...

    def resource(self, name: Hashable, create: Callable[[], S]) -> S: ...

    def require_alone(self) -> None: ...

    def commit_early(self) -> None: ...


class CommandContext(QueryContext):
    """A command's view."""

    is_last_try = False  # If the handler raises `Busy` now, the command fails.

    def __init__(self, transaction: WriterSide, envelope: Envelope) -> None:
        super().__init__(transaction.project, transaction.db, envelope)
        self.has_recalled = False  # The handler has looked at what earlier attempts intended.
        self.memo = transaction.memo  # Lasts while a batch's commands are of the same kind.
        self._transaction = transaction
        if envelope.preparation:
            self.warnings += envelope.preparation.warnings

    @property
    def location(self) -> Location:
        """Looked up once for all of a batch's commands from that checkout."""
        locations, checkout = self._transaction.locations, self.envelope.checkout
        if checkout not in locations:
            locations[checkout] = self.project.locate(checkout)
        return locations[checkout]

    @property
    def root(self) -> Path:
        known = self._transaction.locations.get(self.envelope.checkout)
        return known.root if known else super().root

    @property
    def runs_alone(self) -> bool:
        """Whether the command may commit early and run programs."""
        return self._transaction.may_commit_early

    @property
    def queue(self) -> QueueFile:
        return self._transaction.queue

    def prepared(self, shape: type[T]) -> T | None:
        """What a waiting caller prepared. If it no longer fits, raise `StalePreparation`."""
        preparation = self.envelope.preparation
        decoded = preparation and msgspec.msgpack.decode(preparation.result, type=shape | None)
        if preparation and decoded is not None:
            receipts.refuse_if_restored(self.db, preparation.began_after)
        return cast("T | None", decoded)

    def staged(self, name: Hashable, create: Callable[[], D]) -> D:
        """The changes that the commands of this batch share under `name`."""
        return self._transaction.staged(name, create)

    def resource(self, name: Hashable, create: Callable[[], S]) -> S:
        """Something kept open from batch to batch. Other writers may run in between."""
        return self._transaction.resource(name, create)

    def recall(self, step: str, shape: type[T]) -> T | None:
        """The intent that an earlier attempt committed. It may or may not have acted on it."""
        self.has_recalled = True
        return intents.find(self.db, self.envelope.key(), step, shape)

    def intend(self, step: str, shape: type[T], plan: Callable[[], T]) -> T:
        """Plan a step and commit the plan, or give the one that an earlier attempt committed.

        The plan holds whatever recognises the effect later. Writes to `db` so far commit with it.
        """
        intent = self.recall(step, shape)
        if intent is None:
            intent = plan()
            intents.add(self.db, self.envelope.key(), step, intent)
            self.commit()
        return intent

    def commit(self) -> None:
        """Make the writes to `db` so far last, however the command ends."""
        self._transaction.commit_early()

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        inherit: Mapping[str, str] = os.environ,
    ) -> "Finished":
        """Run a program that changes something. If we die, the next writer waits for it."""
        from soda_state.system import processes

        self._transaction.require_alone()
        return processes.run(
            argv,
            cwd=cwd,
            env={
                **(env or {}),
                "SODA_HOME": str(self.project.home),
                WRITER_CHILD_VARIABLE: self.project.id,
            },
            stdin=stdin,
            timeout_seconds=self.project.settings().child_timeout_seconds,
            record=self.project.child_record,
            inherit=inherit,
        )
