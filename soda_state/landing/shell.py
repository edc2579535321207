"""Running a setting's shell line in a worktree, in the background and with its output kept."""

import os
import time
from contextlib import ExitStack
from pathlib import Path
from subprocess import DEVNULL, PIPE

from soda_state.git.resolve_paths import list_worktrees
from soda_state.landing.worktree import LastingWorktree
from soda_state.system import processes
from soda_state.system.excerpts import start_and_end
from soda_state.system.output_log import OutputLog
from soda_state.system.redaction import Redactor

_TAIL_BYTES = 4000

# The watchdog reads a pipe from the caller, which closes however the caller ends. It then kills the
# line's process group, so that nothing runs on in a worktree that the next caller resets. It is
# outside that group, so it outlives the signals that ask the group to stop.
_WATCHDOG = 'read -r group && { read -r _; kill -s KILL -- "-$group"; }'
_TELL_WATCHDOG_AND_RUN = 'echo $$ >&0 && exec </dev/null && exec /bin/sh -c "$0"'


class Shell:
    def __init__(self, worktree: LastingWorktree, line: str, timeout_seconds: float) -> None:
        self.output_path = worktree.ctx.project.new_log_path()
        self.timeout_seconds = timeout_seconds
        redactor = Redactor.for_programs_in(worktree.path, worktree.ctx.root)
        environment = _environment(worktree)
        with ExitStack() as undo:
            self._log = OutputLog(self.output_path, redactor)
            undo.callback(self._log.close)
            self._watchdog = processes.start(
                ["/bin/sh", "-c", _WATCHDOG],
                env={},  # With TMOUT set, bash would give up reading.
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
            )
            undo.callback(self._watchdog.communicate)
            self._child = processes.start(
                ["/bin/sh", "-c", _TELL_WATCHDOG_AND_RUN, line],
                cwd=worktree.path,
                env=environment,
                stdin=self._watchdog.stdin,
                stdout=self._log.fd,
                stderr=self._log.fd,
            )
            undo.pop_all()
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def status(self) -> int | None:
        return self._child.poll()

    def is_over(self) -> bool:
        return self.status is not None or self.seconds >= self.timeout_seconds

    def close(self) -> None:
        """Stop it, and whatever it left running."""
        if self._watchdog.returncode is None:
            if self.status is None:
                processes.stop_group(self._child.pid, self._child.poll)
            self._watchdog.communicate(b"\n")
            self._log.close()


def excerpt(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return start_and_end(file).rstrip()
    except FileNotFoundError:
        return ""


def code_block(path: Path) -> str:
    """The excerpt as Markdown, for a task's description."""
    return "".join(f"\n    {line}" for line in excerpt(path).replace("\0", "").split("\n"))


def tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            return file.read(_TAIL_BYTES).decode(errors="replace").rstrip()
    except FileNotFoundError:
        return ""


def _environment(worktree: LastingWorktree) -> dict[str, str]:
    ctx = worktree.ctx
    environment = processes.inheritable() | {
        "PWD": str(worktree.path),
        "SODA_HOME": str(ctx.project.home),
        "SODA_MAIN_CHECKOUT": str(ctx.root),
        "SODA_WORKTREE": str(worktree.path),
        # Python takes two versions of a file for one if they share a size and a second.
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    if paths := _python_path(worktree, environment.get("PYTHONPATH", "")):
        environment["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    return environment


def _python_path(worktree: LastingWorktree, inherited: str) -> list[Path]:
    """This tree's code comes before an editable install, or a path, that leads to another."""
    top = worktree.path
    is_package = any((top / name).exists() for name in ("pyproject.toml", "setup.py", "setup.cfg"))
    own = [top / "src"] if (top / "src").is_dir() else [top] if is_package else []
    paths = [Path(entry) for entry in inherited.split(os.pathsep) if entry]
    checkouts = [other.path for other in list_worktrees(worktree)] if paths else []
    for path in paths:
        if holders := [checkout for checkout in checkouts if path.is_relative_to(checkout)]:
            own.append(top / path.relative_to(max(holders)))
    return [*own, *paths]
