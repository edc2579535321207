"""Trace's records as a `TaskView`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from soda_state.commands.tasks import Comment, Task
from soda_state.trackers.base import Link
from soda_state.trackers.trace import database
from soda_state.trackers.trace.paths import TracePaths
from soda_state.trackers.trace.records import Record, parse


class TraceView:
    def __init__(self, paths: TracePaths, content: bytes) -> None:
        self._place = paths
        oldest_first = sorted(parse(content, paths.file).values(), key=lambda r: r.created_at)
        self.records = {record.id: record for record in oldest_first}
        self.undone_landings: list[str] = []

    def close_landed(self, task_id: str, landed_at: str) -> None:
        """Show a task as closed, although git has put back an older line for it.

        Call it before anything is read, since what is derived from the records is cached.
        """
        self.records[task_id].status, self.records[task_id].closed_at = "closed", landed_at
        self.undone_landings.append(task_id)

    def task(self, task_id: str) -> Task | None:
        return self._task(self.records[task_id]) if task_id in self.records else None

    def tasks(self) -> Mapping[str, Task]:
        return self._tasks

    def unclosed(self) -> Sequence[str]:
        records = (record for record in self.records.values() if record.status != "closed")
        return [record.id for record in sorted(records, key=lambda record: record.priority)]

    def children(self, task_id: str) -> Sequence[str]:
        return self._children.get(task_id, ())

    def waits_for(self, task_id: str) -> Sequence[str]:
        return self.records[task_id].linked("blocks") if task_id in self.records else ()

    def comments(self, task_id: str) -> Sequence[Comment]:
        comments = sorted(self.records[task_id].comments, key=lambda comment: comment.created_at)
        return [Comment(task_id, r.content, r.source, r.created_at) for r in comments]

    def links(self, task_id: str) -> Sequence[Link]:
        return [
            Link(link.depends_on_id, "blocks", record.id)
            if link.type == "blocks"
            else Link(record.id, "related", link.depends_on_id)
            for record in self.records.values()
            for link in record.dependencies
            if link.type != "parent" and task_id in (record.id, link.depends_on_id)
        ]

    @cached_property
    def _tasks(self) -> dict[str, Task]:
        return {id: self._task(record) for id, record in self.records.items()}

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for record in self.records.values():
            for parent in record.linked("parent"):
                children[parent].append(record.id)
        return children

    @cached_property
    def _unclosed(self) -> set[str]:
        """A blocker may belong to another project. One that Trace does not know blocks nothing."""
        unclosed = {id for id, record in self.records.items() if record.status != "closed"}
        foreign = {
            link.depends_on_id
            for record in self.records.values()
            for link in record.dependencies
            if link.depends_on_id not in self.records
        }
        return unclosed | database.unclosed(self._place, foreign) if foreign else unclosed

    def _task(self, record: Record) -> Task:
        return Task(
            record.id,
            record.title,
            record.description or "",
            record.status,
            record.priority,
            next(iter(record.linked("parent")), None),
            [blocker for blocker in record.linked("blocks") if blocker in self._unclosed],
            record.created_at,
            record.updated_at,
            record.closed_at,
        )
