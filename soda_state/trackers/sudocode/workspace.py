"""The tracker's uncommitted changes, in memory, with an undo log."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from soda_state.trackers.sudocode import ids
from soda_state.trackers.sudocode.entity import Entity, Kind
from soda_state.trackers.sudocode.folder import META, Folder
from soda_state.trackers.sudocode.jsonl_cache import Contents

K = TypeVar("K")
V = TypeVar("V")


class Placement(NamedTuple):
    """An entity's Markdown file as it was found. None stands for no file."""

    name: str | None
    content: bytes | None
    is_hand_made: bool
    is_in_sync: bool = False  # The file, its sync state and the JSONL agree.


class Workspace:
    """All changes go through `put` or `note`, so that `undo` can revert them."""

    def __init__(self, folder: Folder, found: Contents) -> None:
        self.folder, self.found = folder, found
        self.graph = found.graph.copy()
        self.touched: dict[str, bool] = {}  # The ids of entities that may differ from `found`.
        self.counters: dict[Kind, int] = {}  # The early dialect's next numbers, where they moved.
        self.newest: dict[Kind, str] = {}  # When the last entity was created.
        self.placements: dict[str, Placement] = {}  # By id, once the files have been looked at.
        self.unreadable: dict[str, str] = {}  # By id, what is wrong with its file.
        self.wants_whole_pages = False
        self._undo_log: list[Callable[[], object]] = []

    def put(self, entity_id: str, entity: Entity | None) -> None:
        self._undo_log.append(
            partial(self.graph.put, entity_id, self.graph.entities.get(entity_id))
        )
        self.graph.put(entity_id, entity)
        self.note(self.touched, entity_id, True)

    def note(self, table: dict[K, V], key: K, value: V) -> None:
        if key in table:
            self._undo_log.append(partial(table.__setitem__, key, table[key]))
        else:
            self._undo_log.append(partial(table.pop, key))
        table[key] = value

    def mark(self) -> int:
        return len(self._undo_log)

    def undo(self, mark: int) -> None:
        while len(self._undo_log) > mark:
            self._undo_log.pop()()

    def new_id(self, kind: Kind, uuid: str) -> str:
        entities = self.graph.entities
        if not self.folder.is_early:
            lines = sum(
                len(self.found.jsonl_files[name].rows) for name in self.folder.jsonl_names(kind)
            )
            count = lines + max(len(entities) - len(self.found.rows), 0)
            return ids.hashed(kind, uuid, count, entities)
        meta = self.meta()
        number = self.counters.get(kind) or ids.next_number(meta, kind, entities)
        while (id := f"{ids.prefix(meta, kind)}-{number:03}") in entities:
            number += 1
        self.note(self.counters, kind, number + 1)
        return id

    def meta(self) -> dict[str, Any]:
        counters = {f"next_{kind}_id": number for kind, number in self.counters.items()}
        return {**(self.folder.settings(META) or ids.FIRST_META), **counters}

    def last_created_at(self, kind: Kind) -> str | None:
        rows = self.found.jsonl_files[self.folder.jsonl_names(kind)[0]].rows
        last = rows[-1].entity if rows else None
        return self.newest.get(kind) or (last.created_at if last else None)
