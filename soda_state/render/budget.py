"""Fitting the parts of a Markdown page into a budget of bytes, and saying what was left out."""

import heapq
import re
from collections.abc import Iterable
from dataclasses import dataclass

_CUT, _GAP = " […]", "> […]"
_LEFT_OUT = "\n## Left out\n"
_WAS_CUT = "- The ends of lines marked […]: `soda-state snapshot --json`\n"
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass
class Part:
    title: str
    share: int  # Its weight in the budget, when there is not enough for all parts.
    command: str  # The subcommand that shows it in full.
    lines: list[str]
    # Prose is truncated in the middle: the start is curated, and the end is new.
    is_prose: bool = False
    kept: int = 0

    def next_cost(self) -> int:
        from_end = self.is_prose and self.kept % 2
        index = self.kept // 2 if self.is_prose else self.kept
        frame = "" if self.kept else f"\n## {self.title}\n{_GAP}\n"
        return _size(frame + self.lines[~index if from_end else index]) + 1

    def text(self) -> str:
        shown = self.lines[: self.kept]
        if self.is_prose and self.kept < len(self.lines):
            tail = self.kept // 2
            shown = [*shown[: self.kept - tail], _GAP, *self.lines[len(self.lines) - tail :]]
        return "\n".join(["", f"## {self.title}", *shown, ""]) if self.kept else ""

    def omission_note(self) -> str:
        missing, unit = len(self.lines) - self.kept, " lines" * self.is_prose
        count = f"{missing} of {len(self.lines)}{unit}"
        return f"- {self.title}, {count}: `soda-state {self.command}`\n" if missing else ""


def fit(title: str, whole: Iterable[Part], max_bytes: int) -> str:
    parts = [part for part in whole if part.lines]
    for part in parts:
        part.lines = [clipped(line, max_bytes // 6) for line in part.lines]
    if not _fill(parts, max_bytes - _size(title + _LEFT_OUT + _WAS_CUT)):
        for part in parts:
            part.kept = 0
        omission_notes = "".join(part.omission_note() for part in parts)
        _fill(parts, max_bytes - _size(title + _LEFT_OUT + _WAS_CUT + omission_notes))
    body = "".join(part.text() for part in parts)
    was_cut = any(line.endswith(_CUT) and line != _GAP for line in body.split("\n"))
    left_out = "".join(part.omission_note() for part in parts) + _WAS_CUT * was_cut
    return title + body + (left_out and _LEFT_OUT + left_out)


def _fill(parts: list[Part], room: int) -> bool:
    """Add lines, each to the part that has used least of its share. True if all fitted."""
    turns = sorted((part.next_cost() / part.share, number) for number, part in enumerate(parts))
    while turns:
        had, number = heapq.heappop(turns)
        part = parts[number]
        if (cost := part.next_cost()) <= room:
            room -= cost
            part.kept += 1
            if part.kept < len(part.lines):
                heapq.heappush(turns, (had + part.next_cost() / part.share, number))
    return all(part.kept == len(part.lines) for part in parts)


def clipped(text: str, max_bytes: int) -> str:
    # Control codes are replaced here, because a terminal's escapes for them would be longer.
    data = _CONTROLS.sub("\ufffd", text[: max_bytes + 1]).encode(errors="replace")
    return data[:max_bytes].decode(errors="ignore") + _CUT * (len(data) > max_bytes)


def _size(text: str) -> int:
    return len(text.encode())
