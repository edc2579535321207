"""Programs that have only Dramatiq, and the parts of Dramatiq's key layout that the relay reads."""

import os
import re
import signal
import subprocess
import sys

import dramatiq
import pytest
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import ResultMissing, Results
from dramatiq.results.backends import RedisBackend

from soda_state.broker import protocol
from soda_state.commands import AppendMemory, ListFailed
from soda_state.relay import pending
from tests.relay.servers import DIES_AT
from tests.relay.steps import counted, lines, list_of, pending_count, writer_busy
from tests.support import ROOT, TIMEOUT_SECONDS, git, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:No relay")


def actor_for(url, project, name="soda_call", **options):
    namespace = f"soda-state:{project.id}"
    backend = RedisBackend(url=url, namespace=namespace, use_namespace_prefix_keys=True)
    stock = RedisBroker(
        url=url, namespace=namespace, middleware=[Results(backend=backend)], **options
    )
    return dramatiq.actor(
        lambda *_, **__: None, actor_name=name, queue_name="errands", broker=stock
    )


@pytest.fixture
def actor(broker, project):
    return actor_for(broker.url, project, maintenance_chance=1_000_000)  # On every send.


@pytest.fixture
def result(actor):
    backend = actor.broker.get_results_backend()
    return lambda message, block=True: message.get_result(
        backend=backend, block=block, timeout=TIMEOUT_SECONDS * 1000
    )


def append(text, **fields):
    return {"kind": "memory.append", "args": {"text": str(text)}, **fields}


def test_the_documented_program_runs_without_soda_state(broker, project, relay, tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/relay.md").read_text(), re.DOTALL)
    no_soda_state = "import sys; sys.modules['soda_state'] = None\n"  # Importing it now raises.
    done = subprocess.run(
        [sys.executable, "-c", no_soda_state + example],
        cwd=tmp_path,
        env={**os.environ, "SODA_BROKER_URL": broker.url, "SODA_PROJECT": project.id},
        capture_output=True,
        text=True,
    )
    assert (done.stdout.split(), done.stderr) == (["applied", "Hello"], "")


def test_the_result_is_the_receipt_that_our_client_gets(relay, actor, result, remote, broker):
    message = actor.send(**append("é", id="mine", actor="far"))
    receipt, ours = result(message), remote.send(AppendMemory("é"), id="mine")
    assert (receipt["id"], receipt["status"], receipt["error"]) == ("mine", "applied", None)
    assert (receipt["seq"], receipt["result"]) == (ours.seq, ours.result)
    assert result(message) == receipt
    assert result(actor.send(append("other", id="mine")))["error"]["code"] == "id_conflict"
    key = actor.broker.get_results_backend().build_message_key(message)
    assert 500 < broker.client.ttl(key) <= 600


def test_a_message_that_is_delivered_twice_applies_once(actor, result, serve, remote):
    message = actor.send(append("once"))
    actor.broker.enqueue(message)
    with serve():
        assert result(message)["id"] == message.message_id
        actor.broker.enqueue(message)
        assert result(actor.send(kind="memory.read"))["result"]["text"].split() == ["once"]


def test_there_is_one_order_with_our_own_clients(actor, result, serve, remote):
    for number in range(0, 20, 2):
        actor.send(append(number))
        remote.submit(AppendMemory(str(number + 1)))
    read = actor.send(kind="memory.read")
    with serve():
        assert result(read)["result"]["text"].split() == counted(range(20))


def test_a_commit_needs_no_author(relay, actor, result, repo):
    (repo / "new.txt").write_text("new")
    sent = actor.send(kind="git.commit", args={"message": "Add", "paths": ["new.txt"]})
    assert result(sent)["error"] is None
    assert git(repo, "log", "-1", "--format=%s") == "Add"


def test_bad_messages_get_rejected_receipts_and_block_nothing(
    broker, project, relay, actor, result, remote, monkeypatch
):
    monkeypatch.setattr(protocol, "MAX_MESSAGE_BYTES", 10_000)
    good = append("never")
    bad = [
        ("invalid", actor.send()),
        ("invalid", actor.send("text")),
        ("invalid", actor.send(good, good)),
        ("invalid", actor.send(good, id="both")),
        ("invalid", actor.send({**good, "checkout": "/"})),
        ("invalid", actor.send({**good, "actor": "\x1b[2J"})),
        ("invalid", actor.send(kind="memory.append", args={"txet": "a"})),
        ("invalid", actor_for(broker.url, project, "misspelt").send(good)),
        ("unknown_kind", actor.send(kind="memory.dance")),
        ("bad_json", actor.send(kind="input.wait", args={"wait_seconds": float("nan")})),
        ("bad_json", actor.send(append("\ud800"))),
        ("too_large", actor.send(append("x" * 10_000))),
        ("unsupported", actor.send_with_options(args=(good,), delay=60_000)),
        ("unsupported", actor.send_with_options(args=(good,), on_success="next")),
        ("local_only", actor.send(kind="journal.prune")),
    ]
    for code, message in bad:
        receipt = result(message)
        assert (receipt["status"], receipt["error"]["code"]) == ("rejected", code), message
        assert receipt["id"] == message.message_id
    assert result(actor.send(append("after")))["status"] == "applied"
    assert lines(remote) == ["after"]
    assert len(remote.call(ListFailed()).entries) == len(bad)


def test_a_long_wait_gets_only_its_final_receipt(
    broker, project, relay, actor, result, remote, monkeypatch
):
    monkeypatch.setattr(pending, "MAX_PENDING_SECONDS", 0)
    waiting = actor.send(kind="input.wait", args={"wait_seconds": 60})
    assert result(actor.send(kind="input.wait", args={"wait_seconds": 0.1}))["error"] is None
    with writer_busy(project):
        slow = actor.send(kind="input.add", args={"content": "hello"})
        # Sent later, and timed out after interim replies, so the relay has looked at both.
        assert remote.send(AppendMemory("a"), timeout=0.3).status == "queued"
        for message in (slow, waiting):
            with pytest.raises(ResultMissing):
                result(message, block=False)
    assert result(slow)["status"] == "applied"
    assert result(waiting)["result"]["inputs"][0]["content"] == "hello"


def test_a_command_waits_for_a_damaged_database_to_be_fixed(project, actor, result, remote, serve):
    project.database.write_bytes(b"not a database" * 100)
    with serve():
        message = actor.send(append("kept"))
        assert remote.send(AppendMemory("ours"), timeout=5).status == "queued"
        with pytest.raises(ResultMissing):
            result(message, block=False)
        project.database.unlink()
        assert result(message)["status"] == "applied"


@pytest.mark.parametrize("point", ["relay.queued", "relay.taken", "relay.before_reply"])
def test_the_next_relay_stores_a_killed_ones_results(
    point, broker, project, actor, result, serve, start
):
    sent = [actor.send(append(number)) for number in range(5)]
    read, bad = actor.send(kind="memory.read"), actor.send(kind="memory.dance")
    doomed = start(point, argv=[sys.executable, "-c", DIES_AT], env={"SODA_BROKER_URL": broker.url})
    assert doomed.join() == -signal.SIGKILL
    with serve():
        assert [result(message)["seq"] for message in sent] == [1, 2, 3, 4, 5]
        assert result(read)["result"]["text"].split() == counted(range(5))
        assert result(bad)["error"]["code"] == "unknown_kind"
        wait_until(lambda: not pending_count(broker, project))
    assert not broker.client.exists(list_of(project), f"{list_of(project)}.msgs")


def test_a_user_confined_to_the_project_reads_its_results(broker, project, relay):
    rules = f"on >secret ~soda-state:{project.id}* +@all -@dangerous"
    broker.client.execute_command("ACL", "SETUSER", "agent", *rules.split())
    url = f"redis://agent:secret@127.0.0.1:{broker.port}"
    actor = actor_for(url, project, maintenance_chance=0)
    backend = actor.broker.get_results_backend()
    assert actor.send(append("a")).get_result(backend=backend, block=True)["status"] == "applied"


def test_dramatiq_lays_out_its_keys_as_the_relay_expects(broker, project, actor):
    """If this fails, change broker/queue.py before the pin in pyproject.toml."""
    redis, queue, namespace = broker.client, list_of(project), f"soda-state:{project.id}"
    now = [actor.send(1), actor.send(2)]
    delayed = [actor.send_with_options(args=(3,), delay=1000)]
    for key, messages in ((queue, now), (f"{queue}.DQ", delayed)):
        stored = {m.options["redis_message_id"].encode(): m.encode() for m in messages}
        assert redis.lrange(key, 0, -1) == list(stored)
        assert redis.hgetall(f"{key}.msgs") == stored
    fetched = next(actor.broker.consume("errands"))
    unacknowledged = f"{namespace}:__acks__.{actor.broker.broker_id}.errands"
    assert redis.smembers(unacknowledged) == {fetched.options["redis_message_id"].encode()}
    actor.broker.get_results_backend().store_result(now[0], {"a": 1}, 60_000)
    result_key = f"{queue}:soda_call:{now[0].message_id}"
    assert redis.lrange(result_key, 0, -1) == [b'{"a":1}']
    assert {key.decode() for key in redis.scan_iter()} == {
        *(queue + suffix for suffix in ("", ".msgs", ".DQ", ".DQ.msgs")),
        *(unacknowledged, result_key, f"{namespace}:__heartbeats__"),
    }
