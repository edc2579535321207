"""A snapshot's Markdown with only what differs from an earlier one."""

from dataclasses import replace

from soda_state.commands.snapshot import Snapshot
from soda_state.commands.snapshot_markdown import Part, parts_of, render_parts

LinesByPart = dict[str, list[str]]  # By the part's title.

_TITLE = "# Changes since your last snapshot\n"
# Lines drop out of these without anything having happened to what they describe.
_EXCERPTS = ("Overview", "Last ", "Commits", "Changed files", "Closed tasks")


def lines_by_part(snapshot: Snapshot) -> LinesByPart:
    return {part.title: part.lines for part in parts_of(snapshot) if part.lines}


def render_changes(snapshot: Snapshot, before: LinesByPart, max_bytes: int) -> str:
    parts = list(parts_of(snapshot))
    added = [
        replace(part, lines=_without(part.lines, before.get(part.title, []))) for part in parts
    ]
    restated = {_subject(line) for part in added if _lists_tasks(part.title) for line in part.lines}
    now = {part.title: part.lines for part in parts}
    removed = []
    for title, lines in before.items():
        gone = [] if title.startswith(_EXCERPTS) else _without(lines, now.get(title, []))
        if _lists_tasks(title):
            gone = [line for line in gone if _subject(line) not in restated]
        removed.append(Part(f"No longer in {title}", 1, "snapshot", gone))
    changed = [part for part in (*added, *removed) if part.lines]
    return render_parts(_TITLE, changed, max_bytes) if changed else f"{_TITLE}\nNone.\n"


def _without(lines: list[str], others: list[str]) -> list[str]:
    known = {*others, ">"}  # A blank line of quoted text is no news.
    return [line for line in lines if line not in known]


def _lists_tasks(title: str) -> bool:
    return title.endswith(" tasks")


def _subject(line: str) -> str:
    return line.partition(" (")[0]
