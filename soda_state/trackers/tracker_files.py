"""The tracker's files, which are both versioned in git and the live state of the tasks.

Git never writes the live files, since a reader could see one half written. When a checkout or merge
changes them, each is replaced atomically after the ref has moved.
"""

from collections.abc import Container
from hashlib import blake2b
from typing import Literal

import msgspec

from soda_state.core.context import QueryContext
from soda_state.errors import Failed, Rejected
from soda_state.git.checkout import Checkout, refusal_over
from soda_state.git.index import locked_index
from soda_state.git.runner import Plans, WriterRunner
from soda_state.git.status import Change, changes_between, read_status
from soda_state.git.update_checkout import changes_to_leave
from soda_state.system import faults, files
from soda_state.trackers import select, sparse
from soda_state.trackers.merge_jsonl import merge_jsonl

Policy = Literal["carry", "follow", "combine"]
"""What a move does to the live files. `combine` follows, and keeps what they have uncommitted."""


class TrackerPaths:
    """Holds every path that the tracker keeps in git, or would if the file were there.

    `with_generated` adds the pages that it writes for people. They show as untracked on a branch
    that lacks its `.gitignore`.
    """

    def __init__(self, ctx: QueryContext, *, with_generated: bool = False) -> None:
        self._root, self._with_generated = ctx.root, with_generated
        self._backend = select.backend(ctx)
        self._paths = set(self._backend.tracked_paths(ctx.root))

    def __contains__(self, path: object) -> bool:
        name = str(path)
        if name in self._paths:
            return True
        is_task_file = self._backend.is_task_file(name)
        return is_task_file and (self._with_generated or not (self._root / name).exists())

    def exist(self) -> bool:
        return any((self._root / path).exists() for path in self._paths)


def before_move(runner: WriterRunner, new: str, policy: Policy) -> Container[str]:
    """Get ready for a checkout to move to `new`, and give the files that git must leave alone."""
    if not runner.is_main or sparse.left_out(runner.path):
        return ()  # A worktree's copy is never read, so there it is a file like any other.
    paths = TrackerPaths(runner.ctx)
    live = changes_to_leave(changes_between(runner, runner.find_commit("HEAD"), new), paths)
    if live and policy != "carry":
        select.backend(runner.ctx).before_git(runner.ctx)
    if live and not (policy == "carry" and paths.exist()):
        _refuse_losing(runner, live, policy)
        _digests_before(runner).intend(_digests(runner.ctx))
    return {change.path for change in live}


def _digests_before(runner: WriterRunner) -> Plans[dict[str, bytes]]:
    """They are recorded only for a move that is to change the live files."""
    return Plans(runner.ctx, dict[str, bytes], "tasks")


def _refuse_losing(checkout: Checkout, live: list[Change], policy: Policy) -> None:
    uncommitted = read_status(checkout).uncommitted
    at_risk = [
        change.path
        for change in live
        if change.path in uncommitted
        or (not change.old.is_file and (checkout.path / change.path).exists())
    ]
    if policy == "follow" and at_risk:
        names, details = refusal_over(at_risk)
        raise Rejected(
            "uncommitted_work",
            f"Following the branch would lose changes to tasks, in {names}. Run "
            "`soda-state task commit` first, or leave out follow_tasks.",
            details,
        )


def after_move(runner: WriterRunner, left: list[Change]) -> list[str]:
    """Update the live files, and return the ids of the tasks that changed. It is idempotent."""
    before = _digests_before(runner).last
    if not left or before is None:
        return []
    for change in left:
        _update_live_file(runner, change)
    with locked_index(runner) as index:
        index.catch_up(())  # Trace's reader asks the index whether a short file came from git.
    select.backend(runner.ctx).after_git(runner.ctx)
    after = _digests(runner.ctx)
    return sorted(id for id in {*before, *after} if before.get(id) != after.get(id))


def _update_live_file(checkout: Checkout, change: Change) -> None:
    path = checkout.path / change.path
    base, theirs = (checkout.content_of(e.path, e.object) if e.is_file else None for e in change)
    live = files.read(path)
    if live in (base, theirs):
        combined, conflicts = theirs, False
    elif path.suffix == ".jsonl" and live is not None:
        combined, conflicts = merge_jsonl(base or b"", live, theirs or b"")
    else:
        combined, conflicts = live, True
    if conflicts:
        checkout.ctx.warn(
            "A commit and uncommitted work changed the same part of the tracker's files. The live "
            "version of that part was kept; `git diff` shows the other."
        )
    if combined == live:
        return
    faults.point("git.before_tracker_file")
    if combined is None:
        path.unlink()
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        staged = path.with_name(f".{path.name}.soda-new")
        files.write_synced(staged, combined, mode_from=path)
        staged.replace(path)
    files.sync_folder(path.parent)
    faults.point("git.tracker_file_replaced")


def _digests(ctx: QueryContext) -> dict[str, bytes]:
    try:
        view = select.read_view(ctx)
    except Failed as error:  # The move may be what repairs the files.
        ctx.warn(f"The tasks cannot be read, so changed_tasks is not to be relied on: {error}")
        return {}
    digests = {}
    for id, task in view.tasks().items():
        content = msgspec.msgpack.encode([task, view.comments(id), sorted(view.links(id))])
        digests[id] = blake2b(content, digest_size=8).digest()
    return digests
