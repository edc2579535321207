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
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from soda_state.core.preparation import PreparationContext, wait_is_over
from soda_state.errors import Failed, SodaError
from soda_state.git.checkout import Checkout
from soda_state.system import files, processes
from soda_state.system.polling import poll

_BRANCH_LOCKS = 64  # Branches share so many lock files, which are never removed.
_GRACE_SECONDS = 1.0  # For a hook that reaches its time limit to be stopped.
_HELD: set[tuple[int, Path]] = set()


@contextmanager
def preparation_lock(checkout: Checkout) -> Iterator[None]:
    """For a preparation whose command moves this checkout's HEAD or files."""
    with _hold(checkout, checkout.own_folder / "soda-state-preparation"):
        yield


@contextmanager
def branch_preparation_lock(checkout: Checkout, branch: str) -> Iterator[None]:
    """The same, for a branch that is checked out nowhere."""
    name = f"branch-{zlib.crc32(os.fsencode(branch)) % _BRANCH_LOCKS}"
    with _hold(checkout, checkout.ctx.project.runtime / name):
        yield


@contextmanager
def files_lock(checkout: Checkout) -> Iterator[None]:
    """Wait until no hook of ours runs in the checkout, not even a dead caller's."""
    with _hold(checkout, checkout.own_folder / "soda-state-files"):
        if not processes.wait_for_orphan(hook_record(checkout), _seconds_left(checkout)):
            raise _timed_out(checkout)
        yield


def hook_record(checkout: Checkout) -> Path:
    """The file that names the hook that a caller is running."""
    return checkout.own_folder / "soda-state-hook"


@contextmanager
def _hold(checkout: Checkout, path: Path) -> Iterator[None]:
    holder = (threading.get_ident(), path)
    if holder in _HELD:
        yield
        return
    with closing(files.FileLock(path)) as lock:
        _wait(checkout, lambda: lock.acquire(wait=False))
        _HELD.add(holder)
        try:
            yield
        finally:
            _HELD.remove(holder)
            lock.release()  # A fork may share the descriptor.


def _wait(checkout: Checkout, acquire: Callable[[], bool]) -> None:
    if acquire():
        return
    if isinstance(checkout.ctx, PreparationContext):
        checkout.ctx.report(f"Waiting for another command in {checkout.path}")
    if not poll(acquire, _seconds_left(checkout)):
        raise _timed_out(checkout)


def _seconds_left(checkout: Checkout) -> float:
    """The writer needs a limit too: a caller that is suspended keeps its lock."""
    ctx = checkout.ctx
    if isinstance(ctx, PreparationContext):
        return ctx.seconds_left
    return ctx.project.settings().child_timeout_seconds + _GRACE_SECONDS


def _timed_out(checkout: Checkout) -> SodaError:
    if isinstance(checkout.ctx, PreparationContext):
        return wait_is_over()
    return Failed(
        "locked",
        f"Another caller has been running hooks in {checkout.path} for longer than "
        "child_timeout_seconds. If it is suspended, resume or end it; then try again.",
    )
