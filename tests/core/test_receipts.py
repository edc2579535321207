"""Command ids, receipts, the journal and retries."""

from contextlib import closing

import pytest

from soda_state import Rejected, StillQueued
from soda_state import commands as c
from soda_state.queue.message import pack, seal
from soda_state.queue.storage import QueueFile
from tests.core.locks import writer_lock_held
from tests.core.rigging import replace_handler
from tests.support import project_of, refused

OUTPUT = c.RecordOutput("executor", "one")


def count(client):
    return len(client.call(c.ListOutputs()).outputs)


def test_the_same_id_gives_the_first_receipt(client):
    first = client.send(OUTPUT, id="same")
    assert client.send(OUTPUT, id="same") == first
    assert client.send(OUTPUT, id="same", wait=False) == first
    assert count(client) == 1


def test_an_id_queued_twice_is_applied_once(client):
    tickets = [client.submit(OUTPUT, id="same") for _ in range(3)]
    assert count(client) == 1
    assert len({ticket.receipt().seq for ticket in tickets}) == 1


def test_the_same_id_gives_the_first_receipt_even_a_rejected_one(client):
    first = client.send(c.PauseRun(), id="same")
    client.call(c.StartRun("spec"))
    assert client.send(c.PauseRun(), id="same") == first
    assert first.status == "rejected"


def test_arguments_that_mean_the_same_are_the_same_command(client):
    first = client.call(c.StartRun("spec", config={"a": 1, "b": 2}), id="same")
    assert client.call(c.StartRun("spec", None, {"b": 2, "a": 1}), id="same") == first


@pytest.mark.parametrize(
    ("command", "actor"),
    [(c.RecordOutput("executor", "two"), None), (OUTPUT, "other"), (c.AddInput("x"), None)],
)
def test_the_same_id_for_another_command_is_refused(client, command, actor):
    client.call(OUTPUT, id="same")
    for send in (client.call, client.submit):
        with refused("id_conflict", kind=Rejected):
            send(command, id="same", actor=actor)
    assert count(client) == 1


def test_a_clash_that_was_already_queued_keeps_its_payload(client):
    client.submit(OUTPUT, id="same")
    second = client.submit(c.RecordOutput("executor", "two"), id="same")
    with refused("id_conflict"):
        second.result()
    client.call(c.WaitForQueue())
    (entry,) = client.call(c.ListFailed()).entries
    assert client.call(c.ShowReceipt(entry.id)).args["summary"] == "two"


def test_a_rejected_command_can_be_retried_once(client):
    client.send(c.BeginIteration("too early"), id="early")
    client.call(c.StartRun("spec"))
    again = client.call(c.RetryCommand("early")).command_id
    client.call(c.WaitForQueue())
    retried = client.call(c.ShowReceipt(again))
    assert (retried.actor, retried.result["intent"]) == ("agent", "too early")
    assert client.call(c.ShowReceipt("early")).retried_as == again
    assert client.call(c.ListFailed()).entries == []
    for command_id in ("early", again):
        with refused("wrong_status"):
            client.call(c.RetryCommand(command_id))


def test_a_timeout_names_the_id_and_the_command_is_still_applied(client, repo):
    with writer_lock_held(repo), refused("still_queued", kind=StillQueued) as caught:
        client.call(OUTPUT, timeout=0.05)
    command_id = caught.value.command_id
    assert command_id in str(caught.value)
    assert client.call(OUTPUT, id=command_id).id == 1
    assert count(client) == 1


def test_a_query_that_times_out_names_the_submit_that_it_waits_for(client, repo):
    count(client)
    with writer_lock_held(repo):
        ticket = client.submit(OUTPUT)
        with refused("still_queued", ticket.id):
            client.call(c.ListOutputs(), timeout=0.05)


def test_a_fault_in_a_handler_fails_that_command_alone(client, monkeypatch):
    def broken(command, ctx):
        ctx.db.execute("DELETE FROM agent_outputs")
        raise KeyError("oops")

    replace_handler(monkeypatch, c.PauseRun, broken)
    tickets = [client.submit(command) for command in (OUTPUT, c.PauseRun(), OUTPUT)]
    assert [ticket.receipt().status for ticket in tickets] == ["applied", "failed", "applied"]
    assert tickets[1].receipt().error.code == "internal"
    assert count(client) == 2


def test_the_journal_is_listed_filtered_and_followed(soda):
    soda.call(OUTPUT, actor="one")
    soda.call(c.AppendMemory("x"), actor="two")
    soda.call(OUTPUT, actor="two")

    def seqs(query):
        return [entry.seq for entry in soda.call(query).entries]

    assert seqs(c.ListJournal()) == [1, 2, 3]
    assert seqs(c.ListJournal(limit=1, before=3)) == [2]
    assert seqs(c.ListJournal(of_kind="output.record", by_actor="two")) == [3]
    assert seqs(c.FollowJournal(after=1)) == [2, 3]
    assert seqs(c.FollowJournal(after=3, wait_seconds=0)) == []


@pytest.mark.parametrize("summary", ["one", "another"])
def test_waiting_for_the_queue_leaves_no_repeat_in_it(client, repo, summary):
    client.call(c.RecordOutput("executor", "one"), id="same", actor="ann")
    with closing(QueueFile(project_of(repo))) as queue:
        queue.put(pack(seal(c.RecordOutput("executor", summary), "same", "ann")))
        assert client.call(c.WaitForQueue()).depth == 0
        assert not queue.span()
    assert count(client) == 1
