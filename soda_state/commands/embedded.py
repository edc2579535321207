"""The embedded tracker's files in `.sudocode/`, and its audit trail."""

from typing import Annotated, Any, Literal

from soda_state.commands.base import Command, Name, PageSize, PageStart, Query, Result, Text, about
from soda_state.errors import Rejected

MAX_IMPORTED_LINES = 100_000

TrackerMode = Literal["jsonl", "markdown"]


class TaskEvent(Result):
    """`old` and `new` hold the fields that changed; of links and comments, those that did.

    In an `overruled` event, `old` is the value that lost a conflict and `new` the one that won.
    """

    columns = ("created_at", "actor", "action", "old", "new")

    action: Literal["created", "updated", "deleted", "overruled"]
    old: dict[str, Any]
    new: dict[str, Any]
    actor: str | None
    command_id: str
    created_at: str


class TaskHistory(Result):
    events: list[TaskEvent]


class SyncClash(Result):
    """A field that was changed both in a Markdown file and in the live task."""

    entity_id: str
    field: str
    winner: TrackerMode
    kept: Any
    lost: Any


class SyncReport(Result):
    """The ids that changed through the files, and the files that could not be imported."""

    mode: TrackerMode
    created: list[str]
    updated: list[str]
    deleted: list[str]
    clashes: list[SyncClash]
    problems: list[str]


class MergeDriver(Result):
    """What git runs, and the file that tells it when. Commit that file."""

    command: str
    attributes_path: str


class ImportNote(Result):
    """Something that has no counterpart here, what became of it, and some ids that have it."""

    note: str
    count: int
    examples: list[str]


class ImportReport(Result):
    """Counts of issues. Tombstones are skipped."""

    created: int
    updated: int
    unchanged: int
    tombstones: int
    notes: list[ImportNote]


class ReadTaskHistory(Query[TaskHistory]):
    """Read the audit trail of a task or spec, oldest first. Embedded tracker only."""

    kind = "task.history"
    positional = ("task_id",)
    origin = ("tracker",)

    task_id: Annotated[Name, about("The task or spec, which may have been deleted.")]
    limit: PageSize = None
    offset: PageStart = 0


class SyncTracker(Command[SyncReport]):
    """Take in edits to the embedded tracker's files, and write the live tasks to them."""

    kind = "tracker.sync"
    origin = ("tracker",)

    quick: Annotated[
        bool, about("Leave out the cache, and missing Markdown files if there are many.")
    ] = False
    import_only: Annotated[
        bool, about("Only take in what has changed. Write the files only after a hand edit.")
    ] = False


class ImportTasks(Command[ImportReport]):
    """Bring in a Beads export, or the forge's open issues with a label. It can be repeated."""

    kind = "tracker.import"
    origin = ("tracker",)
    prepared = True

    export: Annotated[
        Text | None, about("The text of a Beads export, in JSON Lines. Embedded tracker only.")
    ] = None
    label: Annotated[Name | None, about("Import the open issues that have this label.")] = None
    remote: Annotated[
        Name | None, about("The git remote whose forge has them; by default as for a publish.")
    ] = None

    def __post_init__(self) -> None:
        if (self.export is None) == (self.label is None) or (self.remote and not self.label):
            raise Rejected("invalid", "Give either an export, or a label and perhaps a remote.")
        if isinstance(self.export, str) and self.export.count("\n") > MAX_IMPORTED_LINES:
            raise Rejected(
                "too_large", f"An import may have {MAX_IMPORTED_LINES:,} lines. Send it in parts."
            )


class SetTrackerMode(Command[SyncReport]):
    """Choose which of the embedded tracker's files are the truth, after syncing them."""

    kind = "tracker.mode"
    positional = ("mode",)
    origin = ("tracker",)

    mode: Annotated[TrackerMode, about("With markdown, the Markdown files belong in git too.")]


class InstallMergeDriver(Command[MergeDriver]):
    """Have git merge the embedded tracker's files by field. Run it once in each clone."""

    kind = "tracker.install_driver"
    origin = ("tracker",)
    local_only = True


class LoadedTasks(Result):
    """The tasks and specs that changed, and the folder that holds all of them as they were."""

    ids: list[str]
    saved: str


class LoadTasks(Command[LoadedTasks]):
    """Make the live tasks exactly those of the files, or of a commit. The old ones are saved."""

    kind = "tracker.load"
    positional = ("ref",)
    origin = ("tracker",)
    destructive = True

    ref: Annotated[
        Name | None, about("A branch, tag or commit; by default the main checkout's files.")
    ] = None
