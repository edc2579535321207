"""Exporting a workspace to Markdown files, and recording their sync state."""

import os
import sqlite3
from collections.abc import Iterator

from soda_state.core.staged_files import Rewrite
from soda_state.system import files
from soda_state.trackers.sudocode.entity import Entity
from soda_state.trackers.sudocode.markdown import pages, sync_state
from soda_state.trackers.sudocode.markdown.frontmatter import PageError
from soda_state.trackers.sudocode.markdown.importer import UNAPPLIED
from soda_state.trackers.sudocode.markdown.pages import Page
from soda_state.trackers.sudocode.workspace import Placement, Workspace

# Each file costs an fsync. In JSONL mode, more new files than this wait for a full sync.
MAX_NEW_PAGES = 16


def page_rewrites(
    space: Workspace, db: sqlite3.Connection, *, is_full: bool, may_defer: bool
) -> Iterator[Rewrite]:
    changed = _changed_ids(space)
    if may_defer and not (space.placements or space.folder.is_markdown_first):
        deferred = [id for id in changed if _keeps_its_name(space, id)]
        sync_state.mark_outdated(db, deferred)
        for entity_id in deferred:
            del changed[entity_id]
    else:
        outdated = (id for id in sync_state.take_outdated(db) if id in space.found.rows)
        changed |= {id: True for id in outdated if id not in space.unreadable}
    taken: set[str] = set()
    for entity_id, placement in _placements(space, db, changed, is_full=is_full).items():
        entity = space.graph.entities.get(entity_id)
        if entity is None:
            sync_state.forget(db, entity_id)
            if placement.name and not placement.is_hand_made:
                yield Rewrite(space.folder.path / placement.name, placement.content, None)
            continue
        name = _name(space, entity, placement, taken)
        if name is None:
            continue
        taken.add(name.casefold())
        content = _content(space, entity, placement, is_changed=entity_id in changed)
        sync_state.record(db, entity, name, content, placement.is_hand_made)
        path = space.folder.path / name
        yield Rewrite(path, placement.content if name == placement.name else None, content)
        if placement.name not in (None, name):
            yield Rewrite(space.folder.path / str(placement.name), placement.content, None)
        if placement.name:
            marker = space.folder.path / f"{placement.name}{UNAPPLIED}"
            yield Rewrite(marker, files.read(marker), None)


def _placements(
    space: Workspace, db: sqlite3.Connection, changed: dict[str, bool], *, is_full: bool
) -> dict[str, Placement]:
    """The placements of the files that may need writing."""
    placements = {
        id: placement
        for id in {**space.placements, **changed}
        if (placement := space.placements.get(id) or _recorded_placement(space, db, id))
        and (id in changed or not placement.is_in_sync)
    }
    new = {
        id
        for id, placement in placements.items()
        if placement.name is None and id in space.graph.entities
    }
    if is_full or space.folder.is_markdown_first or len(new) <= MAX_NEW_PAGES:
        return placements
    return {id: placement for id, placement in placements.items() if id not in new}


def _changed_ids(space: Workspace) -> dict[str, bool]:
    changed = dict.fromkeys(space.placements if space.wants_whole_pages else space.touched, True)
    if space.folder.is_early:  # Its pages show `blocked_by`.
        for graph in (space.found.graph, space.graph):
            for entity in filter(None, map(graph.entities.get, space.touched)):
                changed |= {waiter.id: True for waiter in graph.waiters(entity)}
    return {id: True for id in changed if id not in space.unreadable}


def _keeps_its_name(space: Workspace, entity_id: str) -> bool:
    old, new = (graph.entities.get(entity_id) for graph in (space.found.graph, space.graph))
    return bool(old and new and (old.title, old.file_path) == (new.title, new.file_path))


def _recorded_placement(
    space: Workspace, db: sqlite3.Connection, entity_id: str
) -> Placement | None:
    """None if the file may hold an edit that is not yet imported, so must wait for a sync."""
    if entity_id not in space.found.rows:
        return Placement(None, None, False)
    entry = sync_state.entry(db, entity_id)
    content = files.read(space.folder.path / entry.name) if entry else None
    if entry is None or content is None or sync_state.digest(content) != entry.digest:
        return None
    return Placement(entry.name, content, entry.is_hand_made)


def _name(space: Workspace, entity: Entity, placement: Placement, taken: set[str]) -> str | None:
    """A file is renamed with its title, unless a person edited it. None if the name is taken."""
    is_early = space.folder.is_early
    name = pages.name_for(entity, is_early=is_early)
    old = space.found.graph.entities.get(entity.id)
    is_ours = (
        old
        and not placement.is_hand_made
        and placement.name == pages.name_for(old, is_early=is_early)
    )
    if placement.name and not is_ours:
        return placement.name
    if name.casefold() in taken or os.path.lexists(space.folder.path / name):
        if placement.name or not entity.file_path:
            return placement.name
        return _name(space, entity.replace(file_path=None), placement, taken)
    return name


def _content(space: Workspace, entity: Entity, placement: Placement, *, is_changed: bool) -> bytes:
    is_early = space.folder.is_early
    if is_changed and not placement.is_hand_made:  # There is nobody's formatting to keep.
        return pages.render(entity, space.graph, None, is_early=is_early)
    try:
        page = Page(placement.content, entity.kind) if placement.content is not None else None
        if page and page.id and not is_changed and page.applied_to(entity) == entity:
            return placement.content or b""
        return pages.render(entity, space.graph, page, is_early=is_early)
    except PageError:  # We wrote it, with a nonstandard value that the entity no longer has.
        return pages.render(entity, space.graph, None, is_early=is_early)
