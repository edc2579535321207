"""Ends every process that a test run has started, however the run itself ends.

The run marks itself with a random value in a resource limit that Linux no longer enforces. All its
descendants inherit that. A variable would not do: some get a new environment, and Redis and nginx
overwrite theirs. This file, run as a script, waits for the run to end and kills what has the mark.
"""

import os
import resource
import secrets
import select
import signal
import sys
from contextlib import suppress
from pathlib import Path

_RLIMIT_LOCKS = 10


def start():
    """Does nothing outside Linux. The reaper has its own session, so that Ctrl-C spares it."""
    if not hasattr(os, "pidfd_open"):
        return
    mark, run = 2**62 + secrets.randbits(62), os.pidfd_open(os.getpid())
    streams = [
        (os.POSIX_SPAWN_DUP2, run, 0),
        *((os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)),
    ]
    argv = [sys.executable, "-I", "-S", __file__, str(mark)]
    os.posix_spawn(sys.executable, argv, os.environ, file_actions=streams, setsid=True)
    os.close(run)
    resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.getrlimit(_RLIMIT_LOCKS)[1]))


def _marked(mark):
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if mark in Path("/proc", pid, "limits").read_text().split():
                yield int(pid)


def _reap(mark):
    """A process may fork while it is being found, so this looks again until it finds no new one."""
    select.select([sys.stdin], [], [])  # A pidfd becomes readable when its process ends.
    killed = set()
    while found := set(_marked(mark)) - killed:
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        killed |= found


if __name__ == "__main__":
    _reap(sys.argv[1])
