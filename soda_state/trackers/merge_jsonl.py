"""A three-way merge of JSON Lines files, in which each line is one record with an `id`."""

import codecs
import json

import msgspec

from soda_state.trackers.sudocode import jsonl_codec, jsonl_file, times
from soda_state.trackers.sudocode.merge.three_way import merge_by_key, merge_entity

_Lines = list[bytes]  # The lines with one id: more than one only if the file has duplicates.


class _Identified(msgspec.Struct):
    id: str


_decode_id = msgspec.json.Decoder(_Identified).decode


def merge_jsonl(base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bool]:
    """`ours` with their changes, and whether both sides changed the same thing. Ours wins there.

    `base` and `theirs` may leave out records that they have in common. Merging the same changes
    into the result again leaves it as it is.
    """
    if base == theirs:
        return ours, False
    has_conflict = False

    def resolve(old: _Lines | None, own: _Lines | None, new: _Lines | None) -> _Lines | None:
        nonlocal has_conflict
        if not (old and own and new and len(old) == len(own) == len(new) == 1):
            has_conflict = True
            return own
        line, is_conflict = _merge_line(old[0], own[0], new[0])
        has_conflict |= is_conflict
        return [line]

    our_lines = _lines_by_id(ours)
    merged = merge_by_key(_lines_by_id(base), our_lines, _lines_by_id(theirs), resolve)
    if merged == our_lines:
        return ours, has_conflict
    kept = [line for lines in merged.values() for line in lines]
    return jsonl_file.join(kept, ours), has_conflict


def _lines_by_id(content: bytes) -> dict[str | bytes, _Lines]:
    """Nothing is dropped: duplicates stay together, and a line with no id is its own key."""
    lines: dict[str | bytes, _Lines] = {}
    for line in filter(bytes.strip, content.removeprefix(codecs.BOM_UTF8).splitlines()):
        try:
            key: str | bytes = _decode_id(line).id
        except (ValueError, RecursionError):
            key = line
        lines.setdefault(key, []).append(line)
    return lines


def _merge_line(base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bool]:
    """Merge one record field by field. The result is formatted as its tracker would write it."""
    try:
        old, own, new = map(jsonl_codec.load, (base, ours, theirs))
        if len({record.get("uuid") for record in (old, own, new)} - {None}) > 1:
            return ours, True  # Two entities that were given the same id.
        # Merging text by line could insert a line twice if the merge were repeated.
        merged, conflicts = merge_entity(old, own, new, merges_text=False)
        if merged == own:
            return ours, bool(conflicts)
        latest = max(own.get("updated_at"), new.get("updated_at"), key=times.standard)
        if "dependencies" in own:  # Only Trace has this field.
            return json.dumps({**merged, "updated_at": latest}).encode(), bool(conflicts)
        if latest:  # Sudocode's import skips a line whose `updated_at` it knows.
            merged["updated_at"] = times.following(latest, times.standard(latest))
        return jsonl_codec.dump(merged), bool(conflicts)
    except (ValueError, TypeError, AttributeError, RecursionError):  # A field of the wrong shape.
        return ours, True
