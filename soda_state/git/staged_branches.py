"""The new branches of a batch, which one run of git creates.

Every plan commits as an intent first. After a crash, the mark in a branch's reflog tells whether
it is the one that a command planned.
"""

import os
from pathlib import Path

import msgspec

from soda_state.core.context import CommandContext
from soda_state.core.staged_files import Rewrite, StagedChanges
from soda_state.db import intents
from soda_state.errors import Busy, Failed, Rejected
from soda_state.git.branch_names import BranchNames, check_name
from soda_state.git.checkout import HEADS, Checkout
from soda_state.git.runner import Plans, WriterRunner, new_mark
from soda_state.queue.message import Key


class NewBranch(msgspec.Struct):
    name: str
    commit: str
    mark: str


class StagedBranches(StagedChanges):
    def __init__(self, runner: WriterRunner) -> None:
        self._runner, self._names, self._mark = runner, BranchNames(runner), new_mark()
        self._commits: dict[tuple[Path, str], str] = {}
        self._plans: dict[Key, NewBranch] = {}
        self._new: dict[str, NewBranch] = {}  # Those that do not exist yet, by folded name.
        self._added: tuple[Key, NewBranch] | None = None

    def add(self, ctx: CommandContext, name: str, base: str | None) -> NewBranch:
        first = self._runner.ctx
        if (ctx.envelope.origin, ctx.root) != (first.envelope.origin, first.root):
            raise _in_the_next_batch()  # Hooks run in their own sender's environment.
        plan = Plans(ctx, NewBranch).last
        if plan is None or self._runner.logged(plan.name, plan.mark) is None:
            check_name(self._runner, name)
            commit = self._commit_of(ctx, base or "HEAD")
            plan = NewBranch(self._names.free(name), commit, self._mark)
            if plan.name.casefold() in self._new:
                raise _in_the_next_batch()  # Only the disk knows whether case counts.
        self._added = (ctx.envelope.key(), plan)
        return plan

    def keep(self) -> None:
        assert self._added is not None
        key, plan = self._added
        self._plans[key] = plan
        if plan.mark == self._mark:
            self._new[plan.name.casefold()] = plan
            self._names.take(plan.name)

    def undo(self) -> None:
        self._added = None

    def save(self) -> list[Rewrite]:
        if not self._new:
            return []
        ctx = self._runner.ctx
        for key, plan in self._plans.items():
            intents.add(ctx.db, key, "git.0", plan)
        ctx.commit()
        try:
            self._create()
        except Failed as error:
            self._recover_from(error)
        for key in self._plans:
            intents.remove(ctx.db, key)
        return []

    def _commit_of(self, ctx: CommandContext, base: str) -> str:
        place = (ctx.location.checkout, base)
        if base != "HEAD" and any(name in base.casefold() for name in self._new):
            raise _in_the_next_batch()  # It may start from one that has yet to be created.
        if place not in self._commits:
            try:
                self._commits[place] = Checkout(ctx).commit_of(base)
            except Rejected:
                if self._new:
                    raise _in_the_next_batch() from None
                raise
        return self._commits[place]

    def _create(self) -> None:
        runner, plans = self._runner, self._new.values()
        lines = "".join(f"create {HEADS}{plan.name}\0{plan.commit}\0" for plan in plans)
        runner.run(
            *("update-ref", "-m", f"branch: Created ({self._mark})", "-z", "--stdin"),
            stdin=os.fsencode(lines),
            takes={
                runner.ref_lock(p.name): None if runner.uses_reftable else p.commit for p in plans
            },
        )

    def _recover_from(self, error: Failed) -> None:
        """Git may have been stopped after it had created some, or all. Raises unless all."""
        runner, existing = self._runner, self._runner.branches()
        missing = {
            key: plan
            for key, plan in self._plans.items()
            if plan.name not in existing or runner.logged(plan.name, plan.mark) is None
        }
        if not missing:
            return
        for key in missing:
            intents.remove(runner.ctx.db, key)
        runner.ctx.commit()
        if taken := next((plan.name for plan in missing.values() if plan.name in existing), None):
            raise Busy("locked", f"Another program took the name {taken!r}.") from error
        raise error


def _in_the_next_batch() -> Busy:
    return Busy("locked", "It waits for the branches before it to be created.")
