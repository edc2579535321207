"""Trace's file while one of our git commands moves the main checkout.

The file is both versioned in git and the live state of the tasks. Git never writes it, since a
reader could see it half written: it is replaced atomically after the ref has moved.
"""

from hashlib import blake2b
from pathlib import Path

import msgspec

from soda_state.core.context import QueryContext
from soda_state.errors import Failed, Rejected
from soda_state.git.checkout import Checkout
from soda_state.git.index import locked_index
from soda_state.git.runner import Plans, WriterRunner
from soda_state.git.status import Change, changes_between, read_status
from soda_state.git.update_checkout import changes_to_leave
from soda_state.system import faults, files
from soda_state.trackers.base import Move
from soda_state.trackers.merge_jsonl import merge_jsonl
from soda_state.trackers.trace import sparse
from soda_state.trackers.trace.paths import FILE
from soda_state.trackers.trace.reader import read_view
from soda_state.trackers.trace.sync import Sync


def before_move(main: WriterRunner, home: Path, new: str, move: Move) -> list[str]:
    changes = changes_to_leave(changes_between(main, main.find_commit("HEAD"), new), [FILE])
    if not changes or sparse.is_left_out(main.path):
        return []
    exists = (main.path / FILE).exists()
    if move == "carry" and exists:
        return [FILE]
    Sync(main.ctx, home).repair()
    is_untracked = exists and not changes[0].old.is_file
    if move == "follow" and (is_untracked or FILE in read_status(main).uncommitted):
        raise Rejected(
            "uncommitted_work",
            f"Following the branch would lose changes to tasks, in {FILE}. Run "
            "`soda-state task commit` first, or leave out follow_tasks.",
            {"paths": [FILE]},
        )
    _digests_before(main).intend(_digests(main.ctx, home))
    return [FILE]


def after_move(main: WriterRunner, home: Path, left: list[Change]) -> list[str]:
    """It is idempotent, so that it can be repeated after a crash."""
    before = _digests_before(main).last
    if not left or before is None:
        return []
    _update_file(main, left[0])
    with locked_index(main) as index:
        index.catch_up(())  # The reader asks the index whether a short file came from git.
    Sync(main.ctx, home).request_import()
    after = _digests(main.ctx, home)
    return sorted(id for id in {*before, *after} if before.get(id) != after.get(id))


def _digests_before(main: WriterRunner) -> Plans[dict[str, bytes]]:
    """They are recorded only for a move that is to change the file."""
    return Plans(main.ctx, dict[str, bytes], "tasks")


def _update_file(checkout: Checkout, change: Change) -> None:
    path = checkout.path / FILE
    base, theirs = (checkout.content_of(e.path, e.object) if e.is_file else None for e in change)
    live, combined, conflicts = files.read(path), theirs, False
    if live not in (base, theirs):
        combined, conflicts = merge_jsonl(base or b"", live or b"", theirs or b"")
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


def _digests(ctx: QueryContext, home: Path) -> dict[str, bytes]:
    try:
        view = read_view(ctx, home)
    except Failed as error:  # The move may be what repairs the file.
        ctx.warn(f"The tasks cannot be read, so changed_tasks is not to be relied on: {error}")
        return {}
    digests = {}
    for id, task in view.tasks().items():
        content = msgspec.msgpack.encode([task, view.comments(id), sorted(view.links(id))])
        digests[id] = blake2b(content, digest_size=8).digest()
    return digests
