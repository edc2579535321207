"""Three-way merging by field, of entities as JSON objects."""

from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any, NamedTuple, TypeVar

from soda_state.trackers.sudocode.entity import EDGE_LISTS, collated
from soda_state.trackers.sudocode.jsonl_codec import Record

K = TypeVar("K")
V = TypeVar("V")

ABSENT: Any = object()

_TEXTS = ("content", "description")
_DERIVED = ("updated_at", "closed_at", "archived_at", "parent_uuid", "file_path", "uuid")


def _fields(*names: str) -> Callable[[Any], str]:
    return lambda item: " ".join(str(item.get(name)) for name in names)


def _comment_key(item: Any) -> str:
    """Sudocode's comments have an id. Trace's have a `source` instead, and are never edited."""
    names = ("created_at", "source", "content") if "source" in item else ("id", "created_at")
    return _fields(*names)(item)


# Lists that are sets, and what makes two of their items the same one.
_SETS: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(("tags", *EDGE_LISTS), str),
    **dict.fromkeys(("feedback", "comments"), _comment_key),
    "relationships": _fields("to", "type"),
    "external_links": _fields("provider", "external_id"),
}


class FieldConflict(NamedTuple):
    field: str
    kept: Any
    lost: Any


def merge_by_key(
    base: Mapping[K, V],
    ours: Mapping[K, V],
    theirs: Mapping[K, V],
    resolve: Callable[[V | None, V | None, V | None], V | None],
) -> dict[K, V]:
    """Take each value that only one side changed, and ask `resolve` where both did.

    `resolve` gets the base's value, ours and theirs. None means absent, in its answer too.
    """
    merged = dict(ours)
    for key in {**theirs, **base}:
        old, own, new = base.get(key), ours.get(key), theirs.get(key)
        if new in (old, own):
            continue
        value = new if own == old else resolve(old, own, new)
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = value
    return merged


def merge_records(
    base: Record, winner: Record, loser: Record, *, merges_text: bool = True
) -> tuple[Record, list[FieldConflict]]:
    """Each side's changes. Where both cannot hold, `winner`'s is kept and there is a conflict.

    With `merges_text`, edits to different lines of one text field are both kept.
    """
    merge = _Merge(merges_text)
    return merge.value("", base, winner, loser), merge.conflicts


def merge_entity(
    base: Record, winner: Record, loser: Record, *, merges_text: bool = True
) -> tuple[Record, list[FieldConflict]]:
    """`merge_records`, but with no `closed_at` or `archived_at` left from a change that lost."""
    merged, conflicts = merge_records(base, winner, loser, merges_text=merges_text)
    for field, stamp, is_set in (("status", "closed_at", "closed"), ("archived", "archived_at", 1)):
        if merged.get(stamp) and merged.get(field) != is_set:
            merged = {**merged, stamp: None}
    return merged, conflicts


class _Merge:
    def __init__(self, merges_text: bool) -> None:
        self._texts = _TEXTS if merges_text else ()
        self.conflicts: list[FieldConflict] = []

    def value(self, field: str, base: Any, winner: Any, loser: Any) -> Any:
        if loser in (winner, base):
            return winner
        if winner == base:
            return loser
        sides = (base, winner, loser)
        if field in _SETS and all(isinstance(s, list | tuple) or s is ABSENT for s in sides):
            return self._set(field, sides)
        if isinstance(winner, dict) and isinstance(loser, dict):
            return self._object(base if isinstance(base, dict) else {}, winner, loser)
        if ABSENT in (winner, loser):  # An edit wins over a removal.
            return loser if winner is ABSENT else winner
        if field in self._texts and all(isinstance(side, str) for side in sides):
            text, overlaps = merge_text(base, winner, loser)
            if overlaps:
                self.conflicts.append(FieldConflict(field, text, loser))
            return text
        if field not in _DERIVED:
            self.conflicts.append(FieldConflict(field, winner, loser))
        return winner

    def _object(self, base: Record, winner: Record, loser: Record) -> Record:
        keys = list(winner)
        for position, key in enumerate(loser):
            if key not in winner:
                keys.insert(position, key)
        merged = {}
        for key in keys:
            value = self.value(key, *(side.get(key, ABSENT) for side in (base, winner, loser)))
            if value is not ABSENT:
                merged[key] = value
        return merged

    def _set(self, field: str, sides: tuple[Any, Any, Any]) -> list[Any]:
        base, winner, loser = (
            {} if side is ABSENT else {_SETS[field](item): item for item in side} for side in sides
        )
        merged = self._object(base, winner, loser)
        return [merged[key] for key in sorted(merged, key=collated)]


class _Hunk(NamedTuple):
    start: int
    end: int
    lines: list[str]


def merge_text(base: str, winner: str, loser: str) -> tuple[str, bool]:
    """The text with both sides' edits, and whether some of `loser`'s were dropped."""
    lines = base.split("\n")
    winning = list(_hunks(lines, winner.split("\n")))
    others = [hunk for hunk in _hunks(lines, loser.split("\n")) if hunk not in winning]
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
