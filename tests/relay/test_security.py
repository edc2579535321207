"""What the relay refuses, what it does not trust, and what it keeps to itself."""

import base64
import json
import tempfile
import time
import traceback
from datetime import datetime

import dramatiq
import msgspec
import pytest
from dramatiq.brokers.redis import RedisBroker

from soda_state import Client
from soda_state.broker import protocol
from soda_state.broker.redis import Broker
from soda_state.commands import (
    AddWorktree,
    AppendMemory,
    ChangeSetting,
    CommitFiles,
    ListFailed,
    ListJournal,
    PruneJournal,
    ReadMemory,
)
from soda_state.errors import SodaError
from soda_state.relay.pending import envelope_of
from tests.relay.servers import PASSWORD, Redis, url_of
from tests.relay.steps import lines, list_of
from tests.support import git, refused

pytestmark = pytest.mark.filterwarnings("ignore:No relay")


def message(args=None, **fields):
    packed = msgspec.msgpack.encode({"text": "by-hand"}) if args is None else args
    request = {"action": "submit", "client": "c", "id": "by-hand", "kind": "memory.append"}
    request |= {"args": base64.b64encode(packed).decode(), **fields}
    return json.dumps({"actor_name": "relay_v1", "args": [request]}).encode()


def test_maintenance_commands_are_refused(relay, remote, project):
    for command in (ChangeSetting("retention_days", "1"), PruneJournal()):
        with refused("local_only"):
            remote.call(command)
    assert not project.settings_file.exists()


def test_files_outside_the_project_cannot_be_named(relay, remote, repo, tmp_path):
    (tmp_path / "outside.txt").write_text("private")
    for command in (
        CommitFiles(message="m", paths=["../outside.txt"]),
        CommitFiles(message="m", paths=[str(tmp_path / "outside.txt")]),
        AddWorktree(branch="b", path=str(tmp_path / "elsewhere")),
    ):
        assert remote.send(command).status == "rejected"
    assert not (tmp_path / "elsewhere").exists()
    assert git(repo, "rev-list", "--count", "--all") == "1"


def test_a_commit_is_the_remote_callers(relay, remote, repo, monkeypatch):
    (repo / "new.txt").write_text("new")
    with monkeypatch.context() as far:
        far.setenv("GIT_AUTHOR_NAME", "Far Agent")
        far.setenv("GIT_AUTHOR_EMAIL", "far@example.com")
        ticket = remote.submit(CommitFiles(message="Add", paths=["new.txt"]))
    ticket.result()
    assert git(repo, "log", "-1", "--format=%an %ae") == "Far Agent far@example.com"


def test_a_caller_cannot_set_what_the_relay_stamps():
    origin = {
        "author_name": "A",
        "trc": "/bin/x",
        "trace_home": "/x",
        "folder": "..",
        "branch": "b",
    }
    data = message(checkout="/x", reply_to="x", remote=False, accepted_at=1.0, origin=origin)
    before = time.time()
    envelope = envelope_of(protocol.read_relay_request(data))
    assert (envelope.checkout, envelope.reply_to, envelope.remote) == (None, None, True)
    assert envelope.origin == {"author_name": "A"}
    assert envelope.accepted_at >= before


def test_a_command_is_timed_by_the_writers_clock(remote, client, serve, monkeypatch):
    with monkeypatch.context() as far:
        far.setattr(time, "time", lambda: 86400.0)
        ticket = remote.submit(AppendMemory("a"))
    before = time.time()
    with serve():
        ticket.result()
    (entry,) = client.call(ListJournal()).entries
    assert datetime.fromisoformat(entry.accepted_at).timestamp() >= before


def test_unreadable_messages_are_journalled_and_block_nothing(
    broker, project, remote, serve, monkeypatch
):
    monkeypatch.setattr(protocol, "MAX_MESSAGE_BYTES", 100_000)
    bad = [
        b"\xff\x00 not JSON",
        b"[" * 50_000,
        b'{"actor_name": "relay_v2", "args": []}',
        message(action="dance"),
        message(id="two\nlines"),
        message(actor="\x1b[2J"),
        message(args=b"\x81\xa4text"),
        message(args=b"\x80\xa6remote\xc2"),
        message(args=msgspec.msgpack.encode({"text": "x" * 100_000})),
        None,
    ]
    for tag, data in enumerate([*bad, message(kind="memory.newer", id="newer"), message()]):
        if data is not None:
            broker.client.hset(f"{list_of(project)}.msgs", tag, data)
        broker.client.rpush(list_of(project), tag)
    with serve():
        remote.call(AppendMemory("after"))
        assert lines(remote) == ["by-hand", "after"]
        failed = remote.call(ListFailed()).entries
    assert sorted(entry.kind for entry in failed) == ["memory.newer", *["unreadable"] * len(bad)]
    reply = protocol.read_reply(broker.client.lpop(f"soda-state:{project.id}:reply.2"))
    assert "same version" in reply.receipt.error.message
    assert not broker.client.exists(f"{list_of(project)}.msgs")


def test_an_answer_that_is_too_large_is_an_error(relay, remote, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_REPLY_BYTES", 1000)
    remote.call(AppendMemory("x" * 2000))
    with refused("too_large"):
        remote.call(ReadMemory())


def test_messages_are_dramatiqs_and_json_whatever_the_host_program_chose(
    broker, project, remote, monkeypatch
):
    with monkeypatch.context() as host:
        host.setattr(dramatiq.message, "global_encoder", dramatiq.PickleEncoder())
        ticket = remote.submit(AppendMemory("a"))
    stock = RedisBroker(url=broker.url, namespace=f"soda-state:{project.id}", middleware=[])
    found = next(stock.consume("errands"))
    assert (found.message_id, found.args[0]["kind"]) == (ticket.id, "memory.append")
    assert dramatiq.broker.global_broker is None


def test_a_redis_user_can_be_confined_to_one_project(broker, project, relay, connect):
    rules = f"on >secret ~soda-state:{project.id}* +@all -@dangerous"
    broker.client.execute_command("ACL", "SETUSER", "agent", *rules.split())
    url = f"redis://agent:secret@127.0.0.1:{broker.port}"
    assert connect(url).call(AppendMemory("a")).version
    with refused("broker_refused"):
        connect(url, "0" * 36).submit(AppendMemory("a"))


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "redis://",
        "redis://:hunter2@/0",
        "http://:hunter2@127.0.0.1:1",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2/x@127.0.0.1:1",
        "redis://hunter2:1/x@127.0.0.1:1",
        "redis://hunter2:1#x@127.0.0.1:1",
        "redis://:[hunter2@127.0.0.1:1",
        "redis://127.0.0.1:1?hunter2=1",
        "redis://127.0.0.1:1?socket_timeout=hunter2",
        "unix://",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with refused("invalid", match="SODA_BROKER_URL must look like") as caught:
        Broker(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_wrong_password_fails_at_once_and_is_not_quoted(broker, connect):
    remote = connect(url_of(broker.port, "hunter2"))
    with refused("broker_refused", match=f"127.0.0.1:{broker.port}") as caught:
        remote.call(AppendMemory("a"), timeout=3600)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_password_that_redis_quotes_back_is_left_out(broker):
    with pytest.raises(SodaError) as caught, Broker(broker.url).explained():
        broker.client.execute_command("LOGIN", PASSWORD[:-1])
    assert "LOGIN" in caught.value.message
    assert PASSWORD[:-1] not in caught.value.message


def test_a_password_may_be_percent_encoded(broker, connect):
    broker.client.config_set("requirepass", "a/b@c#d")
    assert connect(url_of(broker.port, "a%2Fb%40c%23d")).submit(AppendMemory("a")).id


def test_redis_may_be_on_a_unix_socket(connect, serve):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Short enough for a socket.
        server = Redis(folder, "--unixsocket", f"{folder}/redis")
        url = f"unix://:{PASSWORD}@{folder}/redis"
        try:
            with serve(url=url):
                assert connect(url).call(AppendMemory("a")).version
        finally:
            server.kill()


def test_a_tls_url_is_shown_by_host_and_port_alone():
    assert str(Broker("rediss://agent:hunter2@127.0.0.1:1/2?socket_timeout=60")) == "127.0.0.1:1"


@pytest.mark.parametrize("project_id", ["", "my-project"])
def test_a_url_needs_a_project(project_id, repo, monkeypatch):
    monkeypatch.setenv("SODA_BROKER_URL", url_of(1))
    monkeypatch.setenv("SODA_PROJECT", project_id)
    with refused("invalid", match="SODA_PROJECT must be"):
        Client.open(repo)
    assert not (repo / ".soda-id").exists()
