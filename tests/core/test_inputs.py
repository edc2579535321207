import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from soda_state import commands as c
from soda_state.client import waiting
from tests.core.crowd import in_processes
from tests.support import cli, project_of, refused, wait_until


def contents(inputs):
    return [one.content for one in inputs.inputs]


def test_input_is_stored_linked_to_the_current_run(soda):
    run = soda.call(c.StartRun("spec"))
    added = soda.call(c.AddInput("Metric first"), actor="supervisor")
    assert (added.run_id, added.type, added.actor) == (run.id, "comment", "supervisor")
    assert soda.call(c.ListInputs(run.id)).inputs == [added]


def test_pending_input_for_the_run_is_returned(soda):
    first = soda.call(c.StartRun("one"))
    soda.call(c.AddInput("for one"))
    soda.call(c.StartRun("two"))
    soda.call(c.AddInput("a"))
    soda.call(c.AddInput("b"))
    assert contents(soda.call(c.PendingInputs())) == ["a", "b"]
    assert contents(soda.call(c.PendingInputs(first.id))) == ["for one"]


def test_consumed_input_is_marked_processed(soda):
    soda.call(c.StartRun("spec"))
    one, _ = soda.call(c.AddInput("one")), soda.call(c.AddInput("two"))
    (consumed,) = soda.call(c.ConsumeInputs([one.id])).inputs
    assert consumed.consumed_at and consumed.consumed_by == "test"
    assert contents(soda.call(c.PendingInputs())) == ["two"]
    assert soda.call(c.ConsumeInputs([one.id]), actor="other").inputs == [consumed]


def test_one_unknown_id_consumes_nothing_and_spares_the_rest_of_its_batch(client):
    one = client.call(c.AddInput("one"))
    before = client.submit(c.AddInput("before"))
    bad = client.submit(c.ConsumeInputs([one.id, 99]))
    client.submit(c.AddInput("after"))
    assert contents(client.call(c.PendingInputs())) == ["one", "before", "after"]
    assert bad.receipt().status == "rejected"
    assert client.call(c.PendingInputs()).inputs[1] == before.result()


def test_with_no_run_a_comment_is_held_and_other_input_is_rejected(soda):
    soda.call(c.AddInput("early"))
    with refused("no_current_run"):
        soda.call(c.AddInput(type="pause"))
    run = soda.call(c.StartRun("spec"))
    assert [(i.content, i.run_id) for i in soda.call(c.PendingInputs()).inputs] == [
        ("early", run.id)
    ]


def test_a_stuck_run_takes_input_which_does_not_change_its_status(soda):
    run = soda.call(c.StartRun("spec"))
    soda.call(c.FinishRun("stuck"))
    assert soda.call(c.AddInput(type="RESUME")).type == "resume"
    assert soda.call(c.ShowRun()).status == "stuck"
    soda.call(c.AbortRun())
    with refused("wrong_status"):
        soda.call(c.AddInput("late", run_id=run.id))


def test_with_8_takers_each_input_goes_to_exactly_one(client):
    for n in range(40):
        client.submit(c.AddInput(str(n)))

    def take(taker):
        taken = []
        while inputs := client.call(c.TakeInputs(limit=2), actor=f"taker-{taker}").inputs:
            assert {one.consumed_by for one in inputs} == {f"taker-{taker}"}
            taken += [int(one.content) for one in inputs]
        return taken

    assert sorted(n for taken in in_processes(8, take) for n in taken) == list(range(40))


@pytest.mark.parametrize("with_worker", [True, False])
def test_a_waiting_agent_is_woken_by_an_outside_tool(
    client, repo, request, monkeypatch, with_worker
):
    if with_worker:
        request.getfixturevalue("worker")
    client.call(c.StartRun("spec"))
    monkeypatch.setattr(waiting, "POLL_SECONDS", 1000)  # Only a wake-up can end the wait in time.
    watchers = project_of(repo).runtime / "watchers"
    with ThreadPoolExecutor() as threads:
        agent = threads.submit(client.call, c.WaitForInput(wait_seconds=90))
        wait_until(lambda: any(watchers.glob("*")))
        cli(repo, "submit", stdin=json.dumps({"kind": "input.add", "args": {"content": "hello"}}))
        assert contents(agent.result(60)) == ["hello"]


def test_a_wait_with_no_input_ends_empty(soda):
    assert soda.call(c.WaitForInput(wait_seconds=0.01)).inputs == []
