"""The lines of `issues.jsonl`."""

import codecs
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from soda_state.errors import Failed

_CONFLICT_MARKERS = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")


class Dependency(msgspec.Struct, order=True):
    depends_on_id: str
    type: Literal["parent", "blocks", "related"]


class TraceComment(msgspec.Struct, order=True):
    content: str
    source: str
    created_at: str


class Record(msgspec.Struct, kw_only=True):
    """The fields are in `trc`'s order, and have the defaults that it gives them on import."""

    id: str
    title: str
    description: str | None = ""
    status: Literal["open", "in_progress", "blocked", "closed"] = "open"
    priority: Annotated[int, msgspec.Meta(ge=0, le=4)] = 2
    created_at: str
    updated_at: str
    closed_at: str | None = None
    dependencies: list[Dependency] = []
    comments: list[TraceComment] = []

    def linked(self, type: str) -> list[str]:
        return [link.depends_on_id for link in self.dependencies if link.type == type]


_decode = msgspec.json.Decoder(Record).decode


def numbered(content: bytes, path: Path) -> Iterator[tuple[int, bytes, Record]]:
    """Each line's number, bytes and record. `trc` would skip a bad line and then erase it."""
    for number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).split(b"\n"), 1):
        if not line or line.isspace():
            continue
        try:
            yield number, line, _decode(line)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            if line.startswith(_CONFLICT_MARKERS):
                raise bad_line(path, number, "is a conflict marker. Finish the merge") from None
            raise bad_line(path, number, f"is not an issue ({error}). Correct it") from None


def parse(content: bytes, path: Path) -> dict[str, Record]:
    """Of two lines with one id, the later counts, as in `trc`."""
    return {record.id: record for _, _, record in numbered(content, path)}


def encode(records: Iterable[Record]) -> bytes:
    """Byte for byte as `trc` writes them."""
    return "".join(f"{json.dumps(msgspec.to_builtins(record))}\n" for record in records).encode()


def bad_line(path: Path, number: int, problem: str) -> Failed:
    return Failed("bad_file", f"Line {number} of {path} {problem}, then try again.")
