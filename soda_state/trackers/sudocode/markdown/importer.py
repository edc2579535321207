"""Importing edits to the Markdown files into a workspace. It writes no file."""

import os
import re
import sqlite3
from typing import NamedTuple

from soda_state.commands.embedded import SyncClash, TrackerMode
from soda_state.errors import Rejected
from soda_state.trackers.sudocode import audit, ids, times
from soda_state.trackers.sudocode.editor import Editor
from soda_state.trackers.sudocode.entity import Entity, Kind, differences
from soda_state.trackers.sudocode.markdown import pages, sync_state
from soda_state.trackers.sudocode.markdown.frontmatter import PageError
from soda_state.trackers.sudocode.markdown.pages import Page
from soda_state.trackers.sudocode.workspace import Placement, Workspace

UNAPPLIED = ".soda-unapplied"  # Marks a file that was edited as the writer went to replace it.


_ID_LINE = re.compile(rb"^(?i:id) *: *['\"]?([\w.-]+)", re.MULTILINE)


class _ScannedFile(NamedTuple):
    name: str
    kind: Kind
    content: bytes
    page: Page | None  # None if it is unchanged since the last sync.
    entity_id: str | None


class Importer:
    """A file that cannot be imported is left alone and listed in `problems`. The rest go on."""

    def __init__(self, space: Workspace, db: sqlite3.Connection, now: str) -> None:
        self.changes: list[tuple[Entity | None, Entity | None]] = []
        self.conflicts: list[SyncClash] = []
        self.problems: dict[str, str] = {}  # By the file's name.
        self._space, self._folder, self._entities = space, space.folder, space.graph.entities
        self._editor = Editor(space, now, lambda old, new: self.changes.append((old, new)))
        self._db, self._sync_state = db, sync_state.entries(db)
        self._claimed: dict[str, str] = {}  # The file that names each id, however broken it is.
        self._by_name = {entry.name: entry for entry in self._sync_state.values()}

    def run(self) -> None:
        files, start = self._scan(), self._space.mark()
        # New files may point to each other, so each one that is refused means another round.
        while not self._import_all([file for file in files if file.name not in self.problems]):
            self._space.undo(start)
            self.changes.clear()
            self.conflicts.clear()
        self._handle_missing()

    def _scan(self) -> list[_ScannedFile]:
        files: list[_ScannedFile] = []
        owners: dict[str, str] = {}
        for name in sorted(self._folder.page_names(), key=lambda name: name not in self._by_name):
            try:
                file = self._read(name)
                if file.entity_id and owners.setdefault(file.entity_id, name) != name:
                    line = file.page.blocks["id"].line if file.page and file.page.id else 1
                    raise PageError(line, f"{owners[file.entity_id]} has the same id")
                files.append(file)
            except PageError as error:
                self._refuse(name, error)
        return files

    def _read(self, name: str) -> _ScannedFile:
        kind: Kind = "spec" if name.startswith("specs/") else "issue"
        try:
            with open(f"{self._folder.path}/{name}", "rb", buffering=0) as file:
                content = file.read()
        except OSError as error:
            raise PageError(1, f"it cannot be opened ({error.strerror})") from None
        if name != _printable(name):
            raise PageError(1, "the file's name is not UTF-8")
        entry = self._by_name.get(name)
        if entry and entry.digest == sync_state.digest(content):
            return _ScannedFile(name, kind, content, None, entry.entity_id)
        if found := _ID_LINE.search(content):
            self._claimed[found[1].decode()] = name
        page = Page(content, kind)
        return _ScannedFile(
            name, kind, content, page, page.id or (entry.entity_id if entry else None)
        )

    def _import_all(self, files: list[_ScannedFile]) -> bool:
        """False if a new entity was refused, after others may have been linked to it."""
        self._uuids = {entity.uuid for entity in self._entities.values()}
        new = {}
        for file in sorted(files, key=lambda file: file.entity_id is None):
            is_wanted = file.page is not None or self._folder.is_markdown_first
            if file.entity_id not in self._entities and is_wanted:
                new[file.name] = blank = self._blank(file)
                self._space.put(blank.id, blank)
        for file in files:
            mark, changes, conflicts = self._space.mark(), len(self.changes), len(self.conflicts)
            try:
                self._import_file(file, new.get(file.name))
            except PageError as error:
                self._space.undo(mark)
                del self.changes[changes:], self.conflicts[conflicts:]
                self._refuse(file.name, error)
        return self.problems.keys().isdisjoint(new)

    def _blank(self, file: _ScannedFile) -> Entity:
        """An empty entity for a new file. Queries and the writer derive the same id for it."""
        uuid = ids.uuid_from(f"{file.name} {sync_state.digest(file.content)}")
        id = file.entity_id or self._space.new_id(file.kind, uuid)
        return Entity(id, file.kind, uuid, file_path=file.name if file.kind == "spec" else None)

    def _import_file(self, file: _ScannedFile, blank: Entity | None) -> None:
        entity_id = blank.id if blank else str(file.entity_id)
        entry = self._sync_state.get(entity_id)
        is_hand_made = file.page is not None or bool(entry and entry.is_hand_made)
        placement = Placement(file.name, file.content, is_hand_made)
        try:
            if blank:
                self._import_new(file, blank)
            elif entity_id in self._entities:
                is_in_sync = self._reconcile(file, self._entities[entity_id], entry)
                placement = placement._replace(is_in_sync=is_in_sync)
            elif is_hand_made:
                self.problems[file.name] = (
                    f"{self._folder.path / file.name}: {entity_id} is no longer in the JSONL. "
                    "Edit the file to bring it back, or delete it."
                )
                return
        except Rejected as error:
            line = Page(file.content, file.kind).line_about(error.message)
            raise PageError(line, error.message) from None
        self._space.note(self._space.placements, entity_id, placement)

    def _import_new(self, file: _ScannedFile, blank: Entity) -> None:
        entity = (file.page or Page(file.content, file.kind)).as_new(blank, file.name)
        if entity.uuid in self._uuids:  # A copy of another's file, used as a template.
            entity = entity.replace(uuid=blank.uuid, feedback=(), external_links=())
        self._editor.add(entity)
        self._uuids.add(entity.uuid)

    def _reconcile(
        self, file: _ScannedFile, current: Entity, entry: sync_state.SyncRecord | None
    ) -> bool:
        """Apply the file's edits. Returns whether the file, JSONL and sync state already agreed."""
        base = entry.entity if entry else None
        if file.page is None and base == current:
            return True
        if current.kind != file.kind:
            raise PageError(1, f"its id, {current.id}, belongs in {current.kind}s/")
        page = file.page or Page(file.content, file.kind)
        if file.page and os.path.exists(f"{self._folder.path}/{file.name}{UNAPPLIED}"):
            base = sync_state.previous(self._db, current.id)
        if base and base.uuid != current.uuid and "uuid" in page.blocks:
            if page.blocks["uuid"].word() == current.uuid:
                base = None
            elif file.page or self._folder.is_markdown_first:
                raise PageError(page.blocks["uuid"].line, f"{current.id} is now another entity")
        if self._folder.is_markdown_first and not (base and _is_newer(current, base)):
            wanted = page.applied_to(current)
        elif file.page is None:
            return False
        else:
            wanted = self._merge(file, base, current, page.applied_to(base or current))
        changes = {name: getattr(wanted, name) for name in differences(current, wanted)}
        self._editor.change(current.id, **changes)
        return False

    def _merge(
        self, file: _ScannedFile, base: Entity | None, current: Entity, typed: Entity
    ) -> Entity:
        edited_at = times.from_seconds((self._folder.path / file.name).stat().st_mtime)
        is_file_newer = edited_at > times.latest(current.updated_at)
        newer, older = (typed, current) if is_file_newer else (current, typed)
        merged, conflicts = pages.merge_entities(base, newer, older)
        winner: TrackerMode = "markdown" if is_file_newer else "jsonl"
        self.conflicts += [
            SyncClash(current.id, audit.public_name(current.kind, field), winner, kept, lost)
            for field, kept, lost in conflicts
        ]
        return merged

    def _handle_missing(self) -> None:
        """An entity with no file gets one, unless its file was deleted in Markdown mode."""
        space = self._space
        for entity_id in [
            id for id in {**self._entities, **self._sync_state} if id not in space.placements
        ]:
            entry, entity = self._sync_state.get(entity_id), self._entities.get(entity_id)
            name = self._claimed.get(entity_id) or (entry.name if entry else None)
            if name in self.problems:
                space.note(space.unreadable, entity_id, self.problems[name])
                continue
            if entry and entity and self._was_deleted(entry, entity):
                self._editor.remove(entity_id)
            space.note(space.placements, entity_id, Placement(None, None, False))

    def _was_deleted(self, entry: sync_state.SyncRecord, entity: Entity) -> bool:
        path = self._folder.path / entry.name
        return (
            self._folder.is_markdown_first
            and not _is_newer(entity, entry.entity)
            and path.parent.is_dir()
            and not os.path.lexists(path)
        )

    def _refuse(self, name: str, error: PageError) -> None:
        self.problems[name] = _printable(pages.describe(self._folder.path / name, error))


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _is_newer(entity: Entity, base: Entity) -> bool:
    return times.standard(entity.updated_at) > times.standard(base.updated_at)
