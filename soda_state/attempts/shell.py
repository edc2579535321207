"""Running a setting's shell line in a worktree, in the background and with its output kept."""

import os
import subprocess
import time
from pathlib import Path

from soda_state.attempts.worktree import Worktree
from soda_state.errors import Failed
from soda_state.git.resolve_paths import list_worktrees
from soda_state.project.folder import Project
from soda_state.system import processes

_TAIL_BYTES = 4000

# Standard input is a pipe from the caller, which closes however the caller ends. The whole process
# group is then killed, so that nothing runs on in a worktree that the next caller resets.
_UNTIL_CALLER_ENDS = """
exec 3<&0 </dev/null
(read -r _ <&3; kill -KILL 0) &
exec /bin/sh -c "$0" 3<&-
"""


class Shell:
    def __init__(self, worktree: Worktree, line: str, timeout_seconds: float) -> None:
        folder = output_folder(worktree.ctx.project)
        folder.mkdir(mode=0o700, exist_ok=True)
        self.output_path = folder / f"{os.urandom(6).hex()}.log"
        self.timeout_seconds = timeout_seconds
        with self.output_path.open("wb") as output:
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", _UNTIL_CALLER_ENDS, line],
                cwd=worktree.path,
                env=_environment(worktree),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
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
        assert self._child.stdin is not None
        if not self._child.stdin.closed:
            if self.status is None:
                processes.stop_group(self._child.pid, self._child.poll)
            self._child.stdin.close()


def set_up(worktree: Worktree) -> None:
    """Run `worktree_setup_command`, unless that very line has succeeded in this worktree."""
    ctx = worktree.ctx
    settings = ctx.project.settings()
    line = settings.worktree_setup_command
    if not line or worktree.marker("setup") == line:
        return
    ctx.report(f"Setting up {worktree.path}")
    shell = Shell(worktree, line, min(settings.check_timeout_seconds, ctx.seconds_left))
    try:
        processes.poll(shell.is_over, shell.timeout_seconds)
        status = shell.status
    finally:
        shell.close()
    if status != 0:
        how = f"ran for over {shell.timeout_seconds:g} s" if status is None else "failed"
        raise Failed(
            "setup_failed",
            f"worktree_setup_command {how} in {worktree.path}. All of its output is in "
            f"{shell.output_path}, and ends:\n{tail(shell.output_path)}",
            {"output_path": str(shell.output_path)},
        )
    shell.output_path.unlink()
    worktree.set_marker("setup", line)


def output_folder(project: Project) -> Path:
    return project.folder / "checks"


def tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            return file.read(_TAIL_BYTES).decode(errors="replace").rstrip()
    except FileNotFoundError:
        return ""


def _environment(worktree: Worktree) -> dict[str, str]:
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


def _python_path(worktree: Worktree, inherited: str) -> list[Path]:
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
