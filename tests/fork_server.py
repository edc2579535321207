"""Runs `soda-state` in forks of a process that has done the imports, one at a time.

The server is this file run as a script. A fork takes the caller's folder, environment and
arguments, has files for its standard streams, and exits as any interpreter does.
"""

import atexit
import fnmatch
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from importlib import import_module
from pathlib import Path

_PRELOADED = (
    "soda_state.cli",
    "soda_state.cli.render",
    "soda_state.client.local",
    "soda_state.writer.inline",
    "soda_state.writer.writer",
    "sqlite_utils",
)
_STREAMS = ("stdin", "stdout", "stderr")
_READ_AT_START_UP = ("PYTHON*", "LC_*", "LANG", "TZ", "LD_*")


def _start_up_variables(env):
    return {
        name: env[name] for pattern in _READ_AT_START_UP for name in fnmatch.filter(env, pattern)
    }


class ForkServer:
    """Starts on first use. It serves environments that start an interpreter as `env` does."""

    def __init__(self, env):
        self._variables = _start_up_variables(env)
        self._owner, self._lock = os.getpid(), threading.Lock()
        self._process = self._channel = None
        atexit.register(self.close)

    def run(self, args, folder, stdin, env):
        """A `CompletedProcess` for these arguments, or None if they need a new interpreter."""
        if os.getpid() != self._owner or _start_up_variables(env) != self._variables:
            return None
        if not self._lock.acquire(blocking=False):
            return None
        try:
            with tempfile.TemporaryDirectory(prefix="soda-streams-") as streams:
                Path(streams, "stdin").write_bytes(stdin)
                status = self._ask([args, os.path.abspath(folder), env, streams])
                stdout, stderr = (Path(streams, name).read_bytes() for name in _STREAMS[1:])
            return subprocess.CompletedProcess(args, status, stdout, stderr)
        finally:
            self._lock.release()

    def close(self):
        if self._process and os.getpid() == self._owner:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._channel.close()
            self._process = None

    def _ask(self, request):
        try:
            if self._process is None:
                self._start()
            self._channel.write(json.dumps(request, default=os.fspath).encode() + b"\n")
            self._channel.flush()
            answer = self._channel.readline()
            assert answer, "the fork server died; see its standard error"
            return int(answer)
        except BaseException:  # Such as a test's timeout. The fork must not outlive the test.
            self.close()
            raise

    def _start(self):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._channel = ours.makefile("rwb")
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                cwd="/",
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )


def _fork_for_each_request(fd):
    """Returns only in a fork, with its request."""
    with socket.socket(fileno=fd) as connection, connection.makefile("rb") as requests:
        for line in requests:
            if (pid := os.fork()) == 0:
                return json.loads(line)
            connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    sys.exit()


def _serve():
    for name in _PRELOADED:
        import_module(name)
    gc.freeze()  # Or a fork's first collection copies every page.
    args, folder, env, streams = _fork_for_each_request(int(sys.argv[1]))
    for fd, name in enumerate(_STREAMS):
        with open(Path(streams, name), "wb" if fd else "rb") as file:
            os.dup2(file.fileno(), fd)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["soda-state", *args]
    import_module("soda_state.__main__")


if __name__ == "__main__":
    _serve()
