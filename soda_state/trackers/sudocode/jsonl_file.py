"""One JSONL file. Lines that nobody changed are written back byte for byte."""

import codecs
from bisect import insort
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from soda_state.system.file_content import Content
from soda_state.trackers.sudocode import jsonl_codec
from soda_state.trackers.sudocode.entity import Entity, Kind

_CONFLICT_MARKERS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")


class Row(NamedTuple):
    line: bytes
    entity: Entity | None  # None for a blank or broken line.


class JsonlFile(NamedTuple):
    path: Path
    kind: Kind
    content: Content
    rows: list[Row]
    damage: str | None = None  # What is wrong with its first broken line.

    def edited(self, changed: Mapping[int, Row | None], added: Iterable[Row]) -> "JsonlFile":
        """`changed` maps the `id()` of an entity to the row that replaces its own, if anything."""
        ending = b"\r" if self.rows and self.rows[0].line.endswith(b"\r") else b""
        rows = list(self.rows) if any(row.entity for row in self.rows) else []
        if changed:
            fresh = {
                key: row and Row(row.line + ending, row.entity) for key, row in changed.items()
            }
            rows = [kept for row in rows if (kept := fresh.get(id(row.entity), row))]
        for row in added:
            insort(rows, Row(row.line + ending, row.entity), key=_created_at)
        pieces = [b"\n"] * (2 * len(rows) + 1)
        has_mark = self.content.pieces and self.content.pieces[0].startswith(codecs.BOM_UTF8)
        pieces[0] = codecs.BOM_UTF8 if has_mark else b""
        pieces[1::2] = [row.line for row in rows]
        return JsonlFile(self.path, self.kind, Content(pieces), rows)


def _created_at(row: Row) -> str:
    return (row.entity.created_at or "") if row.entity else ""


def parse(path: Path, kind: Kind, content: Content, known: Iterable[Row] = ()) -> JsonlFile:
    """Lines that are among the `known` rows are not decoded again."""
    rows, damage, decoded = [], None, {row.line: row for row in known if row.entity}
    # Not `splitlines`: only a line feed ends a line.
    lines = (content.whole() or b"").removeprefix(codecs.BOM_UTF8).split(b"\n")
    for number, line in enumerate(lines if lines[-1] else lines[:-1], 1):
        if decoded and (row := decoded.pop(line, None)):
            rows.append(row)
            continue
        entity = None
        try:
            entity = jsonl_codec.parse(line, kind) if line and not line.isspace() else None
        except ValueError as error:
            damage = damage or describe_damage(path, number, line, error)
        rows.append(Row(line, entity))
    return JsonlFile(path, kind, content, rows, damage)


def describe_damage(path: Path | str, number: int, line: bytes, error: ValueError) -> str:
    if line.startswith(_CONFLICT_MARKERS):
        return (
            f"{path}, line {number}, is a git conflict marker. Resolve the conflict; "
            "`soda-state tracker install-driver` has git merge this file by field."
        )
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return f"{path}, line {number}, is in UTF-16. Save the file as UTF-8."
    reason = str(error).partition(": line 1")[0]
    return f"{path}, line {number}, cannot be read: {reason}. Correct that line."
