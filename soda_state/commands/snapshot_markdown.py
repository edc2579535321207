"""A snapshot as Markdown within a budget of bytes.

Agents' and people's text is quoted or kept to one line, so that it cannot pass for a heading.
"""

import heapq
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from soda_state.commands.memory_sections import split_pinned
from soda_state.commands.snapshot import CodeSection, RunSection, Snapshot, WorkSection
from soda_state.commands.snapshot_attempt import attempt_facts
from soda_state.commands.task_results import Task

_URGENT, _MAIN, _DETAIL = 60, 3, 1  # Shares of the budget, when there is not enough for all.
_PINNED = 600  # So large a share that it is cut last.
_ITEM_BYTES, _LONG_ITEM_BYTES = 300, 4000
_CUT, _GAP = " […]", "> […]"
_TITLE = "# Project snapshot\n"
_LEFT_OUT = "\n## Left out\n"
_WAS_CUT = "- The ends of lines marked […]: `soda-state snapshot --json`\n"
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass
class Part:
    title: str
    share: int
    command: str  # Reads it in full.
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


def render(snapshot: Snapshot, max_bytes: int) -> str:
    return render_parts(_TITLE, parts_of(snapshot), max_bytes)


def render_parts(title: str, whole: Iterable[Part], max_bytes: int) -> str:
    parts = [part for part in whole if part.lines]
    for part in parts:
        part.lines = [_line(line, max_bytes // 6) for line in part.lines]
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


def parts_of(snapshot: Snapshot) -> Iterator[Part]:
    long = _LONG_ITEM_BYTES
    sections = {
        name: getattr(snapshot, name) for name in ("code", "work", "run", "inputs", "memory")
    }
    errors = [_item(f"{name}: {s.error.message}", long) for name, s in sections.items() if s.error]
    inputs = [
        _item(f"input {i.id} ({_facts(i.type, i.actor)}): {i.content or i.type}", long)
        for i in snapshot.inputs.inputs
    ]
    spec = snapshot.run.current.spec_content if snapshot.run.current else ""
    if own := snapshot.attempt:
        facts = [_item(fact, long) for fact in attempt_facts(own)]
        yield Part("Your attempt", _URGENT, f"task show {own.current.task_id}", facts)
    yield Part("Could not be read", _URGENT, "snapshot --json", errors)
    yield Part("Pending input", _URGENT, "input pending", inputs)
    if messages := snapshot.messages:
        unread = [_item(f"{m.heading()}: {m.text}", long) for m in messages.unread]
        questions = [_item(f"{m.heading()}: {m.text}") for m in messages.questions]
        yield Part("Unread messages", _URGENT, "message inbox", unread)
        yield Part("Open questions", _MAIN, "message list --open", questions)
    yield Part("Overview", _URGENT, "snapshot --json", list(map(_item, _overview(snapshot))))
    pinned, memory = split_pinned(snapshot.memory.text)
    yield Part("Pinned memory", _PINNED, "memory read", _quoted(pinned, 3 * long), is_prose=True)
    yield Part("Specification", _MAIN, "run show", _quoted(spec, long), is_prose=True)
    yield Part("Memory", _MAIN, "memory read", _quoted(memory, long), is_prose=True)
    yield from _work_parts(snapshot.work)
    yield from _run_parts(snapshot.run)
    yield from _code_parts(snapshot.code)


def _overview(snapshot: Snapshot) -> Iterator[str]:
    run, work, code = snapshot.run.current, snapshot.work, snapshot.code
    if run:
        yield f"Run {run.id}: {_facts(run.status, run.branch and f'branch {run.branch}')}"
    elif not snapshot.run.error:
        yield "No run is current"
    if work.notice:
        yield work.notice
    elif not work.error:
        yield (
            f"Tasks{f' under {work.root}' if work.root else ''}: {len(work.open)} open "
            f"({len(work.ready)} ready, {len(work.blocked)} blocked), {len(work.closed)} closed"
        )
    if not code.error:
        diff = code.diff if code.commits else None
        yield "Code: " + _facts(
            f"on {code.branch or 'a detached HEAD'}",
            f"at {code.head[:10]}" if code.head else "no commits yet",
            "uncommitted changes" if code.staged or code.unstaged or code.untracked else "clean",
            f"+{diff.insertions} -{diff.deletions} since {code.base}" if diff else None,
        )


def _work_parts(work: WorkSection) -> Iterator[Part]:
    waiting = {task.id for task in (*work.ready, *work.blocked)}
    active = [task for task in work.open if task.id not in waiting]
    closed = sorted(work.closed, key=lambda task: task.closed_at or "", reverse=True)
    comments = [f"{_facts(c.task_id, c.author)}: {c.text}" for c in reversed(work.comments)]
    yield Part("Active tasks", _MAIN, "task state", list(map(_task, active)))
    yield Part("Ready tasks", _MAIN, "task state", list(map(_task, work.ready)))
    yield Part("Blocked tasks", _DETAIL, "task state", list(map(_task, work.blocked)))
    yield Part("Last comments", _MAIN, "task state", list(map(_item, comments)))
    yield Part("Closed tasks", _DETAIL, "task state", list(map(_task, closed)))


def _run_parts(run: RunSection) -> Iterator[Part]:
    iterations = (
        f"iteration {i.number} ({i.outcome or 'unfinished'}): {i.intent}" for i in run.iterations
    )
    outputs = (output.one_line() for output in run.outputs)
    yield Part("Last iterations", _MAIN, "iteration list", list(map(_item, iterations))[::-1])
    yield Part("Last outputs", _MAIN, "output list", list(map(_item, outputs))[::-1])


def _code_parts(code: CodeSection) -> Iterator[Part]:
    kinds = ("conflicted", "staged", "unstaged", "untracked")
    paths = [_item(f"{kind}: {path}") for kind in kinds for path in getattr(code, kind)]
    commits = [_item(f"{commit.id[:10]} {commit.subject}") for commit in code.commits]
    files = [_item(file.as_text()) for file in code.diff.files] if code.diff else []
    yield Part("Uncommitted", _MAIN, "git state", paths)
    yield Part("Commits", _DETAIL, "git state", commits)
    yield Part("Changed files", _DETAIL, "git state", files)


def _task(task: Task) -> str:
    facts = [f"P{task.priority}"]
    if task.status not in ("open", "closed"):
        facts.append(task.status)
    if task.claimed_by:
        facts.append(f"claimed by {task.claimed_by} until {(task.claim_expires_at or '')[:19]}Z")
    if task.blocked_by and task.status != "closed":
        facts.append(f"waits for {' '.join(task.blocked_by)}")
    return _item(f"{task.id} ({', '.join(facts)}): {task.title}")


def _facts(*facts: str | None) -> str:
    return ", ".join(filter(None, facts))


def _item(text: str, max_bytes: int = _ITEM_BYTES) -> str:
    return _line("- " + " ".join(text.split()), max_bytes)


def _quoted(text: str, max_bytes: int) -> list[str]:
    return [_line(f"> {line}".rstrip(), max_bytes) for line in text.strip().splitlines()]


def _line(text: str, max_bytes: int) -> str:
    # Control codes are replaced here, because a terminal's escapes for them would be longer.
    data = _CONTROLS.sub("\ufffd", text[: max_bytes + 1]).encode(errors="replace")
    return data[:max_bytes].decode(errors="ignore") + _CUT * (len(data) > max_bytes)


def _size(text: str) -> int:
    return len(text.encode())
