"""A test run takes no tracker from the machine, and leaves no process on it."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT, wait_until
from tests.tasks.fixtures import install_trace_double

# The survivors hold the pipe open. One has left the session and the environment; one is a fork.
INTERRUPTED = """
import os, subprocess, time

def test_that_hangs():
    ready = os.environ["READY"]
    pipe = os.open(ready + ".pipe", os.O_WRONLY)
    subprocess.Popen(["/bin/sleep", "600"], env={}, start_new_session=True, stdout=pipe)
    if os.fork():
        open(ready, "w").close()
    time.sleep(600)
"""
WITH_TRC = """
import shutil, subprocess
from soda_state.commands import ShowTracker

def test_the_tracker(soda):
    assert (soda.call(ShowTracker()).name, shutil.which("trc")) == ("sudocode", None)
    assert subprocess.check_output(["neighbour", "a b"]) == b"a b\\n"
"""


def start_pytest(tmp_path, source, **env):
    """A run of one test, with this suite's fixtures and hooks."""
    (tmp_path / "test_it.py").write_text(source)
    argv = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--basetemp", "temporary"]
    return subprocess.Popen(argv, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(ROOT), **env})


def has_no_writer(pipe):
    return pipe.read() == b""  # While one is left, it gives None.


@pytest.mark.skipif(sys.platform != "linux", reason="the reaper needs Linux")
def test_a_run_that_is_killed_leaves_no_process(tmp_path):
    ready = tmp_path / "ready"
    os.mkfifo(f"{ready}.pipe")
    with open(os.open(f"{ready}.pipe", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe:
        run = start_pytest(tmp_path, INTERRUPTED, READY=str(ready))
        wait_until(ready.exists, "the test to start")
        assert not has_no_writer(pipe)
        run.kill()
        run.wait()
        wait_until(lambda: has_no_writer(pipe), "the test's processes to end")


def test_a_trc_on_the_machine_is_hidden_and_its_neighbours_are_not(tmp_path):
    folder = install_trace_double(tmp_path / "bin")
    (folder / "neighbour").write_text('#!/bin/sh\necho "$1"\n')
    (folder / "neighbour").chmod(0o755)
    path = f"{folder}{os.pathsep}{os.environ['PATH']}"
    assert start_pytest(tmp_path, WITH_TRC, PATH=path).wait() == 0
