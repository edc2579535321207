"""Giving an entity another id, in every line that points to it."""

from collections.abc import Mapping
from typing import Any

from soda_state.trackers.sudocode import jsonl_codec, references
from soda_state.trackers.sudocode.entity import EDGE_LISTS
from soda_state.trackers.sudocode.jsonl_codec import Record

_ID_KEYS = {"parent_id", "parent", "from", "to", "from_id", "to_id", "issue_id", "spec_id"}
_TEXT_KEYS = {"title", "content", "description"}


def renamed(record: Record, new_ids: Mapping[str, str]) -> Record:
    if not new_ids:
        return record
    result: Record = _walk("", record, new_ids)
    if new_id := new_ids.get(record["id"]):
        result["id"] = new_id
        if result.get("file_path"):
            result["file_path"] = result["file_path"].replace(record["id"], new_id, 1)
    return result


def _walk(key: str, value: Any, new_ids: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {name: _walk(name, item, new_ids) for name, item in value.items()}
    if isinstance(value, list):
        return [_walk(key, item, new_ids) for item in value]
    if isinstance(value, str) and key in _TEXT_KEYS:
        return references.renamed(value, new_ids)
    if isinstance(value, str) and (key in _ID_KEYS or key in EDGE_LISTS):
        return new_ids.get(value, value)
    return value


def with_renamed_targets(line: bytes, ids_by_uuid: Mapping[str | None, str]) -> bytes:
    """Update a line's links to entities renamed in the other file, which git merged separately."""
    if b'"to_uuid"' not in line:
        return line
    record = jsonl_codec.load(line)
    new_ids = {
        edge["to"]: id
        for edge in record.get("relationships") or ()
        if (id := ids_by_uuid.get(str(edge.get("to_uuid")))) and id != edge["to"]
    }
    return jsonl_codec.dump(renamed(record, new_ids)) if new_ids else line
