"""The audit trail. It commits with the change, and outlives the entity."""

from collections.abc import Sequence
from typing import Any

import msgspec

from soda_state.core.context import CommandContext
from soda_state.trackers.sudocode.entity import Entity, changed_fields

Values = dict[str, Any]

# Fields are shown under the names that commands give them.
_NAMES = {"parent_id": "parent", "relationships": "links", "feedback": "comments"}
_IGNORED = ("updated_at", "uuid", "file_path")


def record_change(
    ctx: CommandContext, old: Entity | None, new: Entity | None, actor: str | None
) -> None:
    entity = new or old
    assert entity is not None
    blank = Entity(entity.id, entity.kind)
    before, after = _changed_values(old or blank, new or blank)
    if old is None:
        record(ctx, entity.id, "created", {}, after, actor)
    elif new is None:
        record(ctx, entity.id, "deleted", before, {}, actor)
    elif before:
        record(ctx, entity.id, "updated", before, after, actor)


def record(
    ctx: CommandContext, entity_id: str, action: str, old: Values, new: Values, actor: str | None
) -> None:
    ctx.db.execute(
        "INSERT INTO tracker_events (entity_id, action, old, new, actor, command_id, created_at) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        (entity_id, action, _json(old), _json(new), actor, ctx.envelope.id, ctx.now),
    )


def public_name(kind: str, field: str) -> str:
    if field in ("content", "description"):
        return "description" if kind == "issue" else "content"
    return "spec_type" if field == "type" else _NAMES.get(field, field)


def _changed_values(old: Entity, new: Entity) -> tuple[Values, Values]:
    before: Values = {}
    after: Values = {}
    for field in changed_fields(old, new):
        if field in _IGNORED:
            continue
        attribute = "text" if field in ("content", "description") else field
        was, now = getattr(old, attribute), getattr(new, attribute)
        if field in ("relationships", "feedback"):
            # Only removed and added items, or a long list of comments would be stored repeatedly.
            was, now = _without_shared(was, now)
        name = public_name(new.kind, field)
        before[name], after[name] = was, now
    return before, after


def _without_shared(was: Sequence[Any], now: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Items cannot all be hashed, but most of those in both are the very same objects."""
    same = set(map(id, was)).intersection(map(id, now))
    was, now = ([item for item in items if id(item) not in same] for items in (was, now))
    return [item for item in was if item not in now], [item for item in now if item not in was]


def _json(values: Values) -> str:
    return msgspec.json.encode(values).decode()
