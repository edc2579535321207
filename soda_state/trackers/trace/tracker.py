"""Writing to Trace, with each change applied once.

Every run of `trc` has a check of the file that tells whether it took effect. The check runs before,
in case an earlier attempt made the change, and after, since `trc` can exit with 0 having stored
nothing.
"""

from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

from soda_state.commands.tasks import Comment
from soda_state.core.context import CommandContext
from soda_state.errors import Busy, Failed, Rejected, ToolMissing
from soda_state.system import faults, files
from soda_state.trackers.base import Changes, Link, NewTask, Stepwise, TaskView
from soda_state.trackers.graph import find_task, name_some
from soda_state.trackers.trace.reader import snapshot_file
from soda_state.trackers.trace.records import Dependency, Record
from soda_state.trackers.trace.sync import Sync
from soda_state.trackers.trace.view import TraceView

T = TypeVar("T")

# Linux passes 131,071 bytes in one argument, and ours may begin with `--description=`.
MAX_TEXT_BYTES = 131_071 - len("--description=")
_EMBEDDED_ONLY = ("assignee", "tags", "issue_type", "estimated_minutes", "archived")


class TraceTracker(Stepwise):
    def __init__(self, ctx: CommandContext, home: Path) -> None:
        self._ctx = ctx
        self._sync = Sync(ctx, home)
        self._view: TraceView | None = None
        self._has_begun = False
        self._steps = 0

    def view(self) -> TraceView:
        if self._view is None:
            self._view = TraceView(self._sync.paths, self._sync.read().whole)
        return self._view

    def decide(self, shape: type[T], decision: Callable[[TaskView], T]) -> T:
        self._sync.require_trc()
        return self._ctx.intend("trace.decision", shape, lambda: decision(self.view()))

    def finish(self) -> None:
        if self._has_begun:
            self._sync.make_durable()
            snapshot_file(self._ctx.project).unlink(missing_ok=True)
            faults.point("trace.finished")

    def check_new(self, task: NewTask) -> None:
        _check_storable(task)

    def create(self, task: NewTask) -> str:
        _check_storable(task)
        self._begin()

        def duplicates() -> list[str]:
            text = (task.title, task.description)
            return [r.id for r in self.view().records.values() if (r.title, r.description) == text]

        options = {
            "description": task.description,
            "priority": task.priority,
            "parent": task.parent,
            "depends-on": next(iter(task.blocked_by), None),
        }
        task_id = self._add(duplicates, "create", *_flags(options), "--", task.title)
        # A `trc` that is killed after it stores the issue has not yet stored these.
        self.update(task_id, Changes(parent=task.parent))
        for blocker in task.blocked_by:
            self.link(Link(blocker, "blocks", task_id))
        return task_id

    def create_all(self, tasks: Mapping[str, NewTask]) -> dict[str, str]:
        """`trc` creates one at a time and can take none back, so it gets these as an import."""
        self._begin()
        taken = self.view().records
        ids = self._ctx.intend(
            "trace.ids", dict[str, str], lambda: self._sync.new_ids(tasks, taken)
        )
        self._view = None
        self._sync.add_issues(list(_as_records(tasks, ids)))
        return ids

    def update(self, task_id: str, changes: Changes) -> None:
        _check_storable(changes)
        if changes.parent:
            self._check_free(task_id, changes.parent, "parent")
        self._begin()
        closes = changes.status == "closed"  # `update` would leave closed_at empty.
        wanted = {
            "title": changes.title,
            "description": changes.description,
            "priority": changes.priority,
            "status": None if closes else changes.status,
        }
        self._ensure(
            lambda: all(v in (None, getattr(self._record(task_id), k)) for k, v in wanted.items()),
            *("update", *_flags(wanted), "--", task_id),
        )
        if changes.parent is not None:
            parents = [changes.parent] if changes.parent else []
            self._ensure(
                lambda: self._record(task_id).linked("parent") == parents,
                *("reparent", "--", task_id, changes.parent or "none"),
            )
        if closes:
            self._ensure(lambda: self._record(task_id).status == "closed", "close", "--", task_id)

    def comment(self, task_id: str, text: str) -> Comment:
        _check_text("comment", text)
        self._begin()
        author = self._ctx.actor or "user"

        def duplicates() -> list[str]:
            comments = self._record(task_id).comments
            return [r.created_at for r in comments if (r.content, r.source) == (text, author)]

        created_at = self._add(duplicates, "comment", f"--source={author}", "--", task_id, text)
        return Comment(task_id, text, author, created_at)

    def link(self, link: Link) -> None:
        holder, other, type = _as_stored(link)
        find_task(self.view(), holder)
        find_task(self.view(), other)
        if type == "related" and holder in self._record(other).linked(type):
            holder, other = other, holder
        self._check_free(holder, other, type)
        self._begin()
        self._ensure(
            lambda: other in self._record(holder).linked(type),
            *("add-dependency", f"--type={type}", "--", holder, other),
        )

    def unlink(self, link: Link) -> None:
        holder, other, type = _as_stored(link)
        self._sync.require_trc()
        pairs = [(holder, other), (other, holder)] if type == "related" else [(holder, other)]
        records = self.view().records
        stored = [(a, b) for a, b in pairs if a in records and b in records[a].linked(type)]
        if not stored:  # The far end of a stored link need not be a task of this project.
            find_task(self.view(), holder)
            find_task(self.view(), other)
        self._sync.repair()
        for pair in stored:
            self._sync.drop_link(*pair)
        self._sync.request_import()
        self._view = None

    def _begin(self) -> None:
        if self._has_begun:
            return
        snapshot, heading = snapshot_file(self._ctx.project), f"{self._ctx.envelope.id}\n".encode()
        is_resumed = (files.read(snapshot) or b"").startswith(heading)
        if (returned := self._sync.reconcile()) and not is_resumed:
            self._ctx.warn(
                f"Trace deletes no issue, so {name_some(returned)}, perhaps from another branch, "
                f"came back into {self._sync.paths.file}."
            )
        if not is_resumed:
            files.replace(snapshot, heading + self._sync.read().whole)
            faults.point("trace.begun")
        self._has_begun, self._view = True, None

    def _add(self, duplicates: Callable[[], list[str]], *argv: str) -> str:
        """Add an issue or comment once, though identical ones may exist, and return its key.

        The existing duplicates are recorded in an intent, so that a rerun can tell which one is
        new.
        """
        self._steps += 1
        earlier = set(self._ctx.intend(f"trace.{self._steps}", list[str], duplicates))
        self._ensure(lambda: not earlier.issuperset(duplicates()), *argv)
        return next(name for name in duplicates() if name not in earlier)

    def _ensure(self, is_done: Callable[[], bool], *argv: str) -> None:
        if is_done():
            return
        self._view = None
        try:
            self._sync.write(*argv)
        except (Busy, ToolMissing):
            raise
        except Failed:
            self._sync.reconcile()
            if not is_done():
                raise
        if not is_done():
            raise Failed(
                "trc_failed",
                f"`trc {argv[0]}` reported success, but {self._sync.paths.file} does not show the "
                "change. Look at the task before you try again.",
            )

    def _record(self, task_id: str) -> Record:
        return self.view().records[find_task(self.view(), task_id).id]

    def _check_free(self, holder: str, other: str, type: str) -> None:
        """`trc` would report success and store nothing."""
        for link in self._record(holder).dependencies:
            if link.depends_on_id == other and link.type != type:
                raise Rejected(
                    "conflict",
                    f"Trace holds one link from {holder} to {other}, and that is a {link.type} "
                    "link. Remove it first.",
                )


def _as_records(tasks: Mapping[str, NewTask], ids: Mapping[str, str]) -> Iterator[Record]:
    """Each is a microsecond younger than the last, since age decides among equal priorities."""
    start = datetime.now(UTC)
    for number, (key, task) in enumerate(tasks.items()):
        time = f"{start + timedelta(microseconds=number):%Y-%m-%dT%H:%M:%S.%fZ}"
        links = [Dependency(ids.get(other, other), "blocks") for other in set(task.blocked_by)]
        if task.parent:
            links.append(Dependency(ids.get(task.parent, task.parent), "parent"))
        yield Record(
            id=ids[key],
            title=task.title,
            description=task.description,
            priority=task.priority,
            created_at=time,
            updated_at=time,
            dependencies=sorted(links),
        )


def _as_stored(link: Link) -> tuple[str, str, str]:
    """The issue whose line holds the link, the other one, and Trace's word for it."""
    if link.type == "blocks":
        return link.target, link.source, "blocks"
    if link.type in ("depends_on", "related"):
        return link.source, link.target, "related" if link.type == "related" else "blocks"
    raise _unsupported(f"{link.type} links")


def _flags(options: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


def _check_storable(fields: NewTask | Changes) -> None:
    for name in _EMBEDDED_ONLY:
        value = getattr(fields, name, None)
        if value or (name == "estimated_minutes" and value is not None):
            raise _unsupported(f"field {name}")
    if getattr(fields, "status", None) == "needs_review":
        raise _unsupported("status needs_review")
    _check_text("title", fields.title or "")
    _check_text("description", fields.description or "")


def _check_text(name: str, text: str) -> None:
    if "\0" in text:
        raise Rejected("invalid", f"The {name} holds a NUL, which `trc` cannot take. Remove it.")
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise Rejected(
            "too_large",
            f"The {name} is over the {MAX_TEXT_BYTES:,} bytes that `trc` can take. Shorten it, "
            "or save it with output.record and refer to that.",
        )


def _unsupported(what: str) -> Rejected:
    return Rejected(
        "unsupported",
        f"Trace has no {what}. Do without, or change to the embedded tracker with "
        "`soda-state tracker use sudocode`.",
    )
