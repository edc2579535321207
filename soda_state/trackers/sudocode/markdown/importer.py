"""Merging edits to the Markdown files into the live tasks. It writes no file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from soda_state.commands.embedded import SyncClash, TrackerMode
from soda_state.errors import Rejected
from soda_state.trackers.sudocode import audit, ids, times
from soda_state.trackers.sudocode.differences import Difference, is_remix
from soda_state.trackers.sudocode.editor import Editor
from soda_state.trackers.sudocode.entity import Entity, Kind, changed_fields
from soda_state.trackers.sudocode.folder import DiskFolder, Folder
from soda_state.trackers.sudocode.markdown import pages, sync_state
from soda_state.trackers.sudocode.markdown.frontmatter import PageError
from soda_state.trackers.sudocode.markdown.pages import Page
from soda_state.trackers.sudocode.markdown.scanning import PageFile, scan
from soda_state.trackers.sudocode.repository import CommitFolder, Repository

if TYPE_CHECKING:
    from soda_state.trackers.sudocode.intake import Intake


class _Edit(NamedTuple):
    file: PageFile
    base: Entity | None  # What the file held before, unless the page names another version.
    saved_at: str = ""


class _Refused(Exception):
    def __init__(self, name: str, error: PageError) -> None:
        self.name, self.error = name, error


class Importer:
    """A file that cannot be imported is left alone and listed as a problem. The rest go on."""

    def __init__(self, intake: "Intake", now: str) -> None:
        self._intake, self._store, self._now = intake, intake.store, now
        self._editor = Editor(self._store, now, lambda old, new: intake.changes.append((old, new)))
        self._records = sync_state.records(self._store)
        self._is_markdown_first = self._store.state.mode == "markdown"

    def read_disk(self, disk: DiskFolder, repository: Repository | None) -> None:
        if self._store.state.deleted_pages and repository:
            self._restore_deleted(disk, repository.head)
        files = self._scan(disk, disk.page_names())
        unknown = [f for f in files if not (f.is_known or self._intake.is_known(f.name, f.content))]
        # Outside Markdown mode git seldom has pages, so its history is not searched for others.
        head = repository.head if repository and unknown else None
        tracked = [
            f.name for f in unknown if self._is_markdown_first or (head and head.has(f.name))
        ]
        from_git = repository.committed(tracked) if repository else set()
        edits, changes = [], len(self._intake.changes)
        for file in unknown:
            record, version = self._records.get(file.entity_id or ""), disk.versions[file.name]
            if file.name not in from_git and version:
                saved_at = times.from_seconds(version.modified_ns / 1e9)
                edits.append(_Edit(file, record.entity if record else None, saved_at))
        self._import(disk, edits, files)
        if self._is_markdown_first and repository:
            present = {file.entity_id for file in files}
            for id, record in self._records.items():
                is_gone = id not in present and not disk.has(record.name)
                # A sparse checkout may leave out the whole folder, which deletes nothing.
                if is_gone and (disk.path / record.name).parent.is_dir():
                    self._remove_if_tracked(record, repository.head)
                    if (
                        id not in self._store
                        and repository.head
                        and repository.head.has(record.name)
                    ):
                        self._store.state.deleted_pages[id] = record.name
                        self._store.save_state()
        self._intake.has_hand_edits |= len(self._intake.changes) > changes

    def read_commit(
        self,
        fork: CommitFolder | None,
        tip: CommitFolder,
        names: list[str],
        lines: Mapping[str, Difference],
    ) -> None:
        """Merge the pages that changed from `fork` to `tip`, beyond what their `lines` show."""
        for folder in filter(None, (fork, tip)):
            folder.load(names)
        files, edits = self._scan(tip, names), []
        for file in files:
            line = lines.get(file.entity_id or "")
            earlier = fork.read(file.name) if fork else None
            if line is None and earlier and file.entity_id in self._store:
                edits.append(_Edit(file, self._as_entity(file, earlier)))
            elif (self._is_markdown_first or line is None) and not file.is_known:
                edits.append(_Edit(file, line.theirs.entity if line and line.theirs else None))
        self._import(tip, edits, [])
        self._intake.versions.add_files({f.name: f.content for f in files}, are_ours=False)
        present = {file.entity_id for file in files}
        for id, record in self._records.items() if self._is_markdown_first else ():
            if record.name in names and not tip.has(record.name) and id not in {*present, *lines}:
                self._remove_if_tracked(record, fork)

    def read_whole(self, folder: Folder) -> None:
        """Make every page's entity as the page has it."""
        if isinstance(folder, CommitFolder):
            folder.load(folder.page_names())
        files = self._scan(folder, folder.page_names())
        edits = [_Edit(file, self._store.get(file.entity_id or "")) for file in files]
        self._import(folder, edits, [])

    def _restore_deleted(self, disk: DiskFolder, head: Folder | None) -> None:
        """A page that is back before its deletion was committed brings its entity back."""
        pending = self._store.state.deleted_pages
        for id, name in list(pending.items()):
            is_tracked = head is not None and head.has(name)
            if disk.has(name) or not is_tracked:
                del pending[id]
                self._store.save_state()
            if disk.has(name) and is_tracked and id not in self._store:
                kind: Kind = "spec" if name.startswith("specs/") else "issue"
                for line, entity in self._intake.versions.rows_of(id, kind)[:1]:
                    self._store.put(entity, line)
                    self._intake.changes.append((None, entity))
                    self._intake.has_hand_edits = True

    def _scan(self, folder: Folder, names: list[str]) -> list[PageFile]:
        files, unreadable = scan(folder, names, self._records, self._intake.versions)
        for name, reason in unreadable.items():
            self._report(folder, name, PageError(1, reason))
        return files

    def _import(self, folder: Folder, edits: list[_Edit], all_files: list[PageFile]) -> None:
        recorded = {record.name: id for id, record in self._records.items()}
        owners = {f.entity_id: f.name for f in all_files if recorded.get(f.name) == f.entity_id}
        parsed = {}
        for edit in edits:
            name, id = edit.file.name, edit.file.entity_id
            try:
                page = Page(edit.file.content, edit.file.kind)
                if id and owners.setdefault(id, name) != name:
                    line = page.blocks["id"].line if page.id else 1
                    raise PageError(line, f"{owners[id]} has the same id")
                parsed[name] = edit, page
            except PageError as error:
                self._report(folder, name, error)
        # New files may point to each other, so each one that is refused means another round.
        while parsed:
            changes, clashes = len(self._intake.changes), len(self._intake.clashes)
            try:
                with self._store.savepoint():
                    self._import_all(folder, parsed)
                return
            except _Refused as refused:
                del self._intake.changes[changes:], self._intake.clashes[clashes:]
                del parsed[refused.name]
                self._report(folder, refused.name, refused.error)

    def _import_all(self, folder: Folder, parsed: dict[str, tuple[_Edit, Page]]) -> None:
        blanks = {}
        for edit, page in sorted(parsed.values(), key=lambda pair: pair[0].file.entity_id is None):
            id = page.id or edit.file.entity_id
            if id is None or id not in self._store:
                blanks[edit.file.name] = blank = self._blank(edit.file, id)
                self._store.put(blank)
        for name, (edit, page) in parsed.items():
            try:
                if name in blanks:
                    shown = self._add(edit.file, page, blanks[name])
                else:
                    shown = self._merge(
                        edit, page, self._store[str(page.id or edit.file.entity_id)]
                    )
            except Rejected as error:
                line = page.line_about(error.message)
                raise _Refused(name, PageError(line, error.message)) from None
            except PageError as error:
                raise _Refused(name, error) from None
            # At first use, a record from 0.2 describes the working file, and not an older commit's.
            is_older = self._intake.is_first_use and isinstance(folder, CommitFolder)
            if not (edit.file.is_known or (is_older and shown.id in self._records)):
                sync_state.record(self._store, shown, name, edit.file.content, is_hand_made=True)
                sync_state.mark_outdated(self._store, [shown.id])

    def _blank(self, file: PageFile, id: str | None) -> Entity:
        """An empty entity for a new file. Queries and the writer derive the same id for it."""
        self._store.choose_dialect(self._intake.ctx.project)
        uuid = ids.uuid_from(f"{file.name} {file.content!r}")
        path = file.name if file.kind == "spec" else None
        return Entity(id or self._editor.new_id(file.kind, uuid), file.kind, uuid, file_path=path)

    def _add(self, file: PageFile, page: Page, blank: Entity) -> Entity:
        entity = page.as_new(blank, file.name)
        if entity.uuid != blank.uuid and self._store.has_uuid(entity.uuid):
            # The file is a copy of another entity's, which was used as a template.
            entity = entity.replace(uuid=blank.uuid, feedback=(), external_links=())
            entity = entity.replace(created_at=None, updated_at=None)
        return self._editor.add(entity)

    def _merge(self, edit: _Edit, page: Page, live: Entity) -> Entity:
        """Gives the entity as the page shows it."""
        if live.kind != edit.file.kind:
            raise PageError(1, f"its id, {live.id}, belongs in {live.kind}s/")
        if (uuid := page.blocks.get("uuid")) and live.uuid not in (None, uuid.word()):
            raise PageError(uuid.line, f"{live.id} is now another entity")
        versions, shown = self._intake.versions, page.as_version_of(live)
        if is_remix(versions, shown):
            return shown
        known = (edit.base, *(row.entity for row in versions.rows_of(live.id, live.kind)))
        stamp = shown.updated_at and times.standard(shown.updated_at)
        base = next((e for e in known if e and times.standard(e.updated_at) == stamp), edit.base)
        typed = page.applied_to(base or live)
        if base and self._intake.reopens_unawares(base, typed):
            typed = typed.replace(status=base.status)
        wins = self._is_markdown_first or edit.saved_at > times.latest(live.updated_at)
        merged, conflicts = pages.merge_entities(base, *((typed, live) if wins else (live, typed)))
        winner: TrackerMode = "markdown" if wins else "jsonl"
        self._intake.clashes += [
            SyncClash(live.id, audit.public_name(live.kind, field), winner, kept, lost)
            for field, kept, lost in conflicts
        ]
        names = set(changed_fields(live, merged)) - {"updated_at"}
        self._editor.change(live.id, **{name: getattr(merged, name) for name in names})
        return typed

    def _as_entity(self, file: PageFile, content: bytes) -> Entity | None:
        try:
            return Page(content, file.kind).as_version_of(self._store[str(file.entity_id)])
        except PageError:
            return None

    def _remove_if_tracked(self, record: sync_state.SyncRecord, commit: Folder | None) -> None:
        """An entity that has changed since its file was written stays, and gets a new file."""
        live = self._store.get(record.entity_id)
        is_unchanged = live and set(changed_fields(live, record.entity)) <= {"updated_at"}
        if is_unchanged and commit and commit.has(record.name):
            self._editor.remove(record.entity_id)
            sync_state.forget(self._store, record.entity_id)

    def _report(self, folder: Folder, name: str, error: PageError) -> None:
        problem = pages.describe(folder.place(name), error)
        self._intake.problems.append(problem.encode(errors="backslashreplace").decode())
