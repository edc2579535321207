"""`[[id]]` in an entity's text, also as `[[@id]]`, `[[id|shown text]]` and `[[id]]{ blocks }`."""

import re
from collections.abc import Mapping

from soda_state.trackers.sudocode.entity import EDGE_TYPES, Edge

_REFERENCE = re.compile(
    r"\[\[@?(?P<id>[\w.-]{1,200})(?:\|[^\]\n]{0,500})?\]\]"
    r"(?:\{ *(?:type: *)?(?P<type>[a-z_-]+) *\})?"
)


def edges_in(text: str) -> list[Edge]:
    found = ((m["id"], (m["type"] or "").replace("_", "-")) for m in _REFERENCE.finditer(text))
    return [Edge(id, type if type in EDGE_TYPES else "references") for id, type in found]


def renamed(text: str, new_ids: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda m: m[0].replace(m["id"], new_ids.get(m["id"], m["id"]), 1), text)
