"""The embedded tracker's writes, for one command."""

from typing import Any

import msgspec

from soda_state.commands.tasks import Comment
from soda_state.core.context import CommandContext
from soda_state.core.staged_files import Rewrite, StagedChanges
from soda_state.db import task_export
from soda_state.db.task_export import Due
from soda_state.errors import Rejected
from soda_state.trackers.base import Changes, Link, NewTask
from soda_state.trackers.sudocode import audit, ids, times
from soda_state.trackers.sudocode.editor import Editor
from soda_state.trackers.sudocode.entity import Edge, Entity, Feedback, Kind
from soda_state.trackers.sudocode.intake import Intake
from soda_state.trackers.sudocode.markdown import sync_state
from soda_state.trackers.sudocode.store import Store
from soda_state.trackers.sudocode.view import SudocodeView, as_comment, as_edge

_MAX_TITLE_CHARACTERS = 500

# Where `soda.db` names a task, so that these follow when a merge gives it another id.
_TASK_COLUMNS = (
    ("attempts", "task_id"),
    ("claims", "task_id"),
    ("forge_tasks", "task_id"),
    ("merge_tasks", "task_id"),
    ("messages", "task_id"),
    ("notices", "task_id"),
    ("output_usage", "task_id"),
    ("runs", "root_work_item_id"),
    ("tracker_events", "entity_id"),
    ("tracker_pages", "entity_id"),
)


class _Batch(StagedChanges):
    """The commands of a batch share one store, and one look at the main checkout."""

    def __init__(self, ctx: CommandContext) -> None:
        self.store, self.has_looked = Store(ctx.db), False

    def keep(self) -> None:
        pass

    def undo(self) -> None:
        self.store.forget()
        self.has_looked = False

    def save(self) -> list[Rewrite]:
        return []


def open_tracker(ctx: CommandContext) -> "EmbeddedTracker":
    tracker = EmbeddedTracker(ctx)
    if not tracker.has_looked:
        tracker.take_in().warn()
    return tracker


class EmbeddedTracker:
    def __init__(self, ctx: CommandContext) -> None:
        self._ctx, self._batch = ctx, ctx.staged("sudocode", lambda: _Batch(ctx))
        self.store = self._batch.store
        self._editor = Editor(
            self.store, times.from_seconds(ctx.envelope.accepted_at), self.observe
        )
        self.graph = self._editor.graph

    @property
    def has_looked(self) -> bool:
        """A command that runs alone may have moved a branch since, so it always looks again."""
        return self._batch.has_looked and not self._ctx.runs_alone

    def take_in(self, *, with_pages: bool = False, follows_branch: bool = False) -> Intake:
        """Make what others changed, in git or in the files, part of this command."""
        intake = Intake(self._ctx, self.store)
        intake.run(with_pages=with_pages, follows_branch=follows_branch)
        self._batch.has_looked = True
        return self.record(intake, is_task_change=intake.has_hand_edits)

    def record(self, intake: Intake, *, is_task_change: bool) -> Intake:
        """Add an intake's changes to the audit trail. Only a task change starts an export."""
        ctx = self._ctx
        # Whoever happens to send the next command did not make these changes.
        actor = ctx.actor if ctx.envelope.kind.startswith("tracker.") else None
        for old_id, new_id in intake.new_ids.items():
            for table, column in _TASK_COLUMNS:
                rename = f"UPDATE OR REPLACE {table} SET {column} = ? WHERE {column} = ?"
                ctx.db.execute(rename, (new_id, old_id))
        for old, new in intake.changes:
            audit.record_change(ctx, old, new, actor)
            sync_state.mark_outdated(self.store, [entity.id for entity in (old, new) if entity])
        for clash in intake.clashes:
            id, field = clash.entity_id, clash.field
            audit.record(ctx, id, "overruled", {field: clash.lost}, {field: clash.kept}, actor)
            ctx.warn(
                f"{id}: {field} was changed both in its Markdown file and elsewhere, and the "
                f"{clash.winner} side won. `soda-state task history {id}` has the other value."
            )
        if is_task_change:
            task_export.request(ctx.db, Due.SOON)
        return intake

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
        self.store.choose_dialect(self._ctx.project)
        uuid = self._new_uuid()
        blank = Entity(self._editor.new_id(kind, uuid), kind, uuid, created_by=self._ctx.actor)
        entity = blank.replace(**fields, **self._text_fields(blank, text))
        if kind == "spec":
            from soda_state.trackers.sudocode.markdown.pages import name_for

            is_early = bool(self.store.state.is_early)
            entity = entity.replace(file_path=name_for(entity, is_early=is_early))
        return self._editor.add(entity)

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
        """Check a change that was put in the store, and add it to the audit trail."""
        if new and not (old and old.title == new.title):
            _check_title(new.title)
        audit.record_change(self._ctx, old, new, self._ctx.actor)
        sync_state.mark_outdated(self.store, {entity.id for entity in (old, new) if entity})
        task_export.request(self._ctx.db, Due.SOON)

    def _text_fields(self, entity: Entity, text: str) -> dict[str, str]:
        if self.store.state.is_early and entity.kind == "issue" and not entity.content:
            return {"description": text}
        return {"description": "", "content": text}

    def _entity(self, entity_id: str) -> Entity:
        if entity_id not in self.store:
            raise no_such_entity(entity_id)
        return self.store[entity_id]

    def _new_uuid(self) -> str:
        envelope, writes = self._ctx.envelope, self.store.writes
        return ids.uuid_from(
            f"{self._ctx.project.id} {envelope.id} {envelope.accepted_at} {writes}"
        )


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
