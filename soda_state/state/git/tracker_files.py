"""The tracker's files, which are both files in git and the live state of the tasks."""

from hashlib import blake2b
from typing import Literal

import msgspec

from soda_state.errors import Failed, Rejected
from soda_state.state.context import Reading
from soda_state.state.git.changing import Editor
from soda_state.state.git.checkout import Checkout, refusal_over
from soda_state.state.git.records import combine_records
from soda_state.state.git.status import NO_FILE, Change, Status, lineage
from soda_state.state.tasks import choice
from soda_state.system import faults, files

Policy = Literal["carry", "follow", "combine"]
"""What a move does to the live files. `combine` follows, and keeps what they have uncommitted."""


class TaskEffects(msgspec.Struct):
    """What is left to do about the tasks once the main checkout has moved."""

    digests_before: dict[str, bytes] | None  # None where no task can change.
    to_combine: list[Change] = []


class TrackerPaths:
    """Holds every path that is the tracker's."""

    def __init__(self, ctx: Reading) -> None:
        self._paths = {path.rstrip("/") for path in choice.tracked_paths(ctx)}

    def __contains__(self, path: object) -> bool:
        return not self._paths.isdisjoint(lineage(str(path)))


def mend(editor: Editor, changes: list[Change], policy: Policy) -> None:
    """Before a move that may change the live files, see that they are whole."""
    if policy != "carry" and _live_changes(editor, changes):
        choice.before_git(editor.ctx)


def plan(
    editor: Editor, status: Status, changes: list[Change], policy: Policy
) -> tuple[set[str], TaskEffects]:
    """The paths that git must leave alone, and what `settle` needs."""
    live = _live_changes(editor, changes)
    if policy == "carry":
        kept = [c for c in live if c.old.mode != NO_FILE or _is_only_live(editor, c)]
    else:
        uncommitted = status.uncommitted
        kept = [c for c in live if c.path in uncommitted or _is_only_live(editor, c)]
    if policy == "follow" and kept:
        names, details = refusal_over(change.path for change in kept)
        raise Rejected(
            "uncommitted_work",
            f"Following the branch would lose changes to tasks, in {names}. Run "
            "`soda-state task commit` first, or leave out follow_tasks.",
            details,
        )
    to_combine = kept if policy == "combine" else []
    may_change = len(kept) < len(live) or to_combine
    effects = TaskEffects(_digests(editor.ctx) if may_change else None, to_combine)
    return {change.path for change in kept}, effects


def settle(editor: Editor, effects: TaskEffects) -> list[str]:
    """Give the tasks that a move has changed. It is safe to repeat."""
    before = effects.digests_before
    if before is None:
        return []
    for change in effects.to_combine:
        _combine(editor, change)
    choice.after_git(editor.ctx)
    after = _digests(editor.ctx)
    return sorted(id for id in {*before, *after} if before.get(id) != after.get(id))


def _live_changes(checkout: Checkout, changes: list[Change]) -> list[Change]:
    if not checkout.is_main or not changes:
        return []  # A worktree's copy is never read, so there it is a file like any other.
    paths = TrackerPaths(checkout.ctx)
    return [change for change in changes if change.path in paths]


def _is_only_live(checkout: Checkout, change: Change) -> bool:
    return change.old.mode == NO_FILE and (checkout.path / change.path).exists()


def _combine(editor: Editor, change: Change) -> None:
    path = editor.path / change.path
    live = files.read(path) or b""
    base, theirs = (
        editor.read("cat-file", "blob", entry.object) if entry.is_file else b"" for entry in change
    )
    combined, clashes = live, live != theirs
    if path.suffix == ".jsonl":
        combined, clashes = combine_records(base, live, theirs)
    if clashes:
        editor.ctx.warn(
            f"The merge and uncommitted work both changed the same part of {change.path}. The live "
            "version of that part was kept; `git diff` shows the other."
        )
    if combined != live:
        path.parent.mkdir(parents=True, exist_ok=True)
        faults.point("git.before_combining")
        files.replace(path, combined)
        faults.point("git.combined")


def _digests(ctx: Reading) -> dict[str, bytes]:
    try:
        board = choice.read_board(ctx)
    except Failed as error:  # A move may be just what mends the files.
        ctx.warn(f"The tasks cannot be read, so changed_tasks is not to be relied on: {error}")
        return {}
    digests = {}
    for id, task in board.tasks().items():
        content = msgspec.msgpack.encode([task, board.comments(id), sorted(board.links(id))])
        digests[id] = blake2b(content, digest_size=8).digest()
    return digests
