"""Choosing the name and the content of each Markdown file that an export writes."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from soda_state.trackers.sudocode.entity import Entity
from soda_state.trackers.sudocode.folder import Folder
from soda_state.trackers.sudocode.graph import Graph
from soda_state.trackers.sudocode.markdown import pages, sync_state
from soda_state.trackers.sudocode.markdown.frontmatter import PageError
from soda_state.trackers.sudocode.markdown.pages import Page
from soda_state.trackers.sudocode.markdown.scanning import PageFile, scan
from soda_state.trackers.sudocode.markdown.sync_state import SyncRecord
from soda_state.trackers.sudocode.store import Store
from soda_state.trackers.sudocode.versions import Versions, digest

# Each file costs an fsync. In JSONL mode, more new tasks than this get their files with the next
# full sync, as do the tasks that came through git.
MAX_NEW_PAGES = 16
MAX_HURRIED_PAGES = 32


class PageWrite(NamedTuple):
    name: str
    content: bytes | None  # None deletes the file.
    entity: Entity | None = None
    is_hand_made: bool = False


class PageExporter:
    """It writes the outdated pages, or with `is_whole`, every page that is missing or stale.

    In a hurry it rewrites only a few, and lists the others in `put_off`.
    """

    def __init__(
        self, store: Store, folder: Folder, *, is_whole: bool, in_a_hurry: bool = False
    ) -> None:
        self._store, self._graph, self._folder = store, Graph(store), folder
        self._is_whole, self._is_early = is_whole, bool(store.state.is_early)
        self._outdated = self._find_outdated()
        self._records = sync_state.records(store, None if is_whole else self._outdated)
        self.put_off = (
            list(self._records)[MAX_HURRIED_PAGES:] if in_a_hurry and not is_whole else []
        )
        for id in self.put_off:
            self._outdated.remove(id)
            del self._records[id]
        self._taken: set[str] = set()

    def writes(self) -> Iterator[PageWrite]:
        names = self._folder.page_names() if self._is_whole else self._likely_names()
        versions = Versions(self._store)
        versions.encode_changes()  # An edit to a page is merged against the version that it shows.
        files, unreadable = scan(self._folder, names, self._records, versions)
        by_entity: dict[str | None, list[PageFile]] = {}
        for file in files:
            by_entity.setdefault(file.entity_id, []).append(file)
        wanted = {*self._store, *filter(None, by_entity)} if self._is_whole else self._outdated
        if not self._is_whole:
            new = {id for id in wanted - self._records.keys() if not versions.was_committed(id)}
            wanted = (wanted & self._records.keys()) | (new if len(new) <= MAX_NEW_PAGES else set())
        for id in sorted(wanted):
            found, record = by_entity.get(id, []), self._records.get(id)
            # A file that we have not read holds somebody's edit, which has to be imported first.
            if all(file.is_known for file in found) and not (record and record.name in unreadable):
                yield from self._writes_for(self._store.get(id), record, found)

    def _likely_names(self) -> set[str]:
        """A crash may have come between writing a file under a new name and recording that."""
        entities = filter(None, map(self._store.get, self._outdated))
        new_names = (pages.name_for(entity, is_early=self._is_early) for entity in entities)
        return {*(record.name for record in self._records.values()), *new_names}

    def _find_outdated(self) -> set[str]:
        outdated = set(sync_state.outdated(self._store))
        if self._is_early:  # Its pages show `blocked_by`.
            written = (r.entity for r in sync_state.records(self._store, outdated).values())
            for entity in [*written, *filter(None, map(self._store.get, outdated))]:
                outdated.update(waiter.id for waiter in self._graph.waiters(entity))
        return outdated

    def _writes_for(
        self, entity: Entity | None, record: SyncRecord | None, found: Collection[PageFile]
    ) -> Iterator[PageWrite]:
        """Git may have brought back a file under an earlier name, so `found` may have several."""
        file = next(iter(found), None)
        is_hand_made = bool(file and record and record.is_hand_made and record.name == file.name)
        name = file.name if file and is_hand_made else None
        if entity and (name := name or self._name(entity, [f.name for f in found])):
            self._taken.add(name.casefold())
            content = self._content(entity, record, file, is_hand_made)
            yield PageWrite(name, content, entity, is_hand_made)
        yield from (PageWrite(other.name, None) for other in found if other.name != name)

    def _name(self, entity: Entity, own_names: list[str]) -> str | None:
        """A file is renamed with its title. None if the name is taken."""
        for candidate in (entity, entity.replace(file_path=None)):
            name = pages.name_for(candidate, is_early=self._is_early)
            is_free = name.casefold() not in self._taken and not self._folder.has(name)
            if is_free or name in own_names:
                return name
        return next(iter(own_names), None)

    def _content(
        self, entity: Entity, record: SyncRecord | None, file: PageFile | None, is_hand_made: bool
    ) -> bytes:
        is_current = record and record.entity == entity and entity.id not in self._outdated
        if file and record and is_current and record.digest == digest(file.content):
            return file.content
        try:
            page = Page(file.content, entity.kind) if file and is_hand_made else None
            return pages.render(entity, self._graph, page, is_early=self._is_early)
        except PageError:  # We wrote it, with a nonstandard value that the entity no longer has.
            return pages.render(entity, self._graph, None, is_early=self._is_early)
