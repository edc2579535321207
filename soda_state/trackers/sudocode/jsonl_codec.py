"""One line of JSONL. It is read into an `Entity`, and changed only where that has changed."""

import json
from collections.abc import Callable
from typing import Any

import msgspec

from soda_state.trackers.sudocode.entity import (
    EDGE_LISTS,
    Edge,
    Entity,
    Feedback,
    Kind,
    changed_fields,
    collated,
)

Record = dict[str, Any]
Lookup = Callable[[str], Entity | None]

# Sudocode drops keys that it does not know, but keeps the metadata of an external link.
PROVIDER = "soda-state"
_DROPPED = ("description", "type", "issue_type", "estimated_minutes", "created_by", "comments")

# Feedback for any other id makes Sudocode's whole import fail.
_FEEDBACK_TARGETS = ("i-", "s-", "ISSUE-", "SPEC-")

_DATES = "archived archived_at created_at updated_at"
_KEYS = {
    "issue": f"id uuid title content status priority assignee {_DATES} closed_at".split(),
    "spec": f"id uuid title file_path content priority {_DATES}".split(),
}
_LAST_KEYS = ("relationships", "tags", "feedback")

_decode_object = msgspec.json.Decoder(dict).decode


def load(line: bytes) -> Record:
    """Raises ValueError."""
    try:
        record = msgspec.json.decode(line)
    except msgspec.DecodeError:
        # JavaScript writes lone surrogates, which msgspec refuses.
        record = json.loads(line.decode())
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    return record


def dump(record: Record) -> bytes:
    text = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def parse(line: bytes, kind: Kind) -> Entity:
    """Raises ValueError."""
    try:
        try:
            record = _decode_object(line)
        except msgspec.DecodeError:
            text = json.dumps(load(line), ensure_ascii=False)
            record = json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
        return _entity(record, kind)
    except (TypeError, AttributeError, RecursionError):
        raise ValueError("it does not have the shape of an entity") from None


def _entity(record: Record, kind: Kind) -> Entity:
    if links := record.get("external_links"):
        record["external_links"] = [link for link in links if not _is_ours(link)]
        record.update(_our_metadata(links))
    fields = {key: value for key, value in record.items() if value is not None}
    fields["kind"] = kind
    if "parent" in fields:
        fields.setdefault("parent_id", fields["parent"])
    if not fields.keys().isdisjoint(EDGE_LISTS):
        fields["relationships"] = _edge_records(fields)
    if "feedback" in fields or "comments" in fields:
        items = (*fields.get("feedback", ()), *fields.get("comments", ()))
        fields["feedback"] = [_with_target(item, fields.get("id")) for item in items]
    return msgspec.convert(fields, Entity, strict=False)


def _is_ours(link: Record) -> bool:
    return link.get("provider") == PROVIDER


def _our_metadata(links: list[Record]) -> Record:
    return next((link.get("metadata") or {} for link in links if _is_ours(link)), {})


def _edge_records(record: Record) -> list[Record]:
    listed = (
        {"to": to, "type": type}
        for key, type in EDGE_LISTS.items()
        if isinstance(record.get(key), list)
        for to in record[key]
    )
    return [*(record.get("relationships") or ()), *listed]


def _with_target(item: Record, owner: object) -> Record:
    return item if item.get("to_id") else {**item, "to_id": item.get("spec_id") or owner}


class Encoder:
    """Writes lines in one dialect. `lookup` finds the entities that a line points to."""

    def __init__(self, lookup: Lookup, *, is_early: bool) -> None:
        self._lookup, self._is_early = lookup, is_early

    def create(self, entity: Entity) -> bytes:
        blank = Entity(entity.id, entity.kind)
        record = {key: getattr(blank, key) for key in _KEYS[entity.kind]}
        record.update(archived=0, parent_id=None, parent_uuid=None, relationships=[], tags=[])
        if self._is_early and entity.kind == "issue":
            record = _insert(record, "description", "", before=("content",))
        return self._apply(record, blank, entity)

    def update(self, line: bytes, old: Entity, new: Entity) -> bytes:
        return line if old == new else self._apply(load(line), old, new)

    def _apply(self, record: Record, old: Entity, new: Entity) -> bytes:
        for name in changed_fields(old, new):
            value = getattr(new, name)
            if name in _DROPPED:
                record = self._set_dropped(record, name, value)
            elif name == "parent_id":
                self._set_parent(record, value)
            elif name == "relationships":
                self._set_edges(record, new)
            elif name == "feedback":
                record = self._set_feedback(record, new)
            elif name == "external_links":
                record = _set_links(record, [*value, *filter(_is_ours, _links(record))])
            else:
                record[name] = int(value) if name == "archived" else value
        return dump(record)

    def _set_dropped(self, record: Record, key: str, value: object) -> Record:
        ours = next(filter(_is_ours, _links(record)), None)
        if key in record or self._is_early:
            record = _insert(record, key, value, before=_LAST_KEYS)
        if self._is_early and ours is None:
            return record
        ours = ours or {
            "provider": PROVIDER,
            "external_id": record.get("uuid") or record["id"],
            "sync_enabled": False,
            "sync_direction": "inbound",
        }
        metadata = {**(ours.get("metadata") or {}), key: value}
        ours["metadata"] = {k: v for k, v in metadata.items() if v not in (None, "", [])}
        others = [link for link in _links(record) if not _is_ours(link)]
        return _set_links(record, [*others, ours] if ours["metadata"] else others)

    def _set_parent(self, record: Record, parent_id: str | None) -> None:
        parent = self._lookup(parent_id) if parent_id else None
        record["parent_id"] = parent_id
        if "parent_uuid" in record:
            record["parent_uuid"] = parent and parent.uuid
        if "parent" in record:
            record["parent"] = parent_id

    def _set_edges(self, record: Record, entity: Entity) -> None:
        known = {Edge(item["to"], item["type"]): item for item in record.get("relationships") or ()}
        edges = list(entity.relationships)
        for key, type in EDGE_LISTS.items():
            if isinstance(record.get(key), list):
                record[key] = [edge.to for edge in edges if edge.type == type]
                edges = [edge for edge in edges if edge.type != type]
        record["relationships"] = [known.get(edge) or self._edge(entity, edge) for edge in edges]

    def _edge(self, source: Entity, edge: Edge) -> Record:
        target = self._lookup(edge.to)
        record = {
            "from": source.id,
            "from_type": source.kind,
            "to": edge.to,
            "to_type": target.kind if target else "issue",
            "type": edge.type,
        }
        if self._is_early and target and target.uuid and target.kind != source.kind:
            # Counters collide in merges, and `with_renamed_targets` then follows the uuid.
            record["to_uuid"] = target.uuid
        return record

    def _set_feedback(self, record: Record, entity: Entity) -> Record:
        metadata = _our_metadata(_links(record))
        stored = metadata.get("comments") or record.get("comments") or []
        known: dict[str, list[tuple[Feedback, Record]]] = {}
        for raw in (*(record.get("feedback") or ()), *stored):
            seen = msgspec.convert(_with_target(raw, entity.id), Feedback, strict=False)
            known.setdefault(seen.id, []).append((seen, raw))
        given: list[Record] = []
        in_metadata: list[Record] = []
        for item in entity.feedback:
            written = next((raw for seen, raw in known.get(item.id, ()) if seen == item), None)
            place = given if _is_importable(entity, item) else in_metadata
            place.append(written or _feedback_record(entity, item))
        record["feedback"] = given
        if not given:
            del record["feedback"]
        return (
            self._set_dropped(record, "comments", in_metadata) if in_metadata != stored else record
        )


def _is_importable(giver: Entity, item: Feedback) -> bool:
    return giver.kind == "issue" and item.to_id.startswith(_FEEDBACK_TARGETS)


def _feedback_record(giver: Entity, item: Feedback) -> Record:
    return {"id": item.id, "from_id": giver.id, **msgspec.to_builtins(item)}


def _links(record: Record) -> list[Record]:
    return record.get("external_links") or []


def _set_links(record: Record, links: list[Record]) -> Record:
    if not links:
        return {key: value for key, value in record.items() if key != "external_links"}
    links.sort(key=lambda link: collated(f"{link.get('provider')} {link.get('external_id')}"))
    return _insert(record, "external_links", links, before=_LAST_KEYS)


def _insert(record: Record, key: str, value: object, *, before: tuple[str, ...]) -> Record:
    """Set a key. If it is new, it goes where Sudocode would have put it."""
    if key in record:
        return {**record, key: value}
    items = list(record.items())
    place = next((n for n, (name, _) in enumerate(items) if name in before), len(items))
    return dict([*items[:place], (key, value), *items[place:]])
