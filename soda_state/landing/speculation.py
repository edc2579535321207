"""One caller's way through the landing queue.

It builds its candidate on top of those ahead, and checks it while they check theirs. Whenever what
is ahead changes, it builds again. Its verdict counts only once it rests on the target's real tip.
"""

import math
import time
from typing import NamedTuple

from soda_state.commands.attempt_results import Check, LandingState
from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed, Rejected, SodaError
from soda_state.git.checkout import HEADS, Checkout
from soda_state.git.runner import CallerRunner
from soda_state.landing.candidate import LandingChange, RevertChange, build, has_same_code
from soda_state.landing.checks import CheckRun
from soda_state.landing.landing_queue import Place, QueueEntry, base_behind
from soda_state.landing.slots import Slot, take_free_slot
from soda_state.system import faults

_POLL_SECONDS = 0.02
_TIP_SECONDS = 1.0  # How often to look for a move of the target from outside the queue.


class Verdict(NamedTuple):
    """What came of building a change on the target's tip, `base`, and of checking it."""

    base: str
    commits: list[str]
    check_command: str | None
    check: Check | None
    error: SodaError | None


class Speculation:
    def __init__(
        self, ctx: PreparationContext, entry: QueueEntry, change: LandingChange | RevertChange
    ) -> None:
        self._ctx, self._change, self._target = ctx, change, entry.target
        self._repository = CallerRunner(ctx, ctx.root)
        self._built: list[str] | SodaError = []
        self._check: CheckRun | None = None
        self._slot: Slot | None = None
        self._has_verdict = False
        self._place = Place(ctx.project, entry)

    def wait_for_verdict(self) -> Verdict:
        """Wait until all ahead have landed or left, and the check has ended."""
        faults.point("landing.queued")
        self._has_verdict, self._settings = False, self._ctx.gate_settings(self._target)
        line = self._settings.check_command or None
        if self._check and self._check.line != line:
            self._discard_check()
        seen, tip, tip_read_at, waiting_for = None, "", -math.inf, 0
        while self._ctx.seconds_left:
            ahead, behind = self._place.others()
            if ahead != seen or time.monotonic() > tip_read_at + _TIP_SECONDS:
                seen, tip, tip_read_at = ahead, self._read_tip(), time.monotonic()
            base = base_behind(ahead, self._target, tip)
            if len(ahead) != waiting_for and (waiting_for := len(ahead)):
                self._ctx.report(f"{waiting_for} ahead in the landing queue")
            if base is not None:
                if base != self._place.entry.base:
                    self._rebuild(base)
                state = self._advance(line, ahead, behind)
                self._place.publish(state=state)
                if base == tip and state in ("passed", "failed"):
                    # The writer verifies the tip only for a pass, so a failure's is verified here.
                    if state == "passed" or self._read_tip() == tip:
                        return self._conclude(base, line)
                    seen = None
            time.sleep(_POLL_SECONDS)
        raise Failed(
            "time_limit",
            "The wait ended in the landing queue, and nothing was landed. Try again with a longer "
            "timeout.",
        )

    def close(self) -> None:
        self._place.close()
        if not self._has_verdict:
            self._discard_check()
        if self._slot:
            self._slot.close()

    def _read_tip(self) -> str:
        return tip_of_target(self._repository, self._target)

    def _rebuild(self, base: str) -> None:
        self._built = build(self._repository, self._change, base)
        candidate = self._built[-1] if isinstance(self._built, list) else None
        state = "waiting" if candidate else "failed"
        self._place.publish(state=state, base=base, candidate=candidate)
        faults.point("landing.merged")
        check = self._check
        if check and not (candidate and has_same_code(self._repository, check.commit, candidate)):
            self._discard_check()

    def _advance(
        self, line: str | None, ahead: list[QueueEntry], behind: list[QueueEntry]
    ) -> LandingState:
        if isinstance(self._built, SodaError):
            return "failed"
        if line is None:
            return "passed"
        if self._check is None:
            before_us = sum(entry.state in ("merging", "waiting", "checking") for entry in ahead)
            running = sum(entry.state == "checking" for entry in behind)
            if before_us + running >= self._settings.max_parallel_checks:
                return "waiting"
            self._slot = self._slot or take_free_slot(self._ctx)
            if self._slot is None:
                return "waiting"
            self._place.publish(state="checking")
            try:
                self._check = CheckRun(self._slot.worktree, line, self._built[-1])
            except Failed as error:  # The fault may lie in a change that is ahead of ours.
                self._built = error
                return "failed"
            self._place.publish(output_path=str(self._check.output_path))
            self._ctx.report(f"Checking {self._check.commit[:12]}: {self._check.output_path}")
        if (result := self._check.result()) is None:
            return "checking"
        return "passed" if result.outcome == "passed" else "failed"

    def _conclude(self, base: str, line: str | None) -> Verdict:
        self._has_verdict = True
        if isinstance(self._built, SodaError):
            return Verdict(base, [], line, None, self._built)
        if self._check is None:
            return Verdict(base, self._built, line, None, None)
        return Verdict(base, self._built, line, self._check.result(), self._check.error())

    def _discard_check(self) -> None:
        if self._check:
            self._check.discard()
            self._check = None


def tip_of_target(repository: Checkout, target: str) -> str:
    if tip := repository.find_commit(HEADS + target):
        return tip
    raise Rejected(
        "not_found",
        f"The target, branch {target!r}, does not exist or has no commits. Create it with "
        "`soda-state git branch`. For new attempts, `soda-state run update` can name another.",
    )
