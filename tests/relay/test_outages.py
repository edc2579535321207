"""Once and in order, whatever dies or is cut."""

import shutil
import signal
import sys
from contextlib import closing

import pytest

from soda_state.client import remote as remote_module
from soda_state.commands import AddInput, AppendMemory, RecordOutput, WaitForInput
from soda_state.project.folder import Project
from soda_state.queue.message import pack, seal
from soda_state.queue.storage import QueueFile
from tests.relay.servers import DIES_AT, TcpProxy
from tests.relay.steps import append_all, counted, lines, list_of, pending_count, writer_busy
from tests.support import refused, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:No relay")


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(remote_module, "POLL_SECONDS", 0.05)


@pytest.fixture
def proxy(broker):
    proxy = TcpProxy(broker.port)
    yield proxy
    proxy.close()


@pytest.mark.parametrize("point", ["relay.queued", "relay.taken", "relay.before_reply"])
def test_a_killed_relay_is_succeeded_at_once(
    point, broker, project, remote, serve, start, in_background
):
    append_all(remote, range(20))
    call = in_background(remote.call, AppendMemory("20"))
    wait_until(lambda: broker.client.llen(list_of(project)) == 21)
    doomed = start(point, argv=[sys.executable, "-c", DIES_AT], env={"SODA_BROKER_URL": broker.url})
    assert doomed.join() == -signal.SIGKILL
    append_all(remote, range(21, 30))
    broker.client.persist(f"soda-state:{project.id}:relay")  # Its lease must not be waited for.
    with serve():
        assert call.result().version
        assert lines(remote) == counted(range(30))
    assert not broker.client.exists(list_of(project), f"{list_of(project)}.msgs")


def test_a_query_waits_for_submits_that_an_earlier_relay_moved(broker, project, remote, serve):
    with writer_busy(project), serve():
        append_all(remote, range(3))
        wait_until(lambda: not broker.client.llen(list_of(project)))
    with serve():
        assert lines(remote) == counted(range(3))


def test_a_query_is_answered_behind_nothing_but_duplicates(project, remote, serve):
    command = AppendMemory("once")
    with serve():
        remote.submit(command, id="repeated").result()
    with closing(QueueFile(project)) as queue:  # As a relay that died before acknowledging does.
        queue.put(pack(seal(command, "repeated", "far")))
    with serve():
        assert lines(remote) == ["once"]


def test_redis_is_killed_under_load(broker, project, remote, relay, in_background):
    waiting = in_background(remote.call, WaitForInput(wait_seconds=60))
    wait_until(lambda: pending_count(broker, project))
    tickets = []

    def work():
        for number in range(150):
            tickets.append(remote.submit(AppendMemory(str(number))))

    sending = in_background(work)
    wait_until(lambda: len(tickets) > 30)
    broker.kill()
    assert "cannot be used" in relay.wait_for("relay.paused")["reason"]
    broker.start()
    sending.result()
    assert lines(remote) == counted(range(150))
    remote.call(AddInput("still there?"))
    assert waiting.result().inputs[0].content == "still there?"


def test_what_redis_accepted_survives_its_death(broker, remote, serve):
    append_all(remote, range(10))
    broker.kill()
    broker.start()
    with serve():
        assert lines(remote) == counted(range(10))


def test_when_redis_forgets_a_call_is_resent_and_a_ticket_says_so(
    broker, project, remote, serve, in_background
):
    lost = remote.submit(AppendMemory("lost"))
    call = in_background(remote.call, AppendMemory("resent"))
    wait_until(lambda: broker.client.llen(list_of(project)) == 2)
    broker.client.flushall()
    with serve():
        call.result()
        with refused("queue_lost", match=lost.id):
            lost.result()
        assert lines(remote) == ["resent"]


def test_a_redis_that_can_forget_is_not_trusted_with_a_submit(
    broker, project, remote, relay, in_background, monkeypatch
):
    monkeypatch.setattr(remote_module, "DISCOVERY_SECONDS", 120)
    broker.client.config_set("appendonly", "no")
    project.restore_marker.touch()  # The relay leaves commands in Redis meanwhile.
    submit = in_background(remote.submit, AppendMemory("kept"))
    relay.wait_for("relay.paused")
    wait_until(lambda: broker.client.llen(list_of(project)))
    broker.client.delete(list_of(project), f"{list_of(project)}.msgs")
    project.restore_marker.unlink()
    submit.result()
    assert lines(remote) == ["kept"]


def test_a_submit_that_stays_in_such_a_redis_says_so(broker, remote):
    broker.client.config_set("appendonly", "no")
    receipt = remote.send(AppendMemory("a"), wait=False)
    assert "may lose it" in receipt.warnings[-1]


def test_a_client_whose_connection_is_cut(proxy, connect, relay):
    remote = connect(proxy.url)
    remote.call(AppendMemory("0"))
    for number in range(1, 4):
        proxy.cut_at(b"relay_v1")  # The command arrives; word of that does not.
        remote.submit(AppendMemory(str(number)))
    proxy.cut_at(b'"receipt"')  # Redis hands out the reply, and it is lost.
    assert remote.send(AppendMemory("4")).seq == 5
    assert proxy.cuts == 4
    assert lines(remote) == counted(range(5))


@pytest.mark.parametrize("passing", [b"relay_v1", b"\r\ndone\r\n", b'"receipt"'])
def test_a_relay_whose_connection_is_cut(passing, proxy, remote, serve):
    append_all(remote, range(5))
    proxy.cut_at(passing)
    with serve(url=proxy.url):
        assert remote.send(AppendMemory("5")).seq == 6
        assert lines(remote) == counted(range(6))
    assert proxy.cuts == 1


def test_redis_being_down_names_the_id(broker, remote, monkeypatch):
    ticket = remote.submit(AppendMemory("a"))
    broker.kill()
    monkeypatch.setattr(remote_module, "DISCOVERY_SECONDS", 0.1)
    with refused("broker_unavailable", match="Command b is not known to be accepted") as caught:
        remote.submit(AppendMemory("b"), id="b")
    assert caught.value.command_id == "b"
    with refused("still_queued", match=f"{ticket.id} is still queued.*cannot be used"):
        ticket.result(timeout=0)


def test_a_full_redis_refuses_callers_and_is_drained(broker, remote, serve):
    bulky = RecordOutput(agent_type="a", summary="s", content="x" * 200_000)
    tickets = [remote.submit(bulky) for _ in range(20)]
    broker.client.config_set("maxmemory", broker.client.info()["used_memory"] - 2_000_000)
    with refused("backlog_full", match="maxmemory"):
        remote.submit(bulky)
    with serve():
        wait_until(lambda: remote.send(AppendMemory("room")).status == "applied")
        assert tickets[-1].result().id == 20


def test_a_full_queue_keeps_the_rest_in_redis(project, remote, serve):
    project.settings_file.write_text('{"max_backlog_megabytes": 1}')

    def output(size):
        return RecordOutput(agent_type="a", summary="s", content="x" * size)

    tickets = [remote.submit(output(300_000)) for _ in range(8)]
    with serve() as log:
        assert [ticket.result().id for ticket in tickets] == list(range(1, 9))
        assert "limit of 1 MB" in log.wait_for("relay.paused")["reason"]
        with refused("backlog_full", match="larger than"):
            remote.call(output(2_000_000))
        assert remote.call(output(1)).id == 9


def test_a_damaged_database_leaves_a_command_queued(project, remote, serve):
    project.database.write_bytes(b"not a database" * 1000)
    with serve():
        with refused("still_queued", match="Command a is still queued.*is damaged"):
            remote.call(AppendMemory("a"), id="a")
        with refused("store_damaged"):
            lines(remote)
        project.database.unlink()
        remote.call(AppendMemory("b"))
        assert lines(remote) == ["a", "b"]


def test_commands_stay_in_redis_during_a_restore(broker, project, remote, relay):
    project.restore_marker.touch()
    ticket = remote.submit(AppendMemory("a"))
    assert "restore" in relay.wait_for("relay.paused")["reason"]
    assert broker.client.llen(list_of(project)) == 1
    project.restore_marker.unlink()
    assert ticket.result().version


def test_a_second_relay_in_the_home_stands_by_and_takes_over(remote, serve):
    first = serve()
    first.__enter__().wait_for("relay.serving")
    with serve() as second:
        second.wait_for("relay.standing_by")
        append_all(remote, range(10))
        first.__exit__(None, None, None)
        append_all(remote, range(10, 20))
        assert lines(remote) == counted(range(20))
        second.wait_for("relay.serving")


def test_a_copy_of_the_state_folder_takes_no_commands(
    relay, project, remote, client, serve, tmp_path
):
    copy = Project(tmp_path / "other-home", project.id)
    shutil.copytree(project.folder, copy.folder, ignore=shutil.ignore_patterns("run"))
    with serve(copy) as other:
        other.wait_for("relay.standing_by")
        for number in range(10):
            remote.call(AppendMemory(str(number)))
    assert lines(client) == counted(range(10))
    assert not copy.memory.exists()
