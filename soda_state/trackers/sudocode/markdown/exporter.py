"""Bringing Markdown files up to date with a workspace, and the ledger with them."""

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

# Each file costs a sync of the disk. Beyond so many, new ones that are only a view can wait.
MOST_NEW_PAGES = 16


def page_rewrites(space: Workspace, db: sqlite3.Connection, *, is_full: bool) -> Iterator[Rewrite]:
    changed = _changed_ids(space)
    taken: set[str] = set()
    for entity_id, place in _places(space, db, changed, is_full=is_full).items():
        entity = space.graph.entities.get(entity_id)
        if entity is None:
            sync_state.forget(db, entity_id)
            if place.name and not place.is_hand_made:
                yield Rewrite(space.folder.path / place.name, place.content, None)
            continue
        name = _name(space, entity, place, taken)
        if name is None:
            continue
        taken.add(name.casefold())
        content = _content(space, entity, place, is_changed=entity_id in changed)
        sync_state.record(db, entity, name, content, place.is_hand_made)
        path = space.folder.path / name
        yield Rewrite(path, place.content if name == place.name else None, content)
        if place.name not in (None, name):
            yield Rewrite(space.folder.path / str(place.name), place.content, None)
        if place.name:
            aside = space.folder.path / f"{place.name}{UNAPPLIED}"
            yield Rewrite(aside, files.read(aside), None)


def _places(
    space: Workspace, db: sqlite3.Connection, changed: dict[str, bool], *, is_full: bool
) -> dict[str, Placement]:
    """Of the files that may need writing."""
    places = {
        id: place
        for id in {**space.placements, **changed}
        if (place := space.placements.get(id) or _usual_place(space, db, id))
        and (id in changed or not place.is_settled)
    }
    new = {id for id, place in places.items() if place.name is None and id in space.graph.entities}
    if is_full or space.folder.is_markdown_first or len(new) <= MOST_NEW_PAGES:
        return places
    return {id: place for id, place in places.items() if id not in new}


def _changed_ids(space: Workspace) -> dict[str, bool]:
    changed = dict.fromkeys(space.placements if space.wants_whole_pages else space.touched, True)
    if space.folder.is_early:  # Its pages show `blocked_by`.
        for graph in (space.found.graph, space.graph):
            for entity in filter(None, map(graph.entities.get, space.touched)):
                changed |= {waiter.id: True for waiter in graph.waiters(entity)}
    return {id: True for id in changed if id not in space.unreadable}


def _usual_place(space: Workspace, db: sqlite3.Connection, entity_id: str) -> Placement | None:
    """None where the file must wait for a sync, as it may hold an edit that is not yet taken in."""
    if entity_id not in space.found.rows:
        return Placement(None, None, False)
    entry = sync_state.entry(db, entity_id)
    content = files.read(space.folder.path / entry.name) if entry else None
    if entry is None or content is None or sync_state.digest(content) != entry.digest:
        return None
    return Placement(entry.name, content, entry.is_hand_made)


def _name(space: Workspace, entity: Entity, place: Placement, taken: set[str]) -> str | None:
    """A file follows its title unless a person may have it open. None if another is in the way."""
    is_early = space.folder.is_early
    name = pages.name_for(entity, is_early=is_early)
    old = space.found.graph.entities.get(entity.id)
    is_ours = (
        old and not place.is_hand_made and place.name == pages.name_for(old, is_early=is_early)
    )
    if place.name and not is_ours:
        return place.name
    if name.casefold() in taken or os.path.lexists(space.folder.path / name):
        if place.name or not entity.file_path:
            return place.name
        return _name(space, entity.replace(file_path=None), place, taken)
    return name


def _content(space: Workspace, entity: Entity, place: Placement, *, is_changed: bool) -> bytes:
    is_early = space.folder.is_early
    try:
        page = Page(place.content, entity.kind) if place.content is not None else None
        if page and page.id and not is_changed and page.applied_to(entity) == entity:
            return place.content or b""
        return pages.render(entity, space.graph, page, is_early=is_early)
    except PageError:  # Ours, with a value that was tolerated only while the entity had it.
        return pages.render(entity, space.graph, None, is_early=is_early)
