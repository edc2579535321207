"""The checks that the first caller in the queue runs, and what is remembered of their results."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from soda_state.commands.attempt_results import Check
from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed, StoreError
from soda_state.git.runner import CallerRunner
from soda_state.landing.candidate import has_same_code
from soda_state.landing.checks import CheckRun
from soda_state.landing.landing_queue import Place
from soda_state.landing.slots import Slot
from soda_state.project.folder import Project
from soda_state.settings import Settings
from soda_state.system import files

_POLL_SECONDS = 0.01
_WATCH_SECONDS = 0.5  # How often to ask whether a running check is still of use.
_MAX_REMEMBERED = 200


class Trial(NamedTuple):
    """What came of checking a commit. It has no `check` if that never began, or was cut short."""

    commit: str
    check: Check | None
    error: Failed | None

    @property
    def was_cut_short(self) -> bool:
        return self.error is not None and self.error.code == "time_limit"

    @property
    def has_timed_out(self) -> bool:
        return self.check is not None and self.check.outcome == "timed_out"


class Result(msgspec.Struct):
    """A recent result, by any caller."""

    number: int
    tree: str
    lines: tuple[str | None, str | None]  # The check and the setup.
    has_passed: bool
    seconds: float
    output_path: str | None


class Trials:
    def __init__(self, ctx: PreparationContext, place: Place) -> None:
        self.flaky: dict[str, str] = {}  # Each tree that failed and then passed, with its commit.
        self._ctx, self._place = ctx, place
        self._repository = CallerRunner(ctx, ctx.root)
        self._last_before_us = max((one.number for one in _recent(ctx.project)), default=0)
        self._passed: tuple[str | None, Trial] | None = None

    def run(
        self,
        settings: Settings,
        commits: Sequence[str],
        slots: Sequence[Slot],
        watch: Callable[[], object],
        *,
        limit_seconds: float | None = None,
        retries: int = 0,
    ) -> list[Trial]:
        """Check the commits side by side. `watch` raises once their results no longer matter."""
        if passed := self._earlier_pass(settings, commits[-1]):
            self._remember(settings, passed)
            return [passed]
        trials = self._run_once(settings, commits, slots, watch, limit_seconds)
        for trial in trials:
            self._remember(settings, trial)
        last = trials[-1]
        if last.error is None:
            self._passed = settings.check_command, last
        elif retries and not (last.has_timed_out or last.was_cut_short):
            self._ctx.report("The check failed, and is run again", is_delay=True)
            return self.run(
                settings, commits, slots, watch, limit_seconds=limit_seconds, retries=retries - 1
            )
        return trials

    def fresh_result(self, settings: Settings, commit: str) -> Result | None:
        """One from before this caller came does not count, as a tree can start to fail unaided."""
        results = self._results_of(settings, self._tree(commit))
        return results[-1] if results and results[-1].number > self._last_before_us else None

    def _earlier_pass(self, settings: Settings, commit: str) -> Trial | None:
        """A candidate that is built again, and differs only in its tasks, needs no new check."""
        if self._passed and self._passed[0] == settings.check_command:
            trial = self._passed[1]
            if has_same_code(self._repository, trial.commit, commit):
                return trial._replace(commit=commit)
        return None

    def _run_once(
        self,
        settings: Settings,
        commits: Sequence[str],
        slots: Sequence[Slot],
        watch: Callable[[], object],
        limit_seconds: float | None,
    ) -> list[Trial]:
        assert settings.check_command
        done: dict[str, Trial] = {}
        running: dict[str, CheckRun] = {}
        try:
            self._place.publish(state="checking", output_path=None)
            for commit, slot in zip(commits, slots, strict=False):
                try:
                    run = CheckRun(slot.worktree, settings.check_command, commit, settings)
                except StoreError:
                    raise
                except Failed as error:
                    done[commit] = Trial(commit, None, error)
                    continue
                running[commit] = run
                self._place.publish(output_path=str(run.output_path))
                self._ctx.report(f"Checking {commit[:12]}: {run.output_path}")
            started = watched = time.monotonic()
            while running:
                is_late = limit_seconds is not None and time.monotonic() > started + limit_seconds
                for commit, run in [*running.items()]:
                    if check := run.result():
                        done[commit] = Trial(commit, check, running.pop(commit).error())
                    elif is_late:
                        running.pop(commit).discard()
                        done[commit] = Trial(commit, None, Failed("time_limit", "It was slow."))
                if running and time.monotonic() > watched + _WATCH_SECONDS:
                    watch()
                    watched = time.monotonic()
                time.sleep(_POLL_SECONDS if running else 0)
        finally:
            for run in running.values():
                run.discard()
        return [done[commit] for commit in commits]

    def _remember(self, settings: Settings, trial: Trial) -> None:
        if trial.check is None and not (trial.error and trial.error.code == "setup_failed"):
            return
        tree, recent = self._tree(trial.commit), _recent(self._ctx.project)
        earlier = self._results_of(settings, tree)
        if trial.error is None and earlier and not earlier[-1].has_passed:
            self.flaky[tree] = trial.commit
        result = Result(
            number=max([self._last_before_us, *(one.number for one in recent)]) + 1,
            tree=tree,
            lines=_lines(settings),
            has_passed=trial.error is None,
            seconds=trial.check.seconds if trial.check else 0,
            output_path=trial.error.details.get("output_path") if trial.error else None,
        )
        content = msgspec.json.encode([*recent[-_MAX_REMEMBERED:], result])
        files.replace(_file(self._ctx.project), content)

    def _results_of(self, settings: Settings, tree: str) -> list[Result]:
        recent = _recent(self._ctx.project)
        return [one for one in recent if (one.tree, one.lines) == (tree, _lines(settings))]

    def _tree(self, commit: str) -> str:
        return self._repository.line("rev-parse", f"{commit}^{{tree}}")


def _lines(settings: Settings) -> tuple[str | None, str | None]:
    return settings.check_command, settings.worktree_setup_command


def _file(project: Project) -> Path:
    return project.runtime / "recent-checks.json"


def _recent(project: Project) -> list[Result]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(files.read(_file(project)) or b"[]", type=list[Result])
    return []
