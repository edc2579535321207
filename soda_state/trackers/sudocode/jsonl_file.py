"""The lines of the JSONL files. Those that nobody changed are written back byte for byte."""

import codecs
from typing import NamedTuple

from soda_state.trackers.sudocode import jsonl_codec
from soda_state.trackers.sudocode.entity import Entity, Kind
from soda_state.trackers.sudocode.folder import JSONL, Folder

_CONFLICT_MARKERS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")


class Row(NamedTuple):
    line: bytes  # Without its line ending.
    entity: Entity


class Contents(NamedTuple):
    rows: dict[str, Row]  # By id. Of two lines with one id the first counts, as in Sudocode.
    damage: list[str]  # What is wrong with the first broken line of each file.
    repeats: list[str]


def split(content: bytes | None) -> list[bytes]:
    """Only a line feed ends a line, so `splitlines` would not do."""
    lines = (content or b"").removeprefix(codecs.BOM_UTF8).split(b"\n")
    return [line.removesuffix(b"\r") for line in (lines if lines[-1] else lines[:-1])]


def join(lines: list[bytes], like: bytes | None) -> bytes:
    """A file of these lines, with the byte order mark and the line endings of another."""
    like = like or b""
    mark = codecs.BOM_UTF8 if like.startswith(codecs.BOM_UTF8) else b""
    ending = b"\r\n" if like.partition(b"\n")[0].endswith(b"\r") else b"\n"
    return mark + ending.join([*lines, b""]) if lines else mark


def parse(place: str, kind: Kind, content: bytes | None) -> tuple[dict[int, Row], str | None]:
    """The entities by line number, and what is wrong with the first broken line."""
    rows, damage = {}, None
    for number, line in enumerate(split(content), 1):
        try:
            if line.strip():
                rows[number] = Row(line, jsonl_codec.parse(line, kind))
        except ValueError as error:
            damage = damage or _describe_damage(place, number, line, error)
    return rows, damage


def read(folder: Folder | None) -> Contents:
    found = Contents({}, [], [])
    if folder is None:
        return found
    for name, kind in JSONL.items():
        rows, damage = parse(folder.place(name), kind, folder.read(name))
        found.damage.extend(filter(None, [damage]))
        for number, row in rows.items():
            if found.rows.setdefault(row.entity.id, row).entity.uuid != row.entity.uuid:
                found.repeats.append(
                    f"{folder.place(name)}, line {number}, has the id of an earlier line, so it is "
                    "skipped. Give it an id of its own."
                )
    return found


def _describe_damage(place: str, number: int, line: bytes, error: ValueError) -> str:
    if line.startswith(_CONFLICT_MARKERS):
        return (
            f"{place}, line {number}, is a git conflict marker. Resolve the conflict; "
            "`soda-state tracker install-driver` has git merge this file by field."
        )
    if isinstance(error, UnicodeError):
        return f"{place}, line {number}, is not UTF-8. Save the file as UTF-8."
    reason = str(error).partition(": line 1")[0]
    return f"{place}, line {number}, cannot be read: {reason}. Correct that line."
