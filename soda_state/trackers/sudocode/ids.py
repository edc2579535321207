"""Ids for new entities: today's short hashes, or the early dialect's counters."""

import math
import re
from bisect import bisect_right
from collections.abc import Container, Iterable
from hashlib import sha256
from typing import Any
from uuid import UUID

from soda_state.trackers.sudocode.entity import KINDS, Kind

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_LENGTH_THRESHOLDS = (980, 5_900, 35_000, 212_000)

FIRST_META = {
    "version": "1.0.0",
    "next_spec_id": 1,
    "next_issue_id": 1,
    "id_prefix": {"spec": "spec", "issue": "issue"},
    "last_sync": None,
    "collision_log": [],
}


def uuid_from(seed: str) -> str:
    """A deterministic UUID: the same text always gives the same one."""
    return str(UUID(bytes=sha256(seed.encode(errors="replace")).digest()[:16], version=4))


def hashed(kind: Kind, uuid: str, count: int, taken: Container[str]) -> str:
    digest = sha256(uuid.replace("-", "").encode()).hexdigest()
    length = 4 + bisect_right(_LENGTH_THRESHOLDS, count)
    while True:
        number, digits = int(digest[: math.ceil(1.29 * length)], 16), ""
        while number:
            number, digit = divmod(number, 36)
            digits = _DIGITS[digit] + digits
        if (id := f"{kind[0]}-{digits.rjust(length, '0')[:length]}") not in taken:
            return id
        length += 1


def prefix(meta: dict[str, Any], kind: Kind) -> str:
    prefixes = meta.get("id_prefix")
    named = prefixes.get(kind) if isinstance(prefixes, dict) else None
    return named if isinstance(named, str) and named else kind


def next_number(meta: dict[str, Any], kind: Kind, ids: Iterable[str]) -> int:
    """The counter, unless a merge or a hand edit has left it behind the ids in use."""
    pattern = re.compile(rf"{re.escape(prefix(meta, kind))}-(\d{{1,9}})", re.IGNORECASE)
    highest = max((int(found[1]) for id in ids if (found := pattern.fullmatch(id))), default=0)
    counter = meta.get(f"next_{kind}_id")
    return max(highest + 1, counter if isinstance(counter, int) else 1)


def with_counters_of(meta: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """`meta`, with any counter that `other` has further on, since a number is used only once."""
    counters = {
        f"next_{kind}_id": max(next_number(each, kind, ()) for each in (meta, other))
        for kind in KINDS
    }
    return {**meta, **counters}
