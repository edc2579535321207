"""Merging two sides' changes to a set of entities, for git's driver and for the live tasks."""

from bisect import insort
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from soda_state.trackers.sudocode import ids, jsonl_codec, times
from soda_state.trackers.sudocode.entity import Feedback, Kind
from soda_state.trackers.sudocode.jsonl_codec import Encoder, Record
from soda_state.trackers.sudocode.jsonl_file import Row
from soda_state.trackers.sudocode.merge.rename_ids import renamed
from soda_state.trackers.sudocode.merge.three_way import FieldConflict, merge_by_key, merge_entity

AUTHOR = "merge-driver"


class MergedRows(NamedTuple):
    rows: list[Row]
    notes: list[str]  # What a person should know of, such as a change that lost.
    new_ids: dict[str, str]  # For those of our entities that now have another id.


class _Line(NamedTuple):
    row: Row
    record: Record


_Side = dict[str, _Line]  # By uuid where there is one, since a merge may change an id.


def merge_rows(
    base_rows: list[Row], our_rows: list[Row], their_rows: list[Row], *, step_ms: int = 1
) -> MergedRows:
    """An entity that is merged from both sides is dated `step_ms` after the newer one."""
    base = _side(base_rows, {})
    ours, theirs = _side(our_rows, base), _side(their_rows, base)
    theirs = dict(_disambiguated(key, line, base, ours) for key, line in theirs.items())
    notes: list[str] = []
    final_ids = _final_ids(base, ours, theirs, notes)
    kinds = {final_ids[key]: line.row.entity.kind for key, line in {**theirs, **ours}.items()}
    was, mine, yours = (_with_ids(side, final_ids) for side in (base, ours, theirs))
    merged = merge_by_key(was, mine, yours, partial(_resolve, kinds, notes, step_ms))
    gone = {record["id"] for record in was.values()} - {record["id"] for record in merged.values()}
    order = [key for key in ours if key in merged]
    for key in (key for key in merged if key not in ours):
        insort(order, key, key=lambda key: merged[key].get("created_at") or "")
    rows = []
    for key in order:
        kind = kinds[merged[key]["id"]]
        record = _without_links_to(gone, kind, merged[key], notes)
        same = (s[key].row for s in (ours, theirs) if key in s and s[key].record == record)
        rows.append(next(same, None) or as_row(record, kind))
    our_ids = {key: line.row.entity.id for key, line in ours.items() if key in merged}
    new_ids = {id: final_ids[key] for key, id in our_ids.items() if final_ids[key] != id}
    return MergedRows(rows, notes, new_ids)


def as_row(record: Record, kind: Kind) -> Row:
    line = jsonl_codec.dump(record)
    return Row(line, jsonl_codec.parse(line, kind))


def _side(rows: Iterable[Row], base: _Side) -> _Side:
    side: _Side = {}
    seen: Counter[str] = Counter()
    for row in rows:
        # A line that had no uuid in the base may have been given one since.
        identity = row.entity.id if row.entity.id in base else row.entity.uuid or row.entity.id
        seen[identity] += 1
        side[identity + "+" * (seen[identity] - 1)] = _Line(row, jsonl_codec.load(row.line))
    return side


def _disambiguated(key: str, line: _Line, base: _Side, ours: _Side) -> tuple[str, _Line]:
    """Lines with no uuid that both sides added under one id are two entities, unless alike."""
    is_duplicate = key in ours and key not in base and not line.row.entity.uuid
    return (f"{key} theirs" if is_duplicate and ours[key].record != line.record else key), line


def _final_ids(base: _Side, ours: _Side, theirs: _Side, notes: list[str]) -> dict[str, str]:
    """Of two entities with one id, the older keeps it, whichever way the merge goes."""
    wanted = {key: line.record for key, line in {**theirs, **ours}.items()}
    for key in base.keys() & ours.keys() & theirs.keys():
        if ours[key].record["id"] == base[key].record["id"]:
            wanted[key] = theirs[key].record
    taken = {line.record["id"] for side in (base, ours, theirs) for line in side.values()}
    final: dict[str, str] = {}
    holders: dict[str, str] = {}
    by_age = sorted(wanted, key=lambda k: (k not in base, _time(wanted[k], "created_at"), k))
    for key in by_age:
        id = final[key] = wanted[key]["id"]
        holder = holders.setdefault(id, key)
        if holder != key and key.rstrip("+") != holder:
            final[key] = next(new for n in count(1) if (new := f"{id}.{n}") not in taken)
            taken.add(final[key])
            notes.append(f"Both sides made {id}. {wanted[key].get('title')!r} is now {final[key]}.")
    return final


def _with_ids(side: _Side, final_ids: dict[str, str]) -> dict[str, Record]:
    own_ids = {key: line.record["id"] for key, line in side.items()}
    final = {key: final_ids.get(key, id) for key, id in own_ids.items()}
    meant = {id: final[key] for key, id in reversed(own_ids.items())}  # The first line counts.
    new_ids = {id: new for id, new in meant.items() if new != id}
    return {key: {**renamed(line.record, new_ids), "id": final[key]} for key, line in side.items()}


def _resolve(
    kinds: Mapping[str, Kind],
    notes: list[str],
    step_ms: int,
    base: Record | None,
    ours: Record | None,
    theirs: Record | None,
) -> Record | None:
    """An entity that both sides changed. The newer change wins, whichever way the merge goes."""
    if ours is None or theirs is None:
        present = ours or theirs
        if present and base and _without_derived_fields(present) != _without_derived_fields(base):
            notes.append(f"{present['id']} was deleted on one side and edited on the other: kept.")
            return present
        return None if base else present
    older, newer = sorted(
        (ours, theirs), key=lambda r: (_time(r, "updated_at"), jsonl_codec.dump(r))
    )
    merged, conflicts = merge_entity(base or {}, newer, older)
    for conflict in conflicts:
        merged = _with_comment(kinds[merged["id"]], merged, conflict, _time(newer, "updated_at"))
        notes.append(
            f"{merged['id']}: both sides changed {conflict.field}. The newer change won, and the "
            "other is kept in a comment."
        )
    if merged != newer:  # Sudocode's import skips a line whose `updated_at` it knows.
        merged["updated_at"] = times.later(_time(newer, "updated_at"), step_ms)
    return merged


def _with_comment(kind: Kind, record: Record, conflict: FieldConflict, now: str) -> Record:
    lost = (
        conflict.lost
        if isinstance(conflict.lost, str)
        else jsonl_codec.dump(conflict.lost).decode()
    )
    text = f"In a merge, this {conflict.field} gave way to a newer one:\n\n{lost}"
    text = text.encode(errors="replace").decode()
    uuid = ids.uuid_from(f"{record['id']} {now} {text}")
    comment = Feedback(uuid, record["id"], "comment", text, AUTHOR, None, False, now, now)
    feedback = as_row(record, kind).entity.feedback
    return _changed(kind, record, feedback=(*feedback, comment))


def _without_links_to(gone: set[str], kind: Kind, record: Record, notes: list[str]) -> Record:
    """Sudocode cannot import a file in which a parent or a comment's target is missing."""
    entity = as_row(record, kind).entity if gone else None
    if entity is None or not (lost := entity.mentions() & gone):
        return record
    notes.append(f"{entity.id} no longer points to {', '.join(sorted(lost))}, which was deleted.")
    return _changed(
        kind,
        record,
        parent_id=None if entity.parent_id in gone else entity.parent_id,
        relationships=tuple(edge for edge in entity.relationships if edge.to not in gone),
        feedback=tuple(f.about(entity.id) if f.to_id in gone else f for f in entity.feedback),
    )


def _changed(kind: Kind, record: Record, **changes: Any) -> Record:
    line, entity = as_row(record, kind)
    encoder = Encoder(lambda id: None, is_early=False)
    return jsonl_codec.load(encoder.update(line, entity, entity.replace(**changes)))


def _without_derived_fields(record: Record) -> Record:
    """Without what Sudocode's import and export change by themselves."""
    return {k: v for k, v in record.items() if k not in ("updated_at", "parent_uuid")}


def _time(record: Record, key: str) -> str:
    return times.standard(record.get(key))
