"""Two locks on a checkout that keep callers and hooks apart. They mean nothing to git.

The preparation lock keeps one caller's commit from making another's stale. Only callers take it,
from the start of a preparation until its post hook has run.

The files lock keeps two hooks from running at once, and the writer from changing files that a hook
has stashed. Callers and the writer take it, and nobody holds it while waiting for the writer.

A thread that holds either may take it again.
"""

import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from soda_state.git.runner import GitRunner
from soda_state.system import files, processes
from soda_state.system.polling import poll

_BRANCH_LOCKS = 64  # Branches share this many lock files, since the files are never removed.
_HELD: set[tuple[int, Path]] = set()


@contextmanager
def preparation_lock(runner: GitRunner) -> Iterator[None]:
    """For a preparation whose command moves this checkout's HEAD or files."""
    with _hold(runner, runner.own_folder / "soda-state-preparation"):
        yield


@contextmanager
def branch_preparation_lock(runner: GitRunner, branch: str) -> Iterator[None]:
    """The preparation lock for a branch that is checked out nowhere."""
    name = f"branch-{zlib.crc32(os.fsencode(branch)) % _BRANCH_LOCKS}"
    with _hold(runner, runner.ctx.project.runtime / name):
        yield


@contextmanager
def files_lock(runner: GitRunner) -> Iterator[None]:
    """Wait until no hook of ours runs in the checkout, not even a dead caller's."""
    with _hold(runner, runner.own_folder / "soda-state-files"):
        runner.wait_for_turn(partial(processes.wait_for_orphan, runner.hook_record))
        yield


@contextmanager
def _hold(runner: GitRunner, path: Path) -> Iterator[None]:
    holder = (threading.get_ident(), path)
    if holder in _HELD:
        yield
        return
    with closing(files.FileLock(path)) as lock:
        runner.wait_for_turn(partial(poll, lambda: lock.acquire(wait=False)))
        _HELD.add(holder)
        try:
            yield
        finally:
            _HELD.remove(holder)
            lock.release()  # A fork may share the descriptor.
