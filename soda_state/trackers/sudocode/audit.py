"""The audit trail. It is in `soda.db`, where it commits with the change and outlives any cache."""

from typing import Any

import msgspec

from soda_state.core.context import CommandContext
from soda_state.trackers.sudocode.entity import Entity, differences

Values = dict[str, Any]

# Fields are shown under the names that commands give them.
_NAMES = {"parent_id": "parent", "relationships": "links", "feedback": "comments"}
_IGNORED = ("updated_at", "uuid", "file_path")


def record_change(ctx: CommandContext, old: Entity | None, new: Entity | None) -> None:
    entity = new or old
    assert entity is not None
    blank = Entity(entity.id, entity.kind)
    before, after = _changed_values(old or blank, new or blank)
    if old is None:
        record(ctx, entity.id, "created", {}, after)
    elif new is None:
        record(ctx, entity.id, "deleted", before, {})
    elif before:
        record(ctx, entity.id, "updated", before, after)


def record(ctx: CommandContext, entity_id: str, action: str, old: Values, new: Values) -> None:
    ctx.db.execute(
        "INSERT INTO tracker_events (entity_id, action, old, new, actor, command_id, created_at) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        (entity_id, action, _json(old), _json(new), ctx.actor, ctx.envelope.id, ctx.now),
    )


def public_name(kind: str, field: str) -> str:
    if field in ("content", "description"):
        return "description" if kind == "issue" else "content"
    return "spec_type" if field == "type" else _NAMES.get(field, field)


def _changed_values(old: Entity, new: Entity) -> tuple[Values, Values]:
    before: Values = {}
    after: Values = {}
    for field in differences(old, new):
        if field in _IGNORED:
            continue
        attribute = "text" if field in ("content", "description") else field
        was, now = getattr(old, attribute), getattr(new, attribute)
        if field in ("relationships", "feedback"):
            # Only removed and added items, or a long list of comments would be stored repeatedly.
            was, now = [i for i in was if i not in now], [i for i in now if i not in was]
        name = public_name(new.kind, field)
        before[name], after[name] = was, now
    return before, after


def _json(values: Values) -> str:
    return msgspec.json.encode(values).decode()
