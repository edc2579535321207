"""Merging two branches' versions of one of the tracker's files, for git."""

from pathlib import Path
from typing import NamedTuple

from soda_state.errors import Failed
from soda_state.trackers.sudocode import jsonl_file
from soda_state.trackers.sudocode.entity import Kind
from soda_state.trackers.sudocode.folder import dump_settings, load_settings
from soda_state.trackers.sudocode.jsonl_codec import Record
from soda_state.trackers.sudocode.jsonl_file import Row
from soda_state.trackers.sudocode.merge.entities import merge_rows
from soda_state.trackers.sudocode.merge.three_way import merge_records


class MergedFile(NamedTuple):
    content: bytes
    notes: list[str]  # Warnings for the person who is merging.


def merge_file(path: Path, base: bytes, ours: bytes, theirs: bytes) -> MergedFile:
    """Raises `Failed` where the files cannot be merged by field."""
    kind: Kind = "spec" if "specs" in (path.stem, path.parent.name) else "issue"
    if path.suffix == ".json":
        return _merge_counters(*(load_settings(path, side) for side in (base, ours, theirs)))
    if path.suffix == ".md":
        from soda_state.trackers.sudocode.markdown.pages import merge_pages

        return MergedFile(merge_pages(path, kind, base, ours, theirs), [])
    merged = merge_rows(*(_read(path, kind, side) for side in (base, ours, theirs)))
    return MergedFile(jsonl_file.join([row.line for row in merged.rows], ours), merged.notes)


def _read(path: Path, kind: Kind, content: bytes) -> list[Row]:
    rows, damage = jsonl_file.parse(str(path), kind, content)
    if damage:
        raise Failed("bad_file", damage)
    return list(rows.values())


def _merge_counters(base: Record, ours: Record, theirs: Record) -> MergedFile:
    merged, conflicts = merge_records(base, ours, theirs)
    notes = []
    for conflict in conflicts:
        if conflict.field in ("next_issue_id", "next_spec_id", "last_sync"):
            merged[conflict.field] = max(
                conflict.kept, conflict.lost, key=lambda v: (len(str(v)), str(v))
            )
        else:
            notes.append(f"Both sides changed {conflict.field}. Theirs was {conflict.lost!r}.")
    return MergedFile(dump_settings(merged), notes)
