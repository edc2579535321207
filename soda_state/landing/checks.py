"""Running `check_command` on exactly one commit's tree, in the worktree of a check slot."""

import time

from soda_state.commands.attempt_results import Check
from soda_state.errors import Failed
from soda_state.git.checkout import refusal_over
from soda_state.git.status import read_status
from soda_state.landing import shell
from soda_state.landing.worktree import IS_WHOLE, LastingWorktree
from soda_state.system import clock, faults

_NOT_FOUND = 127  # The shell exits with this status when it does not find a program.


class CheckRun:
    """One check. Its caller holds the slot (`slots.py`) that the worktree belongs to."""

    def __init__(self, worktree: LastingWorktree, line: str, commit: str) -> None:
        ctx = worktree.ctx
        self.line, self.commit, self._worktree = line, commit, worktree
        self._result: Check | None = None
        self._problem, self._changed = "", set[str]()
        _reset(self._worktree, commit)
        shell.set_up(self._worktree)
        self._shell = shell.Shell(self._worktree, line, ctx.settings().check_timeout_seconds)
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
        output = shell.tail(self.output_path)
        details = {"output": output, "output_path": str(self.output_path), "commit": self.commit}
        ending = f" All of its output is in {self.output_path}, and ends:\n{output}"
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
                "worktree, so reach an ignored folder such as .venv through $SODA_MAIN_CHECKOUT."
            )
        elif status != 0:
            self._problem = f"failed with exit status {status}."
        elif changed := self._changed_files():
            check.outcome, self._changed = "changed_files", changed
            self._problem = (
                f"changed tracked files: {refusal_over(changed)[0]}. Make those changes in your "
                "worktree, or have check_command only report them."
            )
        else:
            check.outcome = "passed"
        return check

    def _changed_files(self) -> set[str]:
        status = read_status(
            self._worktree, "--untracked-files=no", "--ignore-submodules=untracked"
        )
        return {*status.staged, *status.unstaged, *(["HEAD"] if status.head != self.commit else [])}


def _reset(worktree: LastingWorktree, commit: str) -> None:
    """Ignored files stay, so that builds and installs last."""
    if worktree.exists():
        worktree.wait_for_git()
        worktree.run("checkout", "--quiet", "--force", "--detach", commit, "--")
        worktree.run("clean", "--quiet", "--force", "--force", "-d")
    else:
        worktree.create(commit)
    # A new worktree inherits the main checkout's patterns, but a check needs the whole tree.
    if not worktree.marker(IS_WHOLE):
        if worktree.find("config", "--type=bool", "core.sparseCheckout") == "true":
            worktree.run("sparse-checkout", "disable")
        worktree.set_marker(IS_WHOLE, "yes")
    worktree.update_submodules()
