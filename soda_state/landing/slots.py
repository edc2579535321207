"""The slots in which checks run: `max_parallel_checks` of them, each with one lasting worktree."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from soda_state.core.preparation import PreparationContext
from soda_state.landing.landing_queue import count_suspended
from soda_state.landing.worktree import CHECKS, LastingWorktree, lock_of

_PREFIX = "slot."  # No actor's folder has a dot in its name, so none shares a slot's lock.


class Slot:
    """The right to run a check in `worktree`, until `close`."""

    def __init__(self, ctx: PreparationContext, number: int) -> None:
        name = f"{_PREFIX}{number}"
        self.worktree = LastingWorktree(ctx, ctx.project.worktree_root() / CHECKS / name)
        self.lock = lock_of(ctx, name)

    def close(self) -> None:
        self.lock.close()


def is_slot(path: Path) -> bool:
    return path.name.startswith(_PREFIX)


def take_free_slot(ctx: PreparationContext) -> Slot | None:
    """The first slot that is free, so that as few worktrees as possible are ever made."""
    # A caller that was suspended keeps its slot, so another stands in for it.
    count = ctx.settings().max_parallel_checks + count_suspended(ctx.project)
    for number in range(1, count + 1):
        slot = Slot(ctx, number)
        if slot.lock.acquire(wait=False):
            return slot
        slot.close()
    return None


@contextmanager
def check_worktree(ctx: PreparationContext) -> Iterator[LastingWorktree]:
    """Wait for a slot, and give its worktree."""
    if (slot := take_free_slot(ctx)) is None:
        ctx.report("Waiting for another check to end")
        slot = ctx.wait_until(lambda: take_free_slot(ctx))
    assert slot is not None
    with closing(slot):
        yield slot.worktree
