"""The embedded tracker's writes, for one command."""

from typing import Any

import msgspec

from soda_state.commands.embedded import SyncReport, TrackerMode
from soda_state.commands.tasks import Comment
from soda_state.core.context import CommandContext
from soda_state.errors import Failed, Rejected
from soda_state.git import index_lock
from soda_state.trackers.base import Changes, Link, NewTask
from soda_state.trackers.sudocode import audit, ids, times
from soda_state.trackers.sudocode.editor import Editor
from soda_state.trackers.sudocode.entity import Edge, Entity, Feedback, Kind
from soda_state.trackers.sudocode.markdown.importer import Importer
from soda_state.trackers.sudocode.markdown.pages import name_for
from soda_state.trackers.sudocode.reading import import_pages
from soda_state.trackers.sudocode.staged import StagedTracker
from soda_state.trackers.sudocode.view import SudocodeView, as_comment, as_edge

_MAX_TITLE_CHARACTERS = 500


def open_tracker(ctx: CommandContext) -> "EmbeddedTracker":
    tracker = EmbeddedTracker(ctx)
    if tracker.staged.folder.is_markdown_first and not tracker.staged.space.placements:
        tracker.import_markdown()
    return tracker


class EmbeddedTracker:
    def __init__(self, ctx: CommandContext) -> None:
        self.staged = ctx.staged(("sudocode", ctx.root), lambda: StagedTracker(ctx))
        self.graph = self.staged.space.graph
        self._ctx = ctx
        now = times.from_seconds(ctx.envelope.accepted_at)
        self._editor = Editor(self.staged.space, now, self.observe)

    def import_markdown(self) -> Importer:
        """Make edits to the Markdown files part of this command."""
        importer = import_pages(self._ctx, self.staged.space)
        for old, new in importer.changes:
            self._require_git_idle()
            audit.record_change(self._ctx, old, new)
        for conflict in importer.conflicts:
            id, field = conflict.entity_id, conflict.field
            audit.record(self._ctx, id, "overruled", {field: conflict.lost}, {field: conflict.kept})
            self._ctx.warn(
                f"{id}: {field} was changed in both files, and the {conflict.winner} side is "
                f"newer. `soda-state task history {id}` has the other value."
            )
        return importer

    def sync(self, *, quick: bool = False) -> SyncReport:
        importer = self.import_markdown()
        self.staged.is_full_sync = not quick
        created = [new.id for old, new in importer.changes if new and not old]
        deleted = [old.id for old, new in importer.changes if old and not new]
        updated = {new.id for old, new in importer.changes if old and new} - {*created, *deleted}
        mode: TrackerMode = "markdown" if self.staged.folder.is_markdown_first else "jsonl"
        problems = [*importer.problems.values(), *self.staged.space.found.repeats]
        return SyncReport(mode, created, sorted(updated), deleted, importer.conflicts, problems)

    def view(self) -> SudocodeView:
        return SudocodeView(self.graph)

    def check_new(self, task: NewTask) -> None:
        _check_title(task.title)

    def create(self, task: NewTask) -> str:
        issue = self.add(
            "issue",
            task.description,
            title=task.title,
            parent_id=task.parent,
            priority=task.priority,
            assignee=task.assignee or None,
            tags=tuple(task.tags),
            issue_type=task.issue_type,
            estimated_minutes=task.estimated_minutes,
            relationships=tuple(Edge(blocker, "depends-on") for blocker in task.blocked_by),
        )
        return issue.id

    def update(self, task_id: str, changes: Changes) -> None:
        self.edit(task_id, changes.description, **msgspec.structs.asdict(changes))

    def comment(self, task_id: str, text: str, giver_id: str | None = None) -> Comment:
        now = times.following(self.graph.last_feedback_at(task_id), self._editor.now)
        item = Feedback(
            self._new_uuid(), task_id, "comment", text, self._ctx.actor, None, False, now, now
        )
        giver = self._entity(giver_id or task_id)
        self._editor.change(giver.id, feedback=(*giver.feedback, item))
        return as_comment(item)

    def link(self, link: Link) -> None:
        self._editor.link(self._entity(link.source).id, as_edge(link))

    def unlink(self, link: Link) -> None:
        source, edge = self._entity(link.source), as_edge(link)
        if edge not in source.relationships:
            self._entity(link.target)
        self._editor.unlink(source.id, edge)

    def add(self, kind: Kind, text: str, **fields: Any) -> Entity:
        uuid = self._new_uuid()
        blank = Entity(self.staged.space.new_id(kind, uuid), kind, uuid, created_by=self._ctx.actor)
        entity = blank.replace(**fields, **self._text_fields(blank, text))
        if kind == "spec":
            entity = entity.replace(
                file_path=name_for(entity, is_early=self.staged.folder.is_early)
            )
        return self._editor.add(entity)

    def put_back(self, entity: Entity) -> None:
        """Store an entity as the audit trail has it."""
        self.observe(self.graph.entities.get(entity.id), entity)
        updated_at = times.following(entity.updated_at, self._editor.now)
        self.staged.space.put(entity.id, entity.replace(updated_at=updated_at))

    def edit(self, entity_id: str, text: str | None, **given: Any) -> Entity:
        """None leaves a field as it is, and an empty string clears one."""
        entity = self._entity(entity_id)
        changes = {name: value for name, value in given.items() if value is not None}
        changes.pop("description", None)
        changes = {name: None if value == "" else value for name, value in changes.items()}
        if "parent" in changes:
            changes["parent_id"] = changes.pop("parent")
            self._editor.drop_parent_edges(entity)
        if "tags" in changes:
            changes["tags"] = tuple(changes["tags"])
        if text is not None and text != entity.text:
            changes |= self._text_fields(entity, text)
        return self._editor.change(entity_id, **changes)

    def observe(self, old: Entity | None, new: Entity | None) -> None:
        """Check a change that was put in the workspace, and add it to the audit trail."""
        if new and not (old and old.title == new.title):
            _check_title(new.title)
        if new and (problem := self.staged.space.unreadable.get(new.id)):
            raise Failed("bad_file", f"Nothing was written. {problem}")
        self._require_git_idle()
        audit.record_change(self._ctx, old, new)

    def _require_git_idle(self) -> None:
        if self.staged.checkout is None:
            if obstacle := index_lock.tracker_obstacle(self._ctx.project, self._ctx.root):
                raise obstacle
            self.staged.checkout = self._ctx.root

    def _text_fields(self, entity: Entity, text: str) -> dict[str, str]:
        if self.staged.folder.is_early and entity.kind == "issue" and not entity.content:
            return {"description": text}
        return {"description": "", "content": text}

    def _entity(self, entity_id: str) -> Entity:
        if entity_id not in self.graph.entities:
            raise no_such_entity(entity_id)
        return self.graph.entities[entity_id]

    def _new_uuid(self) -> str:
        envelope, mark = self._ctx.envelope, self.staged.space.mark()
        return ids.uuid_from(f"{self._ctx.project.id} {envelope.id} {envelope.accepted_at} {mark}")


def _check_title(title: str) -> None:
    if len(title) > _MAX_TITLE_CHARACTERS:
        raise Rejected(
            "invalid",
            f"title may have at most {_MAX_TITLE_CHARACTERS} characters. Put the rest in the "
            "description.",
        )


def no_such_entity(entity_id: str) -> Rejected:
    return Rejected(
        "not_found",
        f"There is no task or spec {entity_id!r}. `soda-state task list` and "
        "`soda-state spec list` show them.",
    )
