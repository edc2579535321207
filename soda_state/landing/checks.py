"""Running `check_command` on exactly one commit's tree, in the worktree of a check slot."""

import time

from soda_state.commands.attempt_results import Check
from soda_state.errors import Failed
from soda_state.git.checkout import refusal_over
from soda_state.landing import check_tree, shell
from soda_state.landing.worktree import LastingWorktree
from soda_state.settings import Settings
from soda_state.system import clock, faults

_NOT_FOUND = 127  # The shell exits with this status when it does not find a program.


class CheckRun:
    """One check. Its caller holds the slot (`slots.py`) that the worktree belongs to."""

    def __init__(
        self, worktree: LastingWorktree, line: str, commit: str, settings: Settings
    ) -> None:
        self.line, self.commit, self._worktree = line, commit, worktree
        self._result: Check | None = None
        self._problem, self._changed = "", set[str]()
        check_tree.prepare(worktree, commit, settings)
        self._shell = shell.Shell(worktree, line, settings.check_timeout_seconds)
        self.output_path = self._shell.output_path
        faults.point("check.started")

    def result(self) -> Check | None:
        """The result, or None while the check runs."""
        if self._result is None and self._shell.is_over():
            self._result = self._finish()
            faults.point("check.finished")
        return self._result

    def error(self) -> Failed | None:
        """Why a check that has a result did not pass."""
        assert self._result is not None
        if self._result.outcome == "passed":
            return None
        output = shell.excerpt(self.output_path)
        details = {"output": output, "output_path": str(self.output_path), "commit": self.commit}
        ending = f" All of its output is in {self.output_path}:\n{output}"
        message = f"The check {self._problem} Nothing was landed.{ending if output else ''}"
        return Failed("check_failed", message, details | refusal_over(self._changed)[1])

    def discard(self) -> None:
        """Stop a check whose result no longer matters."""
        self._shell.close()
        self.output_path.unlink(missing_ok=True)

    def _finish(self) -> Check:
        status, seconds = self._shell.status, round(self._shell.seconds, 3)
        self._shell.close()
        check = Check(
            self.commit, "failed", seconds, clock.timestamp(time.time()), str(self.output_path)
        )
        if status is None:
            check.outcome = "timed_out"
            self._problem = (
                f"was stopped after {self._shell.timeout_seconds:g} s. If it needs longer, raise "
                "the setting check_timeout_seconds."
            )
        elif status == _NOT_FOUND:
            self._problem = (
                "did not find a program. Install it, or correct check_command. It runs in a "
                "worktree without your ignored folders, such as .venv: have worktree_setup_command "
                "make them, or reach yours through $SODA_MAIN_CHECKOUT."
            )
        elif status != 0:
            self._problem = f"failed with exit status {status}."
        elif changed := check_tree.changed_files(self._worktree, self.commit):
            check.outcome, self._changed = "changed_files", changed
            self._problem = (
                f"changed tracked files: {refusal_over(changed)[0]}. Make those changes in your "
                "worktree, or have check_command only report them."
            )
        else:
            check.outcome = "passed"
        return check
