"""The state of the code, in few runs of git, since every snapshot reads it."""

from collections import deque
from collections.abc import Iterator
from typing import Literal

from soda_state.commands.git import ChangedFile, CodeState, Commit, Diff, ReadCodeState
from soda_state.commands.runs import Run
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.db.runs import FINAL, current_run, find_run, select_runs
from soda_state.errors import Rejected
from soda_state.git.checkout import HEADS, Checkout, fields, shown
from soda_state.git.resolve_paths import in_worktree
from soda_state.git.status import read_status
from soda_state.system import clock

_STATUSES: dict[str, Literal["added", "deleted", "renamed"]] = {
    "A": "added",
    "D": "deleted",
    "R": "renamed",
}
_LAST_SECOND = 253402300799  # Of the year 9999. A commit may claim any date.


@handles(ReadCodeState)
def read_code_state(query: ReadCodeState, ctx: QueryContext) -> CodeState:
    return code_state(ctx, query.base, query.worktree, query.run_id)


def code_state(
    ctx: QueryContext,
    base: str | None = None,
    worktree: str | None = None,
    run_id: str | None = None,
) -> CodeState:
    """Without `base`, commits are counted from where the current run started, if there is one."""
    checkout = in_worktree(Checkout(ctx), worktree)
    status = read_status(checkout)
    state = CodeState(
        branch=status.branch and shown(status.branch),
        head=status.head,
        staged=[shown(path) for path in status.staged],
        unstaged=[shown(path) for path in status.unstaged],
        untracked=[shown(path) for path in status.untracked],
        conflicted=[shown(path) for path in status.conflicted],
        base=None,
        commits=[],
        diff=None,
    )
    run = find_run(ctx.db, run_id) if run_id else current_run(ctx.db)
    if base is not None:
        _compare(checkout, state, base, state.head)
    elif run and (run_base := run.base_commit or run.base):
        try:
            _compare(checkout, state, run_base, _tip_of(checkout, run) if run_id else state.head)
        except Rejected:
            whose = "run's base or branch" if run_id else "current run's base"
            ctx.warn(f"The {whose} is not in this history, so no commits are listed.")
    return state


def changed_files(checkout: Checkout, old: str, new: str) -> list[ChangedFile]:
    output = checkout.read("diff-tree", "-r", "-z", "-M", "--raw", "--numstat", old, new)
    return list(_changed_files(fields(output)))


def _tip_of(checkout: Checkout, run: Run) -> str | None:
    """Its branch as it was when the run ended, or when the next one started."""
    db = checkout.ctx.db
    tip = checkout.commit_of(HEADS + run.branch) if run.branch else checkout.find_commit("HEAD")
    later = "WHERE rowid > (SELECT rowid FROM runs WHERE id = ?) ORDER BY rowid LIMIT 1"
    ends = [other.started_at for other in select_runs(db, later, run.id)]
    if run.status in FINAL and run.ended_at:
        ends.append(run.ended_at)
    if tip is None or not ends:
        return tip
    before = f"--before={min(ends)[:19]}Z"
    return checkout.line("rev-list", "-1", "--first-parent", before, tip, "--") or None


def _compare(checkout: Checkout, state: CodeState, base: str, head: str | None) -> None:
    start = checkout.commit_of(base)
    if head is None or head == start:
        state.base, state.diff = base, Diff([], 0, 0)
        return
    merge_base = checkout.find("merge-base", start, head)
    if merge_base is None:
        raise Rejected("invalid", f"{base!r} shares no history with HEAD. Give another base.")
    files = changed_files(checkout, merge_base, head)
    state.base, state.commits = base, list(_commits(checkout, f"{start}..{head}"))
    state.diff = Diff(
        files, sum(f.insertions or 0 for f in files), sum(f.deletions or 0 for f in files)
    )


def _commits(checkout: Checkout, span: str) -> Iterator[Commit]:
    parts = map(shown, checkout.log("%H%x00%s%x00%aN%x00%ct", "--date-order", span))
    for id, subject, author, seconds in zip(parts, parts, parts, parts, strict=True):
        yield Commit(id, subject, author, clock.timestamp(min(int(seconds or 0), _LAST_SECOND)))


def _changed_files(records: list[str]) -> Iterator[ChangedFile]:
    """Git lists every file's status, and then every file's counts, in the same order."""
    parts = map(shown, records)
    statuses: deque[tuple[str, str | None, str]] = deque()
    for record in parts:
        if record.startswith(":"):
            letter = record.rpartition(" ")[2][0]
            statuses.append((letter, next(parts) if letter == "R" else None, next(parts)))
            continue
        letter, old_path, path = statuses.popleft()
        if old_path is not None:
            next(parts), next(parts)
        added, removed = (None if n == "-" else int(n) for n in record.split("\t")[:2])
        yield ChangedFile(path, _STATUSES.get(letter, "modified"), added, removed, old_path)
