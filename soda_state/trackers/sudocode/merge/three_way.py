"""Three-way merging by field, of entities as JSON objects."""

from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from soda_state.trackers.sudocode.entity import EDGE_LISTS, collated
from soda_state.trackers.sudocode.jsonl_codec import Record

ABSENT: Any = object()

_TEXTS = ("content", "description")
_DERIVED = ("updated_at", "closed_at", "archived_at", "parent_uuid", "file_path", "uuid")


def _fields(*names: str) -> Callable[[Any], str]:
    return lambda item: " ".join(str(item.get(name)) for name in names)


# Lists that are sets, and what makes two of their items the same one.
_SETS: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(("tags", *EDGE_LISTS), str),
    **dict.fromkeys(("feedback", "comments"), _fields("id", "created_at")),
    "relationships": _fields("to", "type"),
    "external_links": _fields("provider", "external_id"),
}


class Clash(NamedTuple):
    field: str
    kept: Any
    lost: Any


def merge_records(base: Record, newer: Record, older: Record) -> tuple[Record, list[Clash]]:
    """Each side's changes. Where they cannot both hold, `newer` wins and there is a clash."""
    clashes: list[Clash] = []
    return _merge("", base, newer, older, clashes), clashes


def _merge(field: str, base: Any, newer: Any, older: Any, clashes: list[Clash]) -> Any:
    if older in (newer, base):
        return newer
    if newer == base:
        return older
    sides = (base, newer, older)
    if field in _SETS and all(isinstance(side, list | tuple) or side is ABSENT for side in sides):
        return _merge_set(field, sides, clashes)
    if isinstance(newer, dict) and isinstance(older, dict):
        return _merge_keys(base if isinstance(base, dict) else {}, newer, older, clashes)
    if ABSENT in (newer, older):  # An edit outlives a removal.
        return older if newer is ABSENT else newer
    if field in _TEXTS and all(isinstance(side, str) for side in sides):
        text, overlaps = merge_text(base, newer, older)
        if overlaps:
            clashes.append(Clash(field, text, older))
        return text
    if field not in _DERIVED:
        clashes.append(Clash(field, newer, older))
    return newer


def _merge_keys(base: Record, newer: Record, older: Record, clashes: list[Clash]) -> Record:
    keys = list(newer)
    for place, key in enumerate(older):
        if key not in newer:
            keys.insert(place, key)
    merged = {}
    for key in keys:
        was, new, old = (side.get(key, ABSENT) for side in (base, newer, older))
        if (value := _merge(key, was, new, old, clashes)) is not ABSENT:
            merged[key] = value
    return merged


def _merge_set(field: str, sides: tuple[Any, Any, Any], clashes: list[Clash]) -> list[Any]:
    base, newer, older = (
        {} if side is ABSENT else {_SETS[field](item): item for item in side} for side in sides
    )
    merged = _merge_keys(base, newer, older, clashes)
    return [merged[key] for key in sorted(merged, key=collated)]


class _Hunk(NamedTuple):
    start: int
    end: int
    lines: list[str]


def merge_text(base: str, newer: str, older: str) -> tuple[str, bool]:
    """The text with both sides' edits, and whether some of `older`'s had to give way."""
    lines = base.split("\n")
    winning = list(_hunks(lines, newer.split("\n")))
    others = [hunk for hunk in _hunks(lines, older.split("\n")) if hunk not in winning]
    fitting = [hunk for hunk in others if not any(_overlap(hunk, other) for other in winning)]
    for hunk in sorted(winning + fitting, reverse=True):
        lines[hunk.start : hunk.end] = hunk.lines
    return "\n".join(lines), len(fitting) < len(others)


def _hunks(base: list[str], side: list[str]) -> Iterator[_Hunk]:
    for tag, start, end, first, last in SequenceMatcher(None, base, side).get_opcodes():
        if tag != "equal":
            yield _Hunk(start, end, side[first:last])


def _overlap(one: _Hunk, other: _Hunk) -> bool:
    """Two insertions at one place do not: both stay."""
    return one.start < other.end and other.start < one.end
