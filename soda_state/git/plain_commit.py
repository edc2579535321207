"""A person's `git commit` that runs while we move their HEAD.

Git reads the index a moment before it locks it. If we move HEAD in between, that commit fails, but
only after it has written the old index back. Our change then looks staged as undone, and their
next commit would undo it. So we keep the lock until such a commit has ended. Where we cannot see
it, as from another container, we repair the index the next time that we hold its lock.
"""

import time
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from soda_state.git.checkout import Checkout, refusal_over
from soda_state.git.index import LockedIndex
from soda_state.git.plain_merge import git_subcommand, processes_in
from soda_state.git.status import changes_between, read_status
from soda_state.system import files, processes
from soda_state.system.polling import poll

RECENT_SECONDS = 3.0  # A commit that is older than this is waiting for an editor or a slow hook.
_NOTE, _MOST_NOTED = "soda-state-moves", 20


class _NotedMove(msgspec.Struct):
    old: str | None
    new: str
    message_file: files.Version | None  # Git rewrites it whenever somebody tries to commit.


def just_begun(checkout: Path) -> list[int]:
    """The process ids of the commits that began here in the last few seconds."""
    found = []
    for process, command_line in processes_in(checkout):
        with suppress(psutil.Error):
            is_recent = time.time() - process.create_time() < RECENT_SECONDS
            if is_recent and git_subcommand(command_line) == "commit":
                found.append(process.pid)
    return found


def wait_for(checkout: Path) -> None:
    """Wait until the commits that have just begun are over, for a few seconds at most."""
    running = just_begun(checkout)
    poll(lambda: not any(map(processes.is_running, running)), RECENT_SECONDS)


def guard_move(index: LockedIndex, old: str | None, new: str) -> None:
    """Call this after moving HEAD, while the index is still locked."""
    runner = index.runner
    moves = [*_moves_up_to(runner, old), _NotedMove(old, new, _message_file(runner))]
    with suppress(OSError):  # The move stands, even if the disk is now full.
        files.overwrite(runner.own_folder / _NOTE, msgspec.json.encode(moves[-_MOST_NOTED:]))
    wait_for(runner.path)


def repair_index(index: LockedIndex) -> None:
    """Bring forward the entries that a failed commit has put back, and no others.

    A person may stage the same thing on purpose, as with `git rm --cached`. So a move counts only
    if a commit has been tried since and has failed, and none of the move is left in the index.
    """
    runner, message_file = index.runner, _message_file(index.runner)
    if all(move.message_file == message_file for move in _noted_moves(runner)):
        return
    status = read_status(runner)
    differs_on_disk, stale = {*status.unstaged, *status.untracked}, set[str]()
    for move in _moves_up_to(runner, status.head):
        if move.message_file == message_file:
            continue
        changes = changes_between(runner, move.old, move.new)
        if all(change.path in status.staged for change in changes):
            undone = {c.path for c in changes if status.staged[c.path] == c.old}
            stale |= undone & differs_on_disk
    if stale:
        index.catch_up(stale)
        runner.ctx.warn(
            f"A `git commit` in {runner.path} failed because the branch had just moved, and left "
            f"that change staged as undone. The index was repaired for {refusal_over(stale)[0]}."
        )


def _message_file(checkout: Checkout) -> files.Version | None:
    return files.version(checkout.own_folder / "COMMIT_EDITMSG")


def _noted_moves(checkout: Checkout) -> list[_NotedMove]:
    with suppress(OSError, msgspec.DecodeError):  # The note is not synced, so it may be torn.
        content = (checkout.own_folder / _NOTE).read_bytes()
        return msgspec.json.decode(content, type=list[_NotedMove])
    return []


def _moves_up_to(checkout: Checkout, head: str | None) -> list[_NotedMove]:
    """Our latest moves, unless somebody else has moved HEAD since."""
    moves = _noted_moves(checkout)
    return moves if moves and moves[-1].new == head else []
