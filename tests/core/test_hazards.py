"""Failures from outside: each is named, loses nothing that could be kept, and passes."""

import os
import pickle
import resource
import shutil
import signal
import subprocess
from contextlib import closing, suppress

import pytest

from soda_state import Client, Failed
from soda_state import commands as c
from soda_state.core import registry
from soda_state.errors import Busy, ToolMissing
from soda_state.queue import message
from soda_state.queue.storage import QueueFile
from soda_state.system.files import FileLock
from soda_state.writer import retry
from soda_state.writer.poison import MAX_CRASHES
from tests.core.rigging import replace_handler, rigged
from tests.support import cli, make_repo, project_of, refused, wait_until
from tests.tasks.fixtures import use_trace_double

OUTPUT = c.RecordOutput("executor", "one")


def summaries(client):
    return [output.summary for output in client.call(c.ListOutputs()).outputs]


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    """A real file system of 8 MB, as the home."""
    disk = tmp_path / "disk"
    disk.mkdir()
    mounting = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]
    if subprocess.run(mounting, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root on Linux")
    monkeypatch.setenv("SODA_HOME", str(disk))
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_pauses_the_project_and_fails_nothing(small_disk, repo, client, worker):
    client.call(OUTPUT)
    with (
        closing(FileLock(project_of(repo).runtime / "queue")) as lock,
        lock,
    ):  # So that it is not stopped holding it.
        worker.process.send_signal(signal.SIGSTOP)
        os.waitpid(worker.process.pid, os.WUNTRACED)
    backlog = [c.AppendMemory("m" * 20_000), c.RecordOutput("a", "two", content="x" * 500_000)]
    tickets = [client.submit(command) for command in backlog]
    with suppress(OSError), open(small_disk / "filler", "wb", buffering=0) as filler:
        while filler.write(b"x" * 4096):
            pass
    worker.process.send_signal(signal.SIGCONT)
    assert str(small_disk) in worker.wait_for("lane.paused")["reason"]
    with refused("store_unavailable", "queue.db", kind=Failed):
        client.submit(c.RecordOutput("a", "refused", content="x" * 2_000_000))
    with refused("still_queued", "paused"):
        tickets[0].result(timeout=0.1)
    (small_disk / "filler").unlink()
    assert [ticket.receipt().status for ticket in tickets] == ["applied", "applied"]
    worker.wait_for("lane.resumed")
    assert summaries(client) == ["one", "two"]
    assert client.call(c.ReadMemory()).size_bytes == 20_001


def test_a_read_only_disk_is_named_and_recovered_from(small_disk, repo, start):
    cli(repo, "output", "record", "a", "queued", "--no-wait", "--id=queued")
    project_of(repo).memory.write_text("kept\n")
    cli(repo, "status")
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert "Read-only" in cli(repo, "memory", "append", "refused", status=1).stderr
    assert cli(repo, "memory", "read").stdout == "kept\n"
    worker = start("worker")
    assert "Read-only" in worker.wait_for("lane.paused")["reason"]
    subprocess.run(["mount", "-o", "remount,rw", small_disk], check=True)
    worker.wait_for("command.applied", id="queued")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_database_that_cannot_grow_pauses_the_project(client, repo, worker):
    client.call(OUTPUT)
    unlimited = resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (10_000, unlimited[1]))
    ticket = client.submit(c.RecordOutput("a", "two"))
    worker.wait_for("lane.paused")
    with Client.open(repo) as observer:
        assert "cannot be used" in wait_until(lambda: observer.call(c.ShowStatus()).worker.paused)
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, unlimited)
    assert ticket.result().id == 2


def test_unreadable_and_unknown_messages_get_receipts_and_block_nothing(client, repo, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    def altered(**changes):
        sealed = message.seal(OUTPUT)
        for name, value in changes.items():
            setattr(sealed, name, value)
        return message.pack(sealed)

    messages = {
        b"\xc1 junk": "unknown_kind",
        "text, not bytes": "unknown_kind",
        b"\x91" * 100_000: "unknown_kind",
        pickle.dumps(Trap()): "unknown_kind",
        altered(accepted_at=float("nan")): "unknown_kind",
        altered(kind="from.the_future"): "unknown_kind",
        altered(kind="run.start"): "invalid",
        message.pack(message.seal(c.ListRuns())): "invalid",
    }
    with closing(QueueFile(project_of(repo))) as queue:
        for data in messages:
            queue.put(data)
    assert client.call(c.ListQueue()).depth == len(messages)
    assert client.call(OUTPUT).id == 1
    failed = client.call(c.ListFailed()).entries
    assert [entry.error.code for entry in failed] == list(messages.values())
    assert client.call(c.ShowReceipt(failed[0].id)).args == {"message": b"\xc1 junk"}
    assert not (tmp_path / "unpickled").exists()


def test_a_command_that_kills_every_writer_is_dead_lettered(client, start):
    tickets = [client.submit(command) for command in (OUTPUT, c.PauseRun(), OUTPUT)]
    deadly = rigged(
        "real = registry.handler_of(commands.PauseRun)\n"
        "registry._HANDLERS[commands.PauseRun] = real._replace(function=lambda *_: die())"
    )
    for _ in range(MAX_CRASHES + 1):  # The first death only shows which batch holds it.
        assert start("worker", argv=deadly).join() == -signal.SIGKILL
    start("worker", argv=deadly).wait_for("command.failed", error="kills_writer")
    assert [ticket.receipt().status for ticket in tickets] == ["applied", "failed", "applied"]


@pytest.mark.parametrize(("busy_times", "status"), [(2, "applied"), (99, "failed")])
def test_a_transient_error_is_retried_in_place_but_not_for_ever(
    client, monkeypatch, busy_times, status
):
    real, attempts = registry.handler_of(c.RecordOutput).function, iter(range(100))

    def sometimes_busy(command, ctx):
        result = real(command, ctx)
        if command.summary == "b" and next(attempts) < busy_times:
            raise Busy("locked", "held")
        return result

    replace_handler(monkeypatch, c.RecordOutput, sometimes_busy)
    monkeypatch.setattr(retry, "RETRY_DELAYS_SECONDS", (0, 0, 0))
    tickets = [client.submit(c.RecordOutput("a", summary)) for summary in "abc"]
    assert tickets[1].receipt().status == status
    assert summaries(client) == list("abc" if status == "applied" else "ac")


def test_a_caller_that_lacks_a_tool_leaves_anothers_command_queued(client, repo, monkeypatch):
    def lacking(command, ctx):
        raise ToolMissing("tool_missing", "`trc` is not on PATH.")

    with monkeypatch.context() as patch:
        replace_handler(patch, c.PauseRun, lacking)
        with refused("tool_missing", kind=Failed):
            client.call(c.PauseRun())
        client.call(c.StartRun("spec"))
        others = client.submit(c.PauseRun())
        with refused("still_queued", f"{others.id}.*trc"):
            client.call(OUTPUT, timeout=0.1)
    assert others.result().status == "paused"
    assert summaries(client) == ["one"]


def test_a_file_that_cannot_be_written_fails_only_its_commands(client, repo):
    project_of(repo).memory.symlink_to(repo / "README.md" / "memory.md")
    tickets = [client.submit(x) for x in (OUTPUT, c.AppendMemory("a"), c.AppendMemory("b"), OUTPUT)]
    receipts = [ticket.receipt() for ticket in tickets]
    assert [r.status for r in receipts] == ["applied", "failed", "failed", "applied"]
    assert "memory.md" in receipts[1].error.message


def test_a_deleted_repository_fails_only_what_needs_it(client, repo, worker):
    shutil.rmtree(repo)
    with refused("bad_checkout", str(repo), kind=Failed):
        client.call(c.StartRun("spec"))
    assert client.call(OUTPUT).id == 1


def test_a_deleted_queue_is_made_again(client, repo, worker):
    client.call(OUTPUT)
    project_of(repo).queue.unlink()
    client.submit(c.RecordOutput("a", "two"), id="after")
    worker.wait_for("command.applied", id="after")
    assert summaries(client) == ["one", "two"]


def test_a_command_that_was_deleted_with_its_queue_is_not_said_to_be_queued(client, repo):
    ticket = client.submit(OUTPUT)
    project_of(repo).queue.unlink()
    with refused("queue_lost", ticket.id):
        ticket.result()


def test_a_deleted_state_folder_starts_afresh(client, repo, worker, tmp_path):
    client.call(OUTPUT)
    shutil.rmtree(project_of(repo).folder.rename(tmp_path / "going"))
    client.submit(c.RecordOutput("a", "two"), id="after")
    worker.wait_for("command.applied", id="after")
    assert summaries(client) == ["two"]


@pytest.mark.parametrize("name", ["soda.db", "queue.db"])
@pytest.mark.parametrize(
    ("offset", "spoiled"), [(0, b"junk" * 100), (60, b"\0\0\3\0")], ids=["damaged", "newer"]
)
def test_an_unusable_database_is_named_kept_and_stops_no_other_project(
    repo, start, tmp_path, name, offset, spoiled
):
    cli(repo, "memory", "append", "x")
    path = project_of(repo).folder / name
    healthy = path.read_bytes()
    path.write_bytes(damaged := healthy[:offset] + spoiled + healthy[offset + len(spoiled) :])
    worker = start("worker")
    assert str(path) in worker.wait_for("lane.paused")["reason"]
    assert str(path) in cli(repo, "status", status=1).stderr
    with Client.open(make_repo(tmp_path / "other")) as other:
        other.submit(OUTPUT, id="elsewhere")
    worker.wait_for("command.applied", id="elsewhere")
    assert path.read_bytes() == damaged
    path.write_bytes(healthy)
    worker.wait_for("lane.resumed")


def test_a_clock_that_jumps_changes_no_order(client, start, monkeypatch):
    jumping = "import itertools; jumps = itertools.cycle([3e8, -3e8, 0]); now = time.time\n"
    worker = start("worker", argv=rigged(jumping + "time.time = lambda: now() + next(jumps)"))
    worker.wait_for("lane.started")
    for name, moment in (("first", 4e9), ("second", 1e6), ("third", 2e9)):
        with monkeypatch.context() as patch:
            patch.setattr(message.time, "time", lambda moment=moment: moment)
            client.submit(c.StartRun(name))
    assert [run.spec_content for run in client.call(c.ListRuns()).runs] == [
        "third",
        "second",
        "first",
    ]
    assert client.call(c.ShowRun()).spec_content == "third"
    assert all(entry.wait_ms >= 0 for entry in client.call(c.ListJournal()).entries)


def test_a_power_cut_that_brings_back_acknowledged_messages_doubles_nothing(repo):
    queue = project_of(repo).queue
    with Client.open(repo) as client:
        client.submit(OUTPUT)
        client.submit(c.AppendMemory("once"))
    unacknowledged = queue.read_bytes()
    cli(repo, "queue", "wait")
    queue.write_bytes(unacknowledged)
    with Client.open(repo) as client:
        client.call(c.RecordOutput("a", "two"))
        assert summaries(client) == ["one", "two"]
        assert client.call(c.ReadMemory()).text == "once\n"


def test_a_trc_that_hangs_is_stopped_and_the_queue_moves_on(client, tmp_path, monkeypatch):
    use_trace_double(monkeypatch, tmp_path)
    client.call(c.CreateTask("First"))
    client.call(c.ChangeSetting("child_timeout_seconds", 0.3))
    (tmp_path / "trace-double" / "trc").write_text("#!/bin/sh\nexec sleep 600\n")
    with refused("time_limit", kind=Failed):
        client.call(c.CreateTask("Second"))
    assert client.call(OUTPUT).summary == "one"


def test_a_file_in_the_place_of_the_trackers_folder_pauses_nothing(client, repo, monkeypatch):
    monkeypatch.setenv("SODA_TRACKER", "sudocode")
    client.call(c.CreateTask("First"))
    client.call(c.CreateTask("Second"))
    shutil.rmtree(repo / ".sudocode")
    (repo / ".sudocode").touch()
    assert client.call(c.AppendMemory("still works"), timeout=5).size_bytes
