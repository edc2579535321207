"""Real parts for tests: git repositories, the command line and worker processes."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from soda_state.errors import SodaError
from soda_state.project.folder import default_home
from soda_state.project.identity import open_project
from tests import templates
from tests.fork_server import ForkServer

ROOT = Path(__file__).parent.parent
SODA = [sys.executable, "-m", "soda_state"]
TIMEOUT_SECONDS = 60
_FORKS = ForkServer({k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"})


def shared_data(name):
    """A file or folder of the test data, which is kept outside the repository."""
    path = Path(os.environ.get("SODA_TEST_DATA") or ROOT.parent / "shared" / "data") / name
    if not path.exists():
        pytest.skip(f"{path} is absent; set SODA_TEST_DATA")
    return path


def git(folder, *args, check=True):
    done = subprocess.run(["git", *args], cwd=folder, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stderr
    return done.stdout.strip()


def make_repo(folder, commit=True):
    shutil.copytree(templates.repository(commit), folder, dirs_exist_ok=True)
    return folder


def project_of(folder):
    return open_project(folder, default_home()).project


def cli(folder, *args, stdin="", env=None, status=0, fresh=False):
    """Run `soda-state` as a process. `status` is the exit status to insist on, or None for any.

    Outside CI it is forked with its imports done. Ask for a `fresh` interpreter to test start-up,
    imports, pipes, or what a process inherits besides its environment, such as limits or a umask.
    """
    args, env = list(map(str, args)), {**os.environ, **(env or {})}
    stdin = stdin if isinstance(stdin, bytes) else stdin.encode()
    done = None if fresh or env.get("CI") else _FORKS.run(args, folder, stdin, env)
    if done is None:
        done = subprocess.run([*SODA, *args], cwd=folder, input=stdin, capture_output=True, env=env)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def wait_until(condition, what="the condition"):
    """The condition's first true value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


@contextmanager
def refused(code, match=None, kind=SodaError):
    with pytest.raises(kind, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value


class Server:
    """A long-running `soda-state` process, with its log read as data."""

    def __init__(self, *args, argv=SODA, env=None, cwd=None):
        self.events, self.noise = [], []
        self.process = subprocess.Popen(
            [*argv, *map(str, args)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stderr as lines:
            for line in lines:
                try:
                    self.events.append(json.loads(line))
                except ValueError:
                    self.noise.append(line.decode(errors="replace"))

    def logged(self, event, **fields):
        wanted = {"event": event, **fields}.items()
        return [e for e in list(self.events) if all(e.get(k) == v for k, v in wanted)]

    def wait_for(self, event, **fields):
        def found():
            is_over = not self._reader.is_alive()
            events = self.logged(event, **fields)
            assert events or not is_over, f"it ended before {event}: {''.join(self.noise)}"
            return events

        return wait_until(found, f"{event} {fields}")[0]

    def stop(self):
        self.process.terminate()
        return self.join()

    def kill(self):
        self.process.kill()
        return self.join()

    def join(self):
        status = self.process.wait(TIMEOUT_SECONDS)
        self._reader.join(TIMEOUT_SECONDS)
        return status
