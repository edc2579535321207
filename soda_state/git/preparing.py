"""What the preparations of git commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TypeVar

import msgspec

from soda_state.commands.base import Command, R, result_type
from soda_state.commands.receipt import Receipt
from soda_state.core.error_mapping import explain
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import prepares
from soda_state.errors import CannotRunHere, SodaError
from soda_state.git import checkout_locks, locks
from soda_state.git.runner import CallerRunner

C = TypeVar("C")
Prepare = Callable[[C, CallerRunner], None]


def prepares_git(command: type[Command[R]]) -> Callable[[Prepare[C]], Prepare[C]]:
    """Register `function(command, runner)`, which is given the caller's checkout.

    A caller that cannot run git or write the repository, as in a sandbox, prepares nothing. A
    worker may yet be able to apply its command.
    """

    def register(function: Prepare[C]) -> Prepare[C]:
        @prepares(command)
        @wraps(function)
        def prepare(request: C, ctx: PreparationContext) -> None:
            try:
                function(request, CallerRunner(ctx))
            except (SodaError, OSError) as error:
                if ctx.receipt or not isinstance(explain(error, ctx.project), CannotRunHere):
                    raise
                ctx.warnings.clear()

        return function

    return register


def wait_for_locks(
    runner: CallerRunner, *branches: str | None, index: bool = True, shared: tuple[str, ...] = ()
) -> None:
    """Wait for another program's git locks here, where that holds up no other caller.

    They are the locks of these branches, the `shared` ones of the repository, and with `index`,
    those of the checkout's index and HEAD.
    """
    paths = [runner.ref_lock(branch) for branch in branches if branch]
    paths += [runner.shared_folder / name for name in shared]
    if index:
        paths += [runner.own_folder / "index.lock", runner.ref_lock(None)]
    locks.wait_for(runner.ctx, paths)


@contextmanager
def lock_checkout(runner: CallerRunner, branch: str | None = None) -> Iterator[None]:
    """Take the preparation lock.

    Git's own locks are waited for first. Otherwise each of the callers that want ours would wait
    for them in full, one after another.
    """
    wait_for_locks(runner, branch)
    with checkout_locks.preparation_lock(runner):
        wait_for_locks(runner, branch)  # One may have appeared while we waited.
        yield


def result_of(command: Command[R], receipt: Receipt | None) -> R | None:
    """None unless the command was applied."""
    if receipt is None or receipt.status != "applied":
        return None
    result: R = msgspec.convert(receipt.result, result_type(type(command)), from_attributes=True)
    return result
