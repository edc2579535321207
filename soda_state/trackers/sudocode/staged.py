"""Turning a batch's changes into files."""

from collections.abc import Iterator

from soda_state.core.context import CommandContext
from soda_state.core.staged_files import Rewrite, StagedChanges
from soda_state.db.pending_files import Edit
from soda_state.errors import Failed
from soda_state.system import files
from soda_state.trackers.sudocode import gitignore, jsonl_cache
from soda_state.trackers.sudocode.cache import refreshed
from soda_state.trackers.sudocode.folder import CACHE, CONFIG, IGNORE, META, Folder, dump_settings
from soda_state.trackers.sudocode.jsonl_cache import Contents
from soda_state.trackers.sudocode.jsonl_codec import Encoder
from soda_state.trackers.sudocode.jsonl_file import Row
from soda_state.trackers.sudocode.markdown.exporter import page_rewrites
from soda_state.trackers.sudocode.workspace import Workspace


class StagedTracker(StagedChanges):
    def __init__(self, ctx: CommandContext) -> None:
        self.folder = Folder(ctx.root, lambda: ctx.project.settings().tracker_dialect)
        found = jsonl_cache.read(self.folder)
        if found.damage:
            raise Failed("bad_file", f"Nothing was written. {found.damage[0]}")
        self.space = Workspace(self.folder, found)
        self.is_full_sync = self.writes_outdated_pages = False
        self._may_defer_pages = ctx.may_defer_pages
        self._db, self._kept = ctx.db, 0
        self._new_mode: str | None = None
        self._written: Contents | None = None

    def switch_mode(self, mode: str) -> None:
        """The last thing that a batch does. Pages that Sudocode wrote gain what they lack."""
        self._new_mode = mode
        self.space.wants_whole_pages = mode == "markdown"

    def keep(self) -> None:
        self._kept = self.space.mark()

    def undo(self) -> None:
        self.space.undo(self._kept)

    def save(self) -> list[Rewrite]:
        if self.writes_outdated_pages:
            return self._pages(may_defer=False)
        if not self._kept and not self._new_mode and not self.is_full_sync:
            return []
        written = self.space.found
        is_in_use = bool(self.space.touched or self._new_mode) or not self.folder.is_new
        rewrites = []
        if self.space.touched or self._new_mode:
            written = self._written = jsonl_cache.remember(self.folder, _encode(self.space))
            rewrites += self._jsonl_files(written)
        rewrites += self._pages(may_defer=self._may_defer_pages and not self.is_full_sync)
        if self.is_full_sync and is_in_use:
            before = files.read(self.folder.path / CACHE)
            rewrites.append(Rewrite(self.folder.path / CACHE, before, refreshed(before, written)))
        if is_in_use:
            makes_files = any(rewrite.makes_file() for rewrite in rewrites)
            rewrites += self._settings(checks_ignoring=makes_files)
        return [rewrite for rewrite in rewrites if rewrite.before != rewrite.after]

    def close(self) -> None:
        if self._written:
            self._written.origin = "written"

    def _pages(self, *, may_defer: bool) -> list[Rewrite]:
        found = page_rewrites(self.space, self._db, is_full=self.is_full_sync, may_defer=may_defer)
        return [rewrite for rewrite in found if rewrite.before != rewrite.after]

    def _jsonl_files(self, written: Contents) -> list[Rewrite]:
        found = self.space.found
        edits: dict[str, list[Edit]] = {name: [] for name in written.jsonl_files}
        for entity_id in self.space.touched:
            old, new = found.rows.get(entity_id), written.rows.get(entity_id)
            if either := old or new:
                lines = (place[1].line if place else b"" for place in (old, new))
                edits[either[0]].append(Edit(*lines))
        return [
            Rewrite(file.path, found.jsonl_files[name].content, file.content, edits[name])
            for name, file in written.jsonl_files.items()
        ]

    def _settings(self, *, checks_ignoring: bool) -> Iterator[Rewrite]:
        folder, mode = self.folder, self._new_mode
        if self.space.counters or (folder.is_early and (folder.is_new or mode)):
            yield Rewrite(folder.path / META, folder.found[META], dump_settings(self.space.meta()))
        if mode or (folder.is_new and not folder.is_early):
            config = folder.settings(CONFIG) | ({"sourceOfTruth": mode} if mode else {})
            yield Rewrite(folder.path / CONFIG, folder.found[CONFIG], dump_settings(config))
        if mode or checks_ignoring:
            before = files.read(folder.path / IGNORE)
            is_markdown_first = mode == "markdown" if mode else folder.is_markdown_first
            after = gitignore.for_mode(before, is_markdown_first=is_markdown_first)
            yield Rewrite(folder.path / IGNORE, before, after)


def _encode(space: Workspace) -> Contents:
    found, entities = space.found, space.graph.entities
    encoder = Encoder(entities.get, is_early=space.folder.is_early)
    changed: dict[str, dict[int, Row | None]] = {name: {} for name in found.jsonl_files}
    added: dict[str, list[Row]] = {name: [] for name in found.jsonl_files}
    rows = dict(found.rows)
    for entity_id in space.touched:
        new = entities.get(entity_id)
        if entity_id in rows:
            name, old = rows.pop(entity_id)
            assert old.entity is not None
            row = Row(encoder.update(old.line, old.entity, new), new) if new else None
            changed[name][id(old.entity)] = row
        elif new:
            name, row = space.folder.jsonl_names(new.kind)[0], Row(encoder.create(new), new)
            added[name].append(row)
        if new and row:
            rows[entity_id] = (name, row)
    jsonl_files = {
        name: file.edited(changed[name], added[name])
        if changed[name] or added[name] or space.folder.is_new
        else file
        for name, file in found.jsonl_files.items()
    }
    written = Contents(jsonl_files, rows, space.graph, found.repeats)
    written.origin = "being written"
    return written
