"""Running git and `trc`: in their own process group, with a time limit and no terminal."""

import math
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import IO, Any, NamedTuple

from soda_state.errors import Busy, Failed, ToolMissing
from soda_state.system import faults, files
from soda_state.system.excerpts import start_and_end
from soda_state.system.polling import poll

# What `git rev-parse --local-env-vars` lists. Inherited from a hook, these would point a child
# at another repository or index.
GIT_LOCAL_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_CONFIG_COUNT",
        "GIT_CONFIG_PARAMETERS",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_INTERNAL_SUPER_PREFIX",
        "GIT_NO_REPLACE_OBJECTS",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
# A soda-state that a hook runs must reach the local project.
_REMOTE_VARIABLES = {"SODA_BROKER_URL", "SODA_PROJECT"}
# Each of these could merge a pull request, so no agent, check or hook gets them.
FORGE_TOKENS = frozenset(
    {
        "FORGEJO_TOKEN",
        "GH_ENTERPRISE_TOKEN",
        "GH_TOKEN",
        "GITEA_SERVER_TOKEN",
        "GITEA_TOKEN",
        "GITHUB_ENTERPRISE_TOKEN",
        "GITHUB_TOKEN",
        "SODA_FORGE_TOKEN",
    }
)
OUR_SECRETS = FORGE_TOKENS | {"SODA_NOTIFY_URL", "SODA_WEB_INPUT_TOKEN", "SODA_WEB_TOKEN"}
# Git sets no GIT_CONFIG_COUNT for its hooks, so that one is always the user's own.
_WITHHELD = GIT_LOCAL_VARIABLES - {"GIT_CONFIG_COUNT"} | _REMOTE_VARIABLES | OUR_SECRETS
# Each signal, and how long the group then has to end. pre-commit restores the edits that it stashed
# only on SIGINT. After SIGKILL a process still finishes its system call, which may take a lock.
STOP_SIGNALS = ((signal.SIGINT, 5.0), (signal.SIGTERM, 2.0), (signal.SIGKILL, 30.0))

# The child notes its own id before it does anything, so that none can run unrecorded.
_RECORD_OWN_PID = ("/bin/sh", "-c", 'echo $$ >> "$0" && exec "$@"')

# A shell cannot restore a signal that was ignored when it started. GNU's `env` can, and Python
# stands in for it elsewhere. Python itself ignores the other two signals as it starts.
_RESTORE_SIGINT_WITH_ENV = ("/usr/bin/env", "--default-signal=INT")
_RESTORE_SIGINT_WITH_PYTHON = """
import os, signal, sys
for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])
"""


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def error_text(self) -> str:
        """What the program said, for an error message."""
        return start_and_end(BytesIO(self.stdout + self.stderr)).strip()


def inheritable(variables: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in _WITHHELD}


def forge_tokens() -> dict[str, str]:
    """For a git that uses the network, whose credential helper may read them, as `gh` does."""
    return {name: os.environ[name] for name in FORGE_TOKENS if name in os.environ}


def allow_many_files() -> None:
    """A project or a slot keeps over a dozen open, and the usual soft limit is 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def start(argv: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """A child that leads a process group of its own, for `stop_group`."""
    return subprocess.Popen(interruptible(argv), start_new_session=True, **options)


def interruptible(argv: Sequence[str]) -> Sequence[str]:
    """A command line that SIGINT stops, even if we ignore it, as a shell's background job does.

    A program restores the signal, because Python code between fork and exec can deadlock.
    """
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        return argv
    if _env_restores_signals():
        return [*_RESTORE_SIGINT_WITH_ENV, *argv]
    return [sys.executable, "-I", "-S", "-c", _RESTORE_SIGINT_WITH_PYTHON, *argv]


def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    timeout_seconds: float,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    record: Path | None = None,
    inherit: Mapping[str, str] = os.environ,
) -> Finished:
    """Run a program to its end, with `env` on top of what it may `inherit`.

    With `record`, `wait_for_orphan` can find it if we die first.
    """
    name = argv[0]
    environment = inheritable(inherit) | dict(env or {})
    if shutil.which(name, path=environment.get("PATH")) is None:
        raise ToolMissing("tool_missing", f"`{name}` is not on PATH. Install it and try again.")
    lock = _start_record(record, timeout_seconds) if record else None
    # Files rather than pipes: a hook's background job cannot hold us up, and a child that
    # outlives us is not killed halfway by a broken pipe.
    with (
        tempfile.TemporaryFile() as feed,
        tempfile.TemporaryFile() as out,
        _file_for_errors() as err,
    ):
        feed.write(stdin)
        feed.seek(0)
        try:
            child = start(
                [*_RECORD_OWN_PID, str(record), *argv] if record else argv,
                cwd=cwd,
                env=environment,
                stdin=feed,
                stdout=out,
                stderr=err,
                pass_fds=[lock.fd] if lock else [],
            )
        finally:
            if lock:
                lock.close()
        if record:
            faults.point("child.started")
        in_time = _wait(child, timeout_seconds)
        if record:
            record.unlink(missing_ok=True)
            faults.point("child.ended")
        if not in_time:
            raise Failed(
                "time_limit",
                f"`{name}` was stopped after {timeout_seconds:g} s. Look for a hook that hangs, "
                "or raise the setting child_timeout_seconds.",
            )
        if child.returncode < 0:
            raise Busy("child_killed", f"`{name}` was killed by signal {-child.returncode}.")
        out.seek(0)
        err.seek(0)
        return Finished(child.returncode, out.read(), err.read())


def wait_for_orphan(record: Path, seconds: float = math.inf) -> bool:
    """Wait for a dead process's child, and stop it if it exceeds its time limit.

    False means that it is still running, within its limit, after `seconds`.
    """
    if not record.exists():
        return True
    lock = files.FileLock(record)

    def group() -> int | None:
        noted = record.read_text().split()[2:]
        return int(noted[0]) if noted else None

    def is_over() -> bool:
        # The lock rules out a reused pid; the pid rules out a daemon that inherited the lock.
        return lock.acquire(wait=False) or ((pid := group()) is not None and not is_running(pid))

    try:
        if not is_over():
            deadline, limit_seconds = map(float, record.read_text().split()[:2])
            allowed = min(deadline - time.time(), limit_seconds)
            if not poll(is_over, min(allowed, seconds)) and seconds < allowed:
                return False
        # What is left is the child itself, past its limit, or the hooks of one that was killed.
        if not lock.acquire(wait=False) and (pid := group()):
            stop_group(pid)
        record.unlink()
    finally:
        lock.close()
    return True


@cache
def _env_restores_signals() -> bool:
    return subprocess.run([*_RESTORE_SIGINT_WITH_ENV, "true"], capture_output=True).returncode == 0


def _file_for_errors() -> IO[bytes]:
    """It is in memory where that is possible, so that a program can say that the disk is full."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("stderr"), "r+b")
    return tempfile.TemporaryFile()


def _start_record(record: Path, timeout_seconds: float) -> files.FileLock:
    record.unlink(missing_ok=True)
    lock = files.FileLock(record)
    lock.acquire()
    os.write(lock.fd, f"{time.time() + timeout_seconds} {timeout_seconds}\n".encode())
    return lock


def _wait(child: "subprocess.Popen[bytes]", timeout_seconds: float) -> bool:
    """Whether the child ended in time. Popen's own timeout polls, which costs up to 50 ms."""
    expired = threading.Event()

    def end() -> None:
        expired.set()
        stop_group(child.pid)

    timer = threading.Timer(timeout_seconds, end)
    timer.daemon = True
    timer.start()
    try:
        child.wait()
    except BaseException:
        # Ctrl-C reaches only us. The child must be dead before the caller cleans up.
        stop_group(child.pid, reap=child.poll)
        child.poll()
        raise
    finally:
        timer.cancel()
    if expired.is_set():
        timer.join()
    elif child.returncode < 0:
        stop_group(child.pid)  # Its hooks must not run on beside the next attempt.
    return not expired.is_set()


def stop_group(group: int, reap: Callable[[], object] = lambda: None) -> None:
    """Wait for every member: git ends at once on SIGINT, while its hook is still cleaning up."""

    def is_empty() -> bool:
        reap()
        return not _has_members(group)

    for number, grace_seconds in STOP_SIGNALS:
        _signal(-group, number)
        if poll(is_empty, grace_seconds):
            return


def is_running(pid: int) -> bool:
    """In a container whose first process reaps nobody, an orphan that has ended stays listed."""
    import psutil

    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return _signal(pid, 0)


def _has_members(group: int) -> bool:
    import psutil

    def is_member(pid: int) -> bool:
        with suppress(OSError):
            return os.getpgid(pid) == group and is_running(pid)
        return False

    return _signal(-group, 0) and any(map(is_member, psutil.pids()))


def _signal(target: int, number: int) -> bool:
    """Whether the target exists."""
    try:
        os.kill(target, number)
    except ProcessLookupError:
        return False
    except PermissionError:  # It is another user's, or outside our sandbox.
        pass
    return True
