"""A remote client does what a local one does."""

import asyncio
import os
import time

import pytest

from soda_state import AsyncClient
from soda_state.client import remote as remote_module
from soda_state.commands import (
    AddInput,
    AppendMemory,
    FollowJournal,
    ListJournal,
    ReadInbox,
    ReadMemory,
    RecordOutput,
    ReplaceMemory,
    SendMessage,
    ShowOutput,
    ShowStatus,
    WaitForInput,
    WaitForQueue,
)
from soda_state.errors import Rejected, SodaWarning, StillQueued
from soda_state.relay import pending
from tests.relay.steps import append_all, counted, lines, pending_count, writer_busy
from tests.support import refused, wait_until


def test_results_errors_and_actor_come_through(relay, remote, client):
    text = "naïve 日本語 \x1b[31m\0" * 100_000
    output = remote.call(RecordOutput(agent_type="executor", summary="done", content=text))
    assert remote.call(ShowOutput(output.id)) == client.call(ShowOutput(output.id))
    assert remote.call(ShowOutput(output.id)).content == text
    with refused("stale_version", kind=Rejected):
        remote.call(ReplaceMemory("x", if_version="0" * 12))
    with refused("not_found", kind=Rejected):
        remote.call(ShowOutput(99))
    assert [entry.actor for entry in client.call(ListJournal()).entries] == ["far", "far"]


def test_a_query_sees_its_clients_submits_and_tickets_give_receipts(relay, remote):
    tickets = append_all(remote, range(30))
    assert lines(remote) == counted(range(30))
    assert [tickets[n].receipt().seq for n in (29, 0)] == [30, 1]


def test_tickets_awaited_in_order_share_round_trips(relay, remote, broker):
    tickets = append_all(remote, range(20))
    tickets.append(remote.submit(ReplaceMemory("x", if_version="0" * 12)))
    remote.call(ReadMemory())
    assert tickets[0].receipt().seq == 1
    broker.kill()
    receipts = [ticket.receipt(timeout=0) for ticket in tickets[1:]]
    assert [(r.id, r.seq) for r in receipts] == [(tickets[n].id, n + 1) for n in range(1, 21)]
    assert receipts[-1].error.code == "stale_version"


def test_an_id_gives_its_first_receipt_and_fits_no_other_command(
    relay, remote, connect, client, monkeypatch
):
    monkeypatch.setattr(remote_module, "TRANSIT_SECONDS", 8)
    first = remote.send(AppendMemory("once"), id="mine")
    assert connect().send(AppendMemory("once"), id="mine") == first
    assert remote.send(AppendMemory("once"), id="mine", wait=False) == first
    assert client.send(AppendMemory("once"), id="mine", actor="far") == first
    for send in (remote.call, remote.submit):
        with refused("id_conflict"):
            send(AppendMemory("other"), id="mine")
    assert remote.send(AppendMemory("new"), id="new", wait=False).status == "queued"
    assert lines(remote) == ["once", "new"]


def test_the_async_client_works(relay, broker, project, monkeypatch):
    monkeypatch.setenv("SODA_BROKER_URL", broker.url)
    monkeypatch.setenv("SODA_PROJECT", f" {project.id.upper()}\n")

    async def work():
        async with AsyncClient.open("/no/such/folder") as soda:
            ticket = await soda.submit(AppendMemory("a"))
            return await ticket.result(), await soda.call(ReadMemory())

    appended, memory = asyncio.run(work())
    assert (memory.text.strip(), memory.version) == ("a", appended.version)


def test_waiting_queries_wake_and_hold_up_nobody(relay, remote, broker, project, in_background):
    waiting = [in_background(remote.call, WaitForInput(wait_seconds=60)) for _ in range(40)]
    wait_until(lambda: pending_count(broker, project) == 40)
    following = in_background(remote.call, FollowJournal(wait_seconds=60))
    remote.call(AppendMemory("meanwhile"))
    assert lines(remote) == ["meanwhile"]
    assert following.result().entries[0].kind == "memory.append"
    assert not any(wait.done() for wait in waiting)
    remote.call(AddInput("hello"))
    assert {wait.result().inputs[0].content for wait in waiting} == {"hello"}


def test_a_remote_actor_waits_for_its_own_messages(relay, remote, in_background):
    waiting = in_background(lambda: remote.call(ReadInbox(wait_seconds=60), actor="bob"))
    remote.call(SendMessage("For Cy", "cy"))
    remote.call(SendMessage("For Bob", "bob"))
    assert [message.text for message in waiting.result().messages] == ["For Bob"]


def test_waits_outlast_the_relays_interim_replies(
    relay, remote, broker, project, in_background, monkeypatch
):
    monkeypatch.setattr(pending, "MAX_PENDING_SECONDS", 0.02)
    monkeypatch.setattr(pending, "POLL_SECONDS", 0.02)
    remote.call(ShowStatus())
    started = time.monotonic()
    assert remote.call(WaitForInput(wait_seconds=0.3)).inputs == []
    assert time.monotonic() - started >= 0.3

    def replies():
        return broker.client.info("commandstats")["cmdstat_expire"]["calls"]

    with writer_busy(project):
        before = replies()
        call = in_background(remote.call, AppendMemory("a"), timeout=float("inf"))
        wait_until(lambda: replies() > before + 3)
        assert remote.call(ShowStatus()).queued == 1
    assert call.result().version


def test_a_slow_command_delays_only_those_who_wait_for_it(relay, connect, project, monkeypatch):
    monkeypatch.setattr(remote_module, "TRANSIT_SECONDS", 60)
    slow, other = connect(), connect()
    done = other.submit(AppendMemory("early"))
    other.call(WaitForQueue())
    with writer_busy(project):
        ticket = slow.submit(AppendMemory("late"))
        assert lines(other) == ["early"]
        assert done.receipt().status == "applied"
        with refused("still_queued", match=ticket.id, kind=StillQueued) as caught:
            ticket.result(timeout=0)
        assert caught.value.command_id == ticket.id
        with refused("still_queued", match=f"Query .* waits for command {ticket.id}"):
            slow.call(ReadMemory(), timeout=0)
        with refused("still_queued", match="Command given-up is still queued"):
            other.call(AppendMemory("last"), id="given-up", timeout=0)
        with refused("still_queued", match="waits for command given-up"):
            other.call(ReadMemory(), timeout=0)
    assert lines(other) == ["early", "late", "last"]


def test_without_a_relay_commands_wait_in_redis(serve, remote, monkeypatch):
    with pytest.warns(SodaWarning, match="No relay serves"):
        remote.submit(AppendMemory("a"))
    monkeypatch.setattr(remote_module, "DISCOVERY_SECONDS", 0)
    monkeypatch.setattr(remote_module, "POLL_SECONDS", 0.05)
    with refused("still_queued", match="Command b is still queued.*check SODA_PROJECT"):
        remote.call(AppendMemory("b"), id="b", timeout=3600)
    with serve() as log:
        log.wait_for("relay.serving")
        assert lines(remote) == ["a", "b"]


def test_closing_a_client_ends_its_waits(relay, remote, broker, project, in_background):
    waiting = in_background(remote.call, WaitForInput(wait_seconds=3600))
    wait_until(lambda: pending_count(broker, project))
    remote.close()
    with refused("still_queued", match="closed"):
        waiting.result()


def test_threads_that_share_a_client_each_keep_their_order(relay, remote, in_background):
    def work(name):
        append_all(remote, (f"{name}{n}" for n in range(20)))
        return [line for line in lines(remote) if line[0] == name]

    for name, seen in {name: in_background(work, name) for name in "abcd"}.items():
        assert seen.result() == [f"{name}{n}" for n in range(20)]


@pytest.mark.filterwarnings("ignore:No relay", "ignore:.*fork")
def test_forked_children_share_a_client(serve, remote):
    remote.submit(AppendMemory("parent"))
    children = []
    for name in "ab":
        if (pid := os.fork()) == 0:
            try:
                append_all(remote, (f"{name}{n}" for n in range(20)))
                os._exit(0)
            finally:
                os._exit(1)
        children.append(pid)
    append_all(remote, (f"c{n}" for n in range(20)))
    assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0]
    with serve():
        remote.call(AppendMemory("end"))
        found = lines(remote)
    for name in "abc":
        assert [line for line in found if line[0] == name] == [f"{name}{n}" for n in range(20)]
