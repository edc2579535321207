"""Changes that the audit trail has and the tracker's files no longer do."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from soda_state.trackers.sudocode.entity import Edge, Entity, Feedback

DISCARDED = "discarded"  # The event after which an entity's earlier ones no longer count.

_FIELDS = {"parent": "parent_id", "spec_type": "type", "description": "text", "content": "text"}
_LISTS: dict[str, tuple[str, Any]] = {
    "links": ("relationships", Edge),
    "comments": ("feedback", Feedback),
}
_FOLLOWERS = ("created_at", "closed_at", "archived_at")  # Restored, but no sign of a loss.


class RecordedChange(NamedTuple):
    """A field's last value, or an item that was last added to a list or removed from it."""

    entity_id: str
    field: str
    value: Any
    earlier: list[Any]  # The values that the field had before. For an item, whether it was there.
    made_at: str

    def is_in(self, entity: Entity | None) -> bool:
        if entity is None:
            return False
        if self.field in _LISTS:
            name, _ = _LISTS[self.field]
            is_there = _key(self.value) in map(_key, getattr(entity, name))
            return is_there not in self.earlier
        return bool(_value_of(entity, self.field) == self.value)

    def was_undone(self, entity: Entity | None) -> bool:
        """A value that the field never had here is somebody's later edit, and stands."""
        if self.is_in(entity):
            return False
        if entity is None or self.field in _LISTS:
            return True
        return _value_of(entity, self.field) in self.earlier


def find(
    db: sqlite3.Connection, entities: Mapping[str, Entity], last_events: int | None = None
) -> list[RecordedChange]:
    undone = [c for c in _recorded(db, last_events) if c.was_undone(entities.get(c.entity_id))]
    lost_ids = {change.entity_id for change in undone if change.field not in _FOLLOWERS}
    return [change for change in undone if change.entity_id in lost_ids]


def with_changes(entity: Entity, changes: list[RecordedChange]) -> Entity:
    for change in changes:
        value = change.value
        if change.field in _LISTS:
            name, shape = _LISTS[change.field]
            others = [item for item in getattr(entity, name) if _key(item) != _key(value)]
            value = others if True in change.earlier else [*others, msgspec.convert(value, shape)]
        elif (name := _FIELDS.get(change.field, change.field)) == "text":
            name, entity = "content", entity.replace(description="")
        entity = entity.replace(**{name: tuple(value) if isinstance(value, list) else value})
    return entity


def _recorded(db: sqlite3.Connection, last_events: int | None) -> Iterator[RecordedChange]:
    rows = db.execute(
        "SELECT entity_id, action, old, new, created_at FROM tracker_events "
        "WHERE id > (SELECT max(id) FROM tracker_events) - ? ORDER BY id",
        (last_events or 2**62,),
    )
    latest: dict[str, dict[object, RecordedChange]] = defaultdict(dict)
    for entity_id, action, old_json, new_json, made_at in rows:
        if action in ("deleted", DISCARDED):
            latest.pop(entity_id, None)
        elif action in ("created", "updated"):
            old, changes = msgspec.json.decode(old_json), latest[entity_id]
            for field, value in msgspec.json.decode(new_json).items():
                if field not in _LISTS:
                    earlier = changes[field].earlier if field in changes else []
                    earlier += [old[field]] if field in old else []
                    changes[field] = RecordedChange(entity_id, field, value, earlier, made_at)
                    continue
                for items, was_there in ((old.get(field, ()), True), (value, False)):
                    for item in items:
                        change = RecordedChange(entity_id, field, item, [was_there], made_at)
                        changes[_key(item)] = change
    return (change for changes in latest.values() for change in changes.values())


def _value_of(entity: Entity, field: str) -> Any:
    value = getattr(entity, _FIELDS.get(field, field), None)
    return msgspec.to_builtins(list(value)) if isinstance(value, tuple) else value


def _key(item: Any) -> tuple[object, ...]:
    """What identifies a link or a comment, whether it is a struct or its JSON."""
    names = ("id", "to", "type")
    if isinstance(item, dict):
        return tuple(map(item.get, names))
    return tuple(getattr(item, name, None) for name in names)
