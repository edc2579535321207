"""Which Markdown file each entity has, and what that file held when we last wrote or read it."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from soda_state.trackers.sudocode.entity import Entity
from soda_state.trackers.sudocode.store import Store
from soda_state.trackers.sudocode.versions import digest

_SELECT = "SELECT entity_id, name, digest, is_hand_made, entity FROM tracker_pages"
_decode = msgspec.json.Decoder(Entity).decode


class SyncRecord(NamedTuple):
    entity_id: str
    name: str
    digest: str
    is_hand_made: bool  # A person wrote or edited the file, so it keeps its name and comments.
    encoded: str

    @property
    def entity(self) -> Entity:
        return _decode(self.encoded)


def records(store: Store, entity_ids: Iterable[str] | None = None) -> dict[str, SyncRecord]:
    """By entity: all of them, or only those asked for."""
    if entity_ids is None:
        rows = store.db.execute(_SELECT)
    else:
        wanted = msgspec.json.encode(list(entity_ids)).decode()
        among = "WHERE entity_id IN (SELECT value FROM json_each(?))"
        rows = store.db.execute(f"{_SELECT} {among}", (wanted,))
    return {row[0]: SyncRecord(*row) for row in rows}


def record(store: Store, entity: Entity, name: str, content: bytes, is_hand_made: bool) -> None:
    values = entity.id, name, digest(content), is_hand_made, msgspec.json.encode(entity).decode()
    store.write("REPLACE INTO tracker_pages VALUES (?, ?, ?, ?, ?)", *values)


def forget(store: Store, entity_id: str) -> None:
    store.write("DELETE FROM tracker_pages WHERE entity_id = ?", entity_id)


def mark_outdated(store: Store, entity_ids: Iterable[str]) -> None:
    store.write_many("INSERT OR IGNORE INTO tracker_outdated_pages VALUES (?)", zip(entity_ids))


def outdated(store: Store) -> list[str]:
    return [id for (id,) in store.db.execute("SELECT entity_id FROM tracker_outdated_pages")]


def clear_outdated(store: Store) -> None:
    store.write("DELETE FROM tracker_outdated_pages")
