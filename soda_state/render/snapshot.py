"""A snapshot as Markdown: all of it, or only what differs from an earlier one.

Agents' and people's text is quoted or kept to one line, so that it cannot pass for a heading.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from soda_state.render.budget import Part, clipped, fit
from soda_state.render.pinned import split_pinned

if TYPE_CHECKING:
    from soda_state.commands.snapshot import (
        AttemptSection,
        CodeSection,
        RunSection,
        Snapshot,
        WorkSection,
    )
    from soda_state.commands.task_results import Task

LinesByPart = dict[str, list[str]]  # The key is the part's title.

_URGENT, _MAIN, _DETAIL = 60, 3, 1  # Shares of the budget, when there is not enough for all.
_PINNED = 600  # So large a share that it is cut last.
_ITEM_BYTES, _LONG_ITEM_BYTES = 300, 4000
_CHANGES_TITLE = "# Changes since your last snapshot\n"
# Lines drop out of these without anything having happened to what they describe.
_EXCERPTS = ("Overview", "Last ", "Commits", "Changed files", "Closed tasks")


def render(snapshot: Snapshot, max_bytes: int) -> str:
    # Slots change every second, so they are kept out of the parts whose changes count as news.
    fleet = Part("Fleet", _DETAIL, "status", [_item(slot.as_text()) for slot in snapshot.slots])
    return fit("# Project snapshot\n", [*_parts_of(snapshot), fleet], max_bytes)


def lines_by_part(snapshot: Snapshot) -> LinesByPart:
    return {part.title: part.lines for part in _parts_of(snapshot) if part.lines}


def render_changes(snapshot: Snapshot, before: LinesByPart, max_bytes: int) -> str:
    parts = list(_parts_of(snapshot))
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
    return fit(_CHANGES_TITLE, changed, max_bytes) if changed else f"{_CHANGES_TITLE}\nNone.\n"


def _without(lines: list[str], others: list[str]) -> list[str]:
    known = {*others, ">"}  # A blank line of quoted text is no news.
    return [line for line in lines if line not in known]


def _lists_tasks(title: str) -> bool:
    return title.endswith(" tasks")


def _subject(line: str) -> str:
    return line.partition(" (")[0]


def _parts_of(snapshot: Snapshot) -> Iterator[Part]:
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
        facts = [_item(fact, long) for fact in _attempt_facts(own)]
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


def _attempt_facts(section: AttemptSection) -> Iterator[str]:
    """The most important facts come first, since a tight budget cuts the end."""
    current, task = section.current, section.task
    what = "Review of attempt" if current.is_review else "Attempt"
    yield f"{what} {current.attempt} at {current.task_id}{f': {task.title}' if task else ''}"
    yield f"Work in {section.path}; `soda-state task land` lands it on {current.into}"
    if task and task.claim_expires_at:
        yield f"Your claim lasts until {task.claim_expires_at[:19]}Z"
    elif task:
        yield "Its lease has expired, so another may take it. `soda-state task begin` renews it."
    if current.checks:
        yield f"Your last {current.checks[-1].as_text()}"
    yield from (earlier.summary() for earlier in reversed(section.previous))
    if task and task.description.strip():
        yield f"Description: {task.description}"


def _overview(snapshot: Snapshot) -> Iterator[str]:
    run, work, code = snapshot.run.current, snapshot.work, snapshot.code
    if run:
        asked = run.stop_request and f"asked to {run.stop_request}"
        yield f"Run {run.id}: {_facts(run.status, asked, run.branch and f'branch {run.branch}')}"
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
    return clipped("- " + " ".join(text.split()), max_bytes)


def _quoted(text: str, max_bytes: int) -> list[str]:
    return [clipped(f"> {line}".rstrip(), max_bytes) for line in text.strip().splitlines()]
