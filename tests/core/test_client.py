import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from soda_state import AsyncClient, Client, Rejected, SodaWarning
from soda_state import commands as c
from soda_state.queue.storage import QueueFile
from soda_state.system import files
from soda_state.system.sockets import Listener
from soda_state.writer.stores import Stores
from tests.core.crowd import in_processes
from tests.core.locks import writer_lock_held
from tests.support import TIMEOUT_SECONDS, cli, project_of, refused


def summaries(client, agent=None):
    return [o.summary for o in client.call(c.ListOutputs(agent_type=agent)).outputs]


@pytest.fixture(params=["no worker", "worker"])
def either_way(request):
    if request.param == "worker":
        request.getfixturevalue("worker")


def test_with_no_worker_submit_leaves_the_command_queued_and_says_so(client, repo):
    with pytest.warns(SodaWarning, match="No worker"):
        ticket = client.submit(c.RecordOutput("a", "one"))
    with Client.open(repo) as other:
        status = other.send(c.ShowStatus())
        assert (status.result["queued"], status.result["worker"]) == (1, None)
        assert "No worker" in status.warnings[0]
        assert [one.id for one in other.call(c.ListQueue()).commands] == [ticket.id]
    assert ticket.result().summary == "one"


def test_submit_syncs_before_it_returns(client, repo, monkeypatch):
    client.call(c.ShowStatus())
    synced = []
    monkeypatch.setattr(files, "sync", lambda fd: synced.append(os.fstat(fd).st_ino))
    client.submit(c.RecordOutput("a", "one"))
    assert synced == [os.stat(f"{project_of(repo).queue}-wal").st_ino]
    with writer_lock_held(repo), refused("still_queued"):
        client.call(c.RecordOutput("a", "two"), timeout=0)
    assert len(synced) == 2


def test_a_query_sees_its_own_earlier_submits_in_order(client, either_way):
    for n in range(600):
        client.submit(c.RecordOutput("a", str(n)) if n % 100 else c.AppendMemory(str(n)))
    assert summaries(client) == [str(n) for n in range(600) if n % 100]
    assert client.call(c.ReadMemory()).text.split() == ["0", "100", "200", "300", "400", "500"]


def test_reads_need_no_writer(client, repo):
    client.call(c.RecordOutput("a", "one"))
    with writer_lock_held(repo):
        assert client.call(c.ListOutputs(), timeout=0).outputs[0].summary == "one"


def test_a_large_result_comes_back_whole(client, either_way):
    text = "ü" * 3_000_000
    assert client.call(c.RecordOutput("a", text, content=text)).summary == text


def test_one_client_serves_many_threads(client, either_way):
    def work(agent):
        return [client.call(c.RecordOutput(agent, str(n))).agent_type for n in range(20)]

    agents = [f"thread-{n}" for n in range(8)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, agents)) == [[agent] * 20 for agent in agents]
    for agent in agents:
        assert summaries(client, agent) == [str(n) for n in range(20)]


def test_a_client_survives_a_fork_while_another_thread_writes(client):
    stop, sent = threading.Event(), []

    def keep_writing():
        while not stop.is_set():
            sent.append(client.call(c.RecordOutput("parent", "x")))

    def in_child(index):
        client.submit(c.RecordOutput("child", f"{index}a"))
        return client.call(c.RecordOutput("child", f"{index}b")).summary

    with ThreadPoolExecutor() as threads:
        writing = threads.submit(keep_writing)
        try:
            assert in_processes(4, in_child) == ["0b", "1b", "2b", "3b"]
        finally:
            stop.set()
        writing.result()
    assert len(summaries(client, "child")) == 8
    assert len(summaries(client, "parent")) == len(sent)


def test_a_forked_child_loses_nothing_when_its_parent_closes(repo):
    script = """
import os, sys
from soda_state import Client
from soda_state.commands import RecordOutput
soda = Client.open()
soda.call(RecordOutput("a", "parent"))
(opened, say_opened), (closed, say_closed) = os.pipe(), os.pipe()
if os.fork() == 0:
    soda.submit(RecordOutput("a", "before"))
    os.write(say_opened, b".")
    os.read(closed, 1)
    soda.submit(RecordOutput("a", "after"))
    os._exit(0)
os.read(opened, 1)
soda.close()
os.write(say_closed, b".")
sys.exit(os.wait()[1])
"""
    subprocess.run([sys.executable, "-c", script], cwd=repo, check=True, capture_output=True)
    with Client.open(repo) as soda:
        soda.call(c.WaitForQueue())
        assert summaries(soda) == ["parent", "before", "after"]


def test_the_async_client_waits_without_blocking_its_loop(repo):
    async def main():
        async with AsyncClient.open(repo, actor="async") as soda:
            waiting = asyncio.ensure_future(soda.call(c.WaitForInput()))
            outputs = await asyncio.gather(*(soda.call(c.RecordOutput("a", s)) for s in "abc"))
            ticket = await soda.submit(c.AddInput("hello"))
            assert (await waiting).inputs == [await ticket.result()]
            assert [output.summary for output in outputs] == ["a", "b", "c"]
            assert (await ticket.receipt()).seq == 4
            assert (await soda.send(c.PauseRun())).status == "rejected"

    asyncio.run(main())


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        (c.RecordOutput("a", 5), "'summary'"),
        (c.RecordOutput(" ", "s"), "'agent_type' must not be blank"),
        (c.RecordOutput("a", "\udc80"), "'summary'.*Unicode"),
        (c.RecordOutput("a", object()), "'summary'"),
        (c.RecordOutput("a", "s", iteration_id=2**70), "'iteration_id'"),
        (c.FinishRun("finished"), "done, stuck, aborted"),
        ({"kind": "run.list"}, "soda_state.commands"),
        (c.ListRuns, "soda_state.commands"),
    ],
)
def test_a_bad_request_is_refused_before_it_is_queued(client, request_, said):
    with refused("invalid", said, kind=Rejected):
        client.call(request_)
    assert client.call(c.ShowStatus()).last_seq == 0


@pytest.mark.parametrize(
    "options", [{"id": ""}, {"id": "x" * 201}, {"actor": "\x1b[2J"}, {"id": 7}]
)
def test_ids_and_actors_are_short_and_printable(client, options):
    with refused("invalid", "printable"):
        client.submit(c.AppendMemory("x"), **options)


def test_a_query_cannot_be_submitted(client):
    with refused("invalid", "Use call"):
        client.submit(c.ListRuns())


def test_submitting_imports_nothing_heavy(repo):
    cli(repo, "status")  # The first command makes the database.
    script = """
import sys
from soda_state.cli import cli
cli(["output", "record", "a", "s", "--no-wait"], standalone_mode=False)
print(*sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=repo, capture_output=True, text=True)
    loaded = set(done.stdout.split())
    assert "soda_state.client.local" in loaded
    assert not loaded & {
        "huey",
        "structlog",
        "rich",
        "sqlite_utils",
        "yaml",
        "soda_state.writer.writer",
    }


@pytest.mark.parametrize("method", ["submit", "call"])
def test_a_signal_handler_can_submit_whatever_it_interrupts(client, repo, method):
    script = f"""
import signal
from soda_state import Client
from soda_state.commands import RecordOutput
soda, handled = Client.open(), []

def handler(*_):
    handled.append(soda.submit(RecordOutput("handler", "s")))
    if len(handled) < 200:
        signal.setitimer(signal.ITIMER_REAL, 0.0007)

soda.call(RecordOutput("main", "s"))
signal.signal(signal.SIGALRM, handler)
handler()
while len(handled) < 200:
    soda.{method}(RecordOutput("main", "s"))
"""
    subprocess.run([sys.executable, "-c", script], cwd=repo, check=True, capture_output=True)
    client.call(c.WaitForQueue())
    assert len(summaries(client, "handler")) == 200


def test_a_signal_handler_can_submit_both_before_and_after_the_queue_is_locked(client, monkeypatch):
    client.call(c.RecordOutput("main", "s"))
    acquire = files.FileLock.acquire

    def interrupted(lock):
        monkeypatch.setattr(files.FileLock, "acquire", acquire)
        client.submit(c.RecordOutput("handler", "before"))
        acquire(lock)
        client.submit(c.RecordOutput("handler", "after"))

    monkeypatch.setattr(files.FileLock, "acquire", interrupted)
    client.submit(c.RecordOutput("main", "s"))
    assert summaries(client, "handler") == ["before", "after"]


def test_a_thread_goes_on_after_ctrl_c_cut_its_write_short(client, repo, monkeypatch):
    def interrupted(lock):
        monkeypatch.setattr(files.FileLock, "release", release)
        raise KeyboardInterrupt

    client.call(c.RecordOutput("main", "before"))
    queue, release = QueueFile(project_of(repo)), files.FileLock.release
    monkeypatch.setattr(files.FileLock, "release", interrupted)
    with pytest.raises(KeyboardInterrupt):
        queue.put(b"")
    with ThreadPoolExecutor() as threads:
        threads.submit(queue.close).result()
    client.call(c.RecordOutput("main", "after"))
    assert summaries(client) == ["before", "after"]


def test_reads_go_on_while_a_suspended_producer_holds_the_queue(client, repo):
    client.call(c.AppendMemory("x"))
    with files.locked(project_of(repo).runtime / "queue"):
        assert cli(repo, "memory", "read").stdout == "x\n"
        assert "1 ended" in cli(repo, "status").stdout


def test_paths_are_text_and_none_is_left_out(soda):
    assert soda.call(c.RecordOutput("a", "s", Path("out/1.jsonl"))).output_path == "out/1.jsonl"
    assert soda.call(c.AddInput("hello", type=None)).type == "comment"


def test_async_submits_keep_the_order_in_which_they_began(client, repo):
    async def main():
        async with AsyncClient.open(repo) as soda:
            await asyncio.gather(*(soda.submit(c.RecordOutput("a", str(n))) for n in range(40)))

    asyncio.run(main())
    client.call(c.WaitForQueue())
    assert summaries(client) == [str(n) for n in range(40)]


def test_tasks_outlive_the_worktree_that_a_command_came_from(client, monkeypatch):
    monkeypatch.setenv("SODA_TRACKER", "sudocode")
    task, worktree = client.call(c.CreateTask("One")), client.call(c.AddWorktree("mine"))
    with Client.open(worktree.path) as agent:
        agent.call(c.RemoveWorktree("mine"))
        assert agent.call(c.CloseTask(task.id)).status == "closed"
        with refused("bad_checkout"):
            agent.call(c.CommitFiles("Never in another checkout", all=True))


def test_the_writer_syncs_each_commit(repo):
    with closing(Stores(project_of(repo))) as stores:
        assert stores.db.execute("PRAGMA synchronous").fetchone() == (2,)  # FULL


def test_closing_a_client_ends_its_waits_without_another_poll(repo, monkeypatch):
    monkeypatch.setattr("soda_state.client.waiting.POLL_SECONDS", 3600)
    is_asleep, wait = threading.Event(), Listener.wait

    def announced_wait(listener, seconds):
        if seconds > 60:
            is_asleep.set()
        return wait(listener, seconds)

    monkeypatch.setattr(Listener, "wait", announced_wait)
    soda = Client.open(repo)
    after = soda.call(c.ShowStatus()).last_seq
    waiting = ThreadPoolExecutor(1).submit(soda.call, c.FollowJournal(after, wait_seconds=300))
    assert is_asleep.wait(TIMEOUT_SECONDS)
    soda.close()
    assert waiting.result(TIMEOUT_SECONDS).entries == []
