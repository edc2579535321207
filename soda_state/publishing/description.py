"""A pull request's text. The same work always gives the same text, so nothing is edited in vain."""

import re
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from soda_state.commands.attention import AttentionItem, ListAttention
from soda_state.commands.report import ReportRun, Totals
from soda_state.core.context import QueryContext
from soda_state.forges.text import code_span
from soda_state.git.checkout import Checkout
from soda_state.handlers.attention import list_attention
from soda_state.handlers.forges import recorded_sources
from soda_state.handlers.report import report_run
from soda_state.handlers.tasks.history import as_rebased, describe_one
from soda_state.landing import rows
from soda_state.landing.rows import AttemptRow
from soda_state.publishing.destination import Destination
from soda_state.publishing.remote import tracking_ref
from soda_state.system.redaction import Redactor
from soda_state.trackers.base import TaskView
from soda_state.trackers.select import read_view

# GitHub takes 65,536 characters. The rest is for the issues that close, and for what people add.
_MAX_TASKS_CHARACTERS = 35_000
_MAX_ATTENTION_CHARACTERS = 10_000
_OUR_PART = re.compile(
    r"^<!-- soda-state ([0-9a-f]+) -->$.*?^<!-- /soda-state -->$", re.MULTILINE | re.DOTALL
)


def describe(repository: Checkout, destination: Destination, commit: str, issues_url: str) -> str:
    ctx, view = repository.ctx, read_view(repository.ctx)
    landings = _landings(repository, destination, commit)
    report = report_run(ReportRun(destination.run_id, limit=100_000), ctx)
    totals = {one.task_id: one for one in report.by_task}
    redactor = Redactor.for_programs_in(ctx.root)
    tasks = [_task_line(ctx, view, one, totals.get(one.task_id), redactor) for one in landings]
    attention = list_attention(ListAttention(limit=100_000), ctx)
    # What is described has been pushed, so any merge that held it back is done.
    items = [one for one in attention.items if one.reason != "upstream"]
    needs = [_attention_line(ctx, one, redactor) for one in items]
    closes = [f"Closes #{number}" for number in _closed_issues(ctx, view, landings, issues_url)]
    parts = [
        f"<!-- soda-state {commit} -->",
        "## Tasks",
        _within(tasks, _MAX_TASKS_CHARACTERS, "soda-state run report") or "No task has landed.",
        f"All attempts together: {_usage(report.total)}.",
        "\n".join(closes),
        "## Needs a person",
        _within(needs, _MAX_ATTENTION_CHARACTERS, "soda-state attention") or "Nothing.",
        "`soda-state attention` says what to do about each." if needs else "",
        "<!-- /soda-state -->",
    ]
    return "\n\n".join(filter(None, parts))


def merged_into(body: str, ours: str) -> str:
    """What people have written above and below our part stays."""
    merged, count = _OUR_PART.subn(lambda _: ours, body, count=1)
    return merged if count else f"{body}\n\n{ours}".lstrip()


def described_commit(body: str) -> str | None:
    found = _OUR_PART.search(body)
    return found[1] if found else None


def _landings(repository: Checkout, destination: Destination, commit: str) -> list[AttemptRow]:
    """Those that the pull request brings: the base lacks them, and they have been pushed."""
    base = tracking_ref(destination.remote, destination.base)
    listed = repository.line("rev-list", "--ignore-missing", commit, f"^{base}", "--")
    brought = set(listed.split())
    condition = "target = ? AND ending IN ('landed', 'reverted')"
    found = rows.select(repository.ctx.db, condition, destination.branch)
    found.sort(key=lambda landing: landing.landed_order or 0)
    return [one for one in as_rebased(repository.ctx, found) if one.landed_commit in brought]


def _task_line(
    ctx: QueryContext,
    view: TaskView,
    landing: AttemptRow,
    totals: Totals | None,
    redactor: Redactor,
) -> str:
    task = view.task(landing.task_id)
    # Where there was a review, it was the reviewer who landed, and so who ran the check.
    landers = [landing, *rows.select(ctx.db, "review_of = ?", landing.id)]
    passed = [c for one in landers for c in describe_one(ctx, one).checks if c.outcome == "passed"]
    facts = [
        f"{landing.landed_commit:.12}",
        f"check passed in {passed[-1].seconds:.1f} s" if passed else "no check was run",
        _usage(totals or Totals()),
    ]
    if landing.ending == "reverted":
        facts.append(f"**reverted** by {landing.revert_commit:.12}")
    title = f" {_shown(task.title, redactor)}" if task else ""
    return f"- {code_span(landing.task_id)}{title}: {', '.join(facts)}"


def _attention_line(ctx: QueryContext, item: AttentionItem, redactor: Redactor) -> str:
    task = f" {code_span(item.task_id)}" if item.task_id else ""
    text = _shown(_without_local_folders(ctx, item.text), redactor, 500)
    return f"- {item.reason.replace('_', ' ')}{task}: {text}"


def _without_local_folders(ctx: QueryContext, text: str) -> str:
    """Errors name logs and worktrees, whose paths would tell strangers about this machine."""
    folders = {ctx.project.home: "$SODA_HOME", ctx.root: ".", Path("~").expanduser(): "~"}
    for folder, name in folders.items():
        text = text.replace(f"{folder}/", f"{name}/")
    return text


def _usage(totals: Totals) -> str:
    cost = f"{totals.cost:,.2f} USD" if totals.cost else "no cost reported"
    return f"{cost} ({totals.tokens:,} tokens)" if totals.tokens else cost


def _closed_issues(
    ctx: QueryContext, view: TaskView, landings: list[AttemptRow], issues_url: str
) -> list[int]:
    """An issue closes if its task is closed, with work that stands and none that was taken back."""
    stands, reverted = set[str](), set[str]()
    for landing in {one.task_id: one for one in landings}.values():
        (stands if landing.ending == "landed" else reverted).update(_upward(view, landing.task_id))
    return sorted(
        int(source.removeprefix(issues_url))
        for source, id in recorded_sources(ctx.db).items()
        if source.startswith(issues_url) and id in stands and id not in reverted
        if (task := view.task(id)) and task.status == "closed"
    )


def _upward(view: TaskView, task_id: str | None) -> Iterator[str]:
    """The task and those above it, since an issue's task may have been split into parts."""
    seen = set()
    while task_id and task_id not in seen and (task := view.task(task_id)):
        yield task_id
        seen.add(task_id)
        task_id = task.parent


def _shown(text: str, redactor: Redactor, limit: int = 200) -> str:
    return code_span(redactor.redact_str(text), limit)


def _within(lines: list[str], limit: int, command: str) -> str:
    kept = sum(total <= limit for total in accumulate(len(line) + 1 for line in lines))
    rest = [f"- {len(lines) - kept:,} more, which `{command}` lists"] if kept < len(lines) else []
    return "\n".join([*lines[:kept], *rest])
