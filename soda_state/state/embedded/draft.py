"""Turning a batch's changes into files."""

from soda_state.errors import Failed
from soda_state.state.context import Writing
from soda_state.state.drafts import Draft, Rewrite
from soda_state.state.embedded import contents, ignoring
from soda_state.state.embedded.contents import Contents
from soda_state.state.embedded.folder import CONFIG, IGNORE, META, Folder, dump_settings
from soda_state.state.embedded.lines import Encoder
from soda_state.state.embedded.sheet import Row
from soda_state.state.embedded.workspace import Workspace
from soda_state.system import files


class TrackerDraft(Draft):
    def __init__(self, ctx: Writing) -> None:
        self.folder = Folder(ctx.location.root, lambda: ctx.project.settings().tracker_dialect)
        found = contents.read(self.folder)
        if found.damage:
            raise Failed("bad_file", f"Nothing was written. {found.damage[0]}")
        self.space = Workspace(self.folder, found)
        self._kept = 0

    def keep(self) -> None:
        self._kept = self.space.mark()

    def undo(self) -> None:
        self.space.undo(self._kept)

    def save(self) -> list[Rewrite]:
        if not self.space.touched:
            return []
        found, written = self.space.found, contents.remember(self.folder, _encode(self.space))
        # A file that really changes comes first, since that one decides.
        sheets = sorted(written.sheets.items(), key=lambda item: not item[1].rows)
        rewrites = [
            Rewrite(sheet.path, found.sheets[name].content, sheet.content) for name, sheet in sheets
        ]
        return [r for r in (*rewrites, *self._settings()) if r.before != r.after]

    def _settings(self) -> list[Rewrite]:
        folder, rewrites = self.folder, []
        if self.space.counters:
            meta = dump_settings(self.space.meta())
            rewrites.append(Rewrite(folder.path / META, folder.found[META], meta))
        if folder.is_new:
            if not folder.is_early:
                rewrites.append(Rewrite(folder.path / CONFIG, folder.found[CONFIG], b"{}"))
            before = files.read(folder.path / IGNORE)
            after = ignoring.for_mode(before, is_markdown_first=folder.is_markdown_first)
            rewrites.append(Rewrite(folder.path / IGNORE, before, after))
        return rewrites


def _encode(space: Workspace) -> Contents:
    found, entities = space.found, space.graph.entities
    encoder = Encoder(entities.get, is_early=space.folder.is_early)
    changed: dict[str, dict[int, Row | None]] = {name: {} for name in found.sheets}
    added: dict[str, list[Row]] = {name: [] for name in found.sheets}
    rows = dict(found.rows)
    for entity_id in space.touched:
        new = entities.get(entity_id)
        if entity_id in rows:
            name, old = rows.pop(entity_id)
            assert old.entity is not None
            row = Row(encoder.update(old.line, old.entity, new), new) if new else None
            changed[name][id(old.entity)] = row
        elif new:
            name, row = space.folder.sheet_names(new.kind)[0], Row(encoder.create(new), new)
            added[name].append(row)
        if new and row:
            rows[entity_id] = (name, row)
    sheets = {
        name: sheet.edited(changed[name], added[name])
        if changed[name] or added[name] or space.folder.is_new
        else sheet
        for name, sheet in found.sheets.items()
    }
    return Contents(sheets, rows, space.graph, found.repeats)
