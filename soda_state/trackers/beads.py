"""Reading a Beads export, and saying what each of its issues is in the embedded tracker."""

from collections import defaultdict
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from soda_state.commands.parsing import check_value_count
from soda_state.errors import Rejected
from soda_state.trackers.sudocode import ids, times
from soda_state.trackers.sudocode.entity import Entity, Feedback, collated

Notes = defaultdict[str, list[str]]
"""What has no counterpart, with the ids of the issues that have it."""

_STATUSES = {
    "open": "open",
    "in_progress": "in_progress",
    "blocked": "blocked",
    "closed": "closed",
    "hooked": "in_progress",
    "pinned": "closed",  # Like a closed issue, it is no work and blocks nothing.
}
_USUAL_PRIORITY = 2
_TYPES = ("bug", "feature", "task", "epic", "chore")
_NEVER_READY = ("merge-request", "gate", "molecule", "message", "agent", "role", "rig", "event")
_SECTIONS = ("design", "acceptance_criteria", "notes", "close_reason")
_DERIVED = ("_type", "content_hash", "dependency_count", "dependent_count", "comment_count")


class BeadsDependency(msgspec.Struct):
    depends_on_id: str
    type: str = "blocks"


class BeadsComment(msgspec.Struct):
    text: str = ""
    author: str | None = None
    created_at: datetime | None = None


class Issue(msgspec.Struct):
    title: Annotated[str, Meta(pattern=r"\S", max_length=500)]
    id: Annotated[str, Meta(pattern=r"\A[^\x00-\x20\x7f]*\Z", max_length=200)] = ""
    description: str = ""
    design: str = ""
    acceptance_criteria: str = ""
    notes: str = ""
    close_reason: str = ""
    status: str = "open"
    priority: Annotated[int, Meta(ge=0, le=4)] = 0  # Some releases leave out a zero.
    issue_type: str = "task"
    assignee: str = ""
    created_by: str = ""
    estimated_minutes: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    closed_at: datetime | None = None
    defer_until: datetime | None = None
    labels: list[str] = []
    dependencies: list[BeadsDependency] = []
    comments: list[BeadsComment] = []
    ephemeral: bool = False
    wisp: bool = False
    pinned: bool = False
    is_template: bool = False

    def changed_at(self) -> str:
        return _time(self.updated_at or self.created_at) or times.EPOCH


def read_export(export: str, notes: Notes) -> list[Issue]:
    """Its issues, tombstones too. Of two lines with one id, as merges leave, the newer counts."""
    check_value_count(export.encode())
    issues: dict[str, Issue] = {}
    for number, line in enumerate(export.removeprefix("\ufeff").split("\n"), 1):
        try:
            issue = _read_line(line, number, notes) if line.strip() else None
            if issue and issue.changed_at() >= issues.get(issue.id, issue).changed_at():
                issues[issue.id] = issue
        except (msgspec.DecodeError, RecursionError) as error:
            is_conflict = line.startswith(("<<<<<<<", "=======", ">>>>>>>"))
            reason = "it is a conflict marker" if is_conflict else error
            raise Rejected(
                "bad_file",
                f"Nothing was imported. Line {number} is not a Beads issue: {reason}. Correct it, "
                "or make a new file with `bd export`.",
            ) from None
    return list(issues.values())


def as_entity(issue: Issue, now: str, notes: Notes) -> Entity:
    """The issue without its parent and links."""
    status = _status(issue, now, notes)
    is_never_ready = issue.ephemeral or issue.wisp or issue.pinned or issue.is_template
    is_archived = is_never_ready or issue.issue_type in _NEVER_READY
    if is_archived:
        notes["never ready in Beads: archived"].append(issue.id)
    if issue.issue_type not in (*_TYPES, ""):
        notes[f"type {issue.issue_type}: task"].append(issue.id)
    sections = (
        f"## {name.replace('_', ' ').capitalize()}\n\n{text}"
        for name in _SECTIONS
        if (text := getattr(issue, name))
    )
    comments = {(item := _feedback(issue, comment)).id: item for comment in issue.comments}
    return Entity(
        issue.id,
        "issue",
        uuid_of(issue.id),
        title=issue.title,
        content="\n\n".join(filter(None, (issue.description, *sections))),
        status=status,
        priority=issue.priority,
        assignee=issue.assignee or None,
        archived=is_archived,
        archived_at=issue.changed_at() if is_archived else None,
        created_at=_time(issue.created_at) or issue.changed_at(),
        updated_at=issue.changed_at(),
        closed_at=(_time(issue.closed_at) or issue.changed_at()) if status == "closed" else None,
        issue_type=issue.issue_type if issue.issue_type in _TYPES else "task",
        estimated_minutes=issue.estimated_minutes,
        created_by=issue.created_by or None,
        tags=tuple(sorted(set(filter(None, issue.labels)), key=collated)),
        feedback=tuple(comments.values()),
    )


def uuid_of(issue_id: str) -> str:
    return ids.uuid_from(f"beads {issue_id}")


def _read_line(line: str, number: int, notes: Notes) -> Issue | None:
    record = msgspec.json.decode(line, type=dict[str, Any])
    # Beads leaves out a priority of 0, so only a null says that there is none.
    has_no_priority = record.get("priority", 0) is None
    record = {name: value for name, value in record.items() if value is not None}
    if "_schema" in record:
        return None
    if record.get("_type", "issue") != "issue":
        notes[f"{record['_type']!s:.80} line: left out"].append(f"line {number}")
        return None
    issue = msgspec.convert(record, Issue)
    issue.id = issue.id or f"bd-{uuid_of(issue.title + issue.description)[:8]}"
    issue.status, issue.issue_type = issue.status.lower(), issue.issue_type.lower()
    for dependency in issue.dependencies:
        dependency.type = dependency.type.lower()
    if issue.status != "tombstone":
        if has_no_priority:
            issue.priority = _USUAL_PRIORITY
            notes[f"no priority: {_USUAL_PRIORITY}"].append(issue.id)
        for name, value in record.items():
            if value and name not in Issue.__struct_fields__ and name not in _DERIVED:
                notes[f"field {name:.80}: left out"].append(issue.id)
    return issue


def _status(issue: Issue, now: str, notes: Notes) -> str:
    given = issue.status or "open"
    status = _STATUSES.get(given, "blocked")
    if status != given:
        notes[f"status {given:.80}: {status}"].append(issue.id)
    if status == "in_progress":
        notes["in progress, with no claim: `task release --force` frees it"].append(issue.id)
    if status == "open" and (_time(issue.defer_until) or "") > now:
        notes["deferred to a later date: blocked"].append(issue.id)
        return "blocked"
    return status


def _feedback(issue: Issue, comment: BeadsComment) -> Feedback:
    """Its id comes from its content, since older releases number comments anew in each clone."""
    at = _time(comment.created_at or issue.created_at) or times.EPOCH
    comment_id = uuid_of(f"{issue.id} {comment.created_at} {comment.author} {comment.text}")
    return Feedback(
        comment_id, issue.id, "comment", comment.text, comment.author, None, False, at, at
    )


def _time(moment: datetime | None) -> str | None:
    """Go writes the year 1 for a time that was never set."""
    return times.spell(moment) if moment and 1 < moment.year < 9999 else None
