import errno
import os
import pty
import signal
import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest

from soda_state import Client
from soda_state.client import local, waiting
from soda_state.commands import (
    AppendMemory,
    ChangeSetting,
    ListOutputs,
    ReadMemory,
    RecordOutput,
    ShowStatus,
)
from soda_state.queue.notifier import Notifier
from soda_state.system.sockets import Sender
from tests.core.rigging import at, rigged
from tests.support import SODA, make_repo, wait_until


def test_each_command_logs_one_event_without_its_text(client, worker):
    client.call(RecordOutput("executor", "a private summary"), id="one")
    event = worker.wait_for("command.applied", id="one")
    assert (event["kind"], event["actor"]) == ("output.record", "agent")
    assert event["project"] == client.project_id
    assert event["wait_ms"] >= 0 and event["duration_ms"] > 0
    assert worker.stop() == 0
    assert len(worker.logged("command.applied")) == 1
    assert "private" not in str(worker.events)
    assert not worker.noise


def test_the_log_is_readable_on_a_terminal(client):
    screen, terminal = pty.openpty()
    with subprocess.Popen([*SODA, "worker"], stderr=terminal) as process:
        try:
            wait_until(lambda: client.call(ShowStatus()).worker)
            client.call(RecordOutput("a", "s"))
            shown = b""
            while b"duration_ms" not in shown:
                shown += os.read(screen, 4096)
        finally:
            process.kill()
    assert b"command.applied" in shown and b'"event"' not in shown


def test_a_worker_serves_what_was_queued_and_projects_that_are_new(client, start, tmp_path):
    client.submit(RecordOutput("a", "s"), id="old")
    worker = start("worker")
    worker.wait_for("command.applied", id="old")
    with Client.open(make_repo(tmp_path / "new")) as new:
        assert new.send(RecordOutput("a", "s"), id="new", wait=False).warnings == []
    worker.wait_for("command.applied", id="new", project=new.project_id)


def test_wake_ups_work_under_a_very_long_home(repo, start, tmp_path, monkeypatch):
    monkeypatch.setenv("SODA_HOME", str(tmp_path / ("long ü?#%" * 20)))
    for module in (local, waiting):
        monkeypatch.setattr(module, "POLL_SECONDS", 1000)
    with Client.open(repo, timeout=1000) as client:
        worker = start("worker")
        worker.wait_for("lane.started")
        assert client.call(ShowStatus()).worker.pid == worker.process.pid
        assert client.call(RecordOutput("a", "s")).id == 1


def test_a_lost_wake_up_costs_only_time(client, worker, monkeypatch):
    monkeypatch.setattr(Notifier, "wake_worker", lambda self: True)
    assert client.call(RecordOutput("a", "s")).id == 1


def test_sigterm_finishes_the_command_in_flight_and_exits_0(client, start):
    client.submit(AppendMemory("in flight"), id="first")
    client.submit(ChangeSetting("retention_days", 1), id="second")
    worker = start("worker", argv=rigged(at("rewrite.staged", "stop_and_wait()")))
    assert worker.join() == 0
    assert [event["id"] for event in worker.logged("command.applied")] == ["first"]
    assert client.call(ChangeSetting("retention_days", 1), id="second").value == 1


def test_a_second_worker_stands_by_and_takes_over(client, worker, start):
    standby = start("worker")
    standby.wait_for("lane.standing_by")
    for n in range(300):
        client.submit(RecordOutput("a", str(n)))
        if n == 150:
            assert not standby.logged("command.applied")
            worker.kill()
    standby.wait_for("command.applied", seq=300)
    assert [o.summary for o in client.call(ListOutputs()).outputs] == [str(n) for n in range(300)]


def test_of_racing_workers_only_one_writes(client, start):
    for n in range(300):
        client.submit(AppendMemory(str(n)))
    workers = [start("worker") for _ in range(3)]
    wait_until(lambda: sum(len(w.logged("lane.standing_by")) for w in workers) == 2)
    wait_until(lambda: sum(len(w.logged("command.applied")) for w in workers) == 300)
    assert sorted(len(w.logged("command.applied")) for w in workers) == [0, 0, 300]
    assert client.call(ReadMemory()).text.split() == [str(n) for n in range(300)]
    assert [w.stop() for w in workers] == [0, 0, 0]


def test_a_caller_finishes_the_job_when_the_worker_dies_on_it(client, start):
    worker = start("worker", argv=rigged(at("rewrite.renamed", "die()")))
    worker.wait_for("lane.started")
    client.call(AppendMemory("once"))
    assert worker.join() == -signal.SIGKILL
    assert client.call(ReadMemory()).text == "once\n"


@pytest.mark.parametrize("pipe", ["closed", "stalled"])
def test_a_closed_or_stalled_log_pipe_stops_nothing(client, pipe):
    with subprocess.Popen([*SODA, "worker"], stderr=subprocess.PIPE) as process:
        try:
            if pipe == "closed":
                process.stderr.close()
            wait_until(lambda: client.call(ShowStatus()).worker)
            for _ in range(300):  # Twice the log that a pipe holds.
                client.call(RecordOutput("a", "s"), actor="x" * 200)
            assert client.call(ShowStatus()).worker.pid == process.pid
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_a_worker_serves_more_projects_than_its_file_limit_would_allow(start, tmp_path):
    for n in range(12):
        (tmp_path / str(n)).mkdir()
        with Client.open(tmp_path / str(n)) as client:
            client.submit(RecordOutput("a", "s"))
    limited = "import resource as r; r.setrlimit(r.RLIMIT_NOFILE, (40, 4096))"
    worker = start("worker", argv=rigged(limited))
    wait_until(lambda: len(worker.logged("command.applied")) == 12)
    assert not worker.logged("lane.paused")


# Quick polls, and a mark in the log whenever a project's thread stops polling.
SOON_IDLE = """
from soda_state.worker import idle, main, project_thread
main.POLL_SECONDS = project_thread.POLL_SECONDS = 0.05
from soda_state.writer.retention import Retention
Retention.seconds_until_check = lambda self: 1000
def wait(self, writer, listener, is_idle, wait=project_thread.ProjectThread._wait):
    if is_idle:
        self._log.info("test.idle")
    return wait(self, writer, listener, is_idle)
project_thread.ProjectThread._wait = wait
"""


@pytest.mark.parametrize("deleted", [None, "run/lane", "run/writer", "queue.db*"])
def test_an_idle_project_notices_a_row_with_no_wake_up(client, repo, start, monkeypatch, deleted):
    state = Path(client.call(ShowStatus()).state_folder)
    client.close()
    worker = start("worker", argv=rigged(SOON_IDLE))
    worker.wait_for("test.idle")
    monkeypatch.setattr(Notifier, "wake_worker", lambda self: True)
    if deleted:
        assert [path.unlink() for path in list(state.glob(deleted))]
        wait_until(lambda: len(worker.logged("test.idle")) > 1)
    with Client.open(repo) as other:
        other.submit(RecordOutput("a", "s"), id="unannounced")
    worker.wait_for("command.applied", id="unannounced")
    assert worker.stop() == 0


@pytest.mark.parametrize(
    ("number", "listens"), [(errno.EAGAIN, True), (errno.ENOBUFS, True), (errno.ENOENT, False)]
)
def test_a_full_socket_has_a_listener(tmp_path, monkeypatch, number, listens):
    monkeypatch.setattr(Sender, "_send", Mock(side_effect=OSError(number, "")))
    assert Sender(tmp_path).send("name") is listens
