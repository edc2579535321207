"""What version 0.1 stored. Every later version must open it, so its files never change."""

import pytest

from soda_state import Client, SodaSaver
from soda_state import commands as c
from tests.release.stored import install
from tests.support import git


@pytest.fixture
def old(repo, soda_home):
    install("v0.1", repo, soda_home)
    with Client.open(repo, actor="planner") as client:
        yield client


def task(client, title):
    return client.call(c.ShowTask(client.call(c.ListTasks(title)).tasks[0].id))


def test_its_records_are_all_there(old):
    run = old.call(c.ShowRun())
    assert (run.spec_content, run.config, run.status) == ("# Import recipes", {"max": 3}, "running")
    assert old.call(c.ShowIteration()).intent == "Parse"
    assert old.call(c.ShowOutput(1)).content == "crème brûlée"
    assert [one.content for one in old.call(c.PendingInputs()).inputs] == ["Metric first"]
    assert old.call(c.ReadMemory()).text == "- Exports use semicolons.\n"
    (replaced,) = old.call(c.ListMemoryVersions()).versions
    assert old.call(c.ReadMemory(replaced.version)).text == "- old\n"
    assert {s.name: s.value for s in old.call(c.ListSettings()).settings}["retention_days"] == 36500


def test_its_tasks_and_specs_are_all_there(old):
    csv, (spec,) = task(old, "Parse CSV"), old.call(c.ListSpecs()).specs
    assert (csv.tags, csv.issue_type, csv.estimated_minutes) == (["io"], "feature", 30)
    assert [(one.author, one.text) for one in csv.comments] == [("executor-1", "Started")]
    assert c.TaskLink(csv.id, "implements", spec.id) in csv.links
    assert task(old, "Report bad rows").blocked_by == [csv.id]
    assert spec.content == "Semicolons ✓"
    assert "executor-1" in [event.actor for event in old.call(c.ReadTaskHistory(csv.id)).events]


def test_its_queued_commands_apply(old, repo):
    assert old.call(c.ListQueue()).depth == 5
    old.call(c.WaitForQueue())
    assert [entry.id for entry in old.call(c.ListFailed()).entries] == ["rejected-1"]
    assert old.call(c.ShowOutput(2)).summary == "Queued"
    assert old.call(c.ReadMemory()).text.endswith("- queued\n")
    assert task(old, "Parse CSV").status == "closed"
    assert git(repo, "branch", "--list", "feature/queued") == "feature/queued"
    assert old.call(c.PendingInputs()).inputs[-1].type == "pause"


def test_its_ids_and_failures_can_still_be_retried(old):
    again = c.RecordOutput("executor", "12 tests pass", content="crème brûlée")
    assert old.call(again, id="output-1").id == 1
    old.call(c.PauseRun())
    old.call(c.RetryCommand("rejected-1"))
    old.call(c.WaitForQueue())
    assert old.call(c.ShowRun()).status == "running"


def test_its_checkpoints_load(old, repo):
    with SodaSaver.open(repo) as saver:
        latest = saver.get_tuple({"configurable": {"thread_id": "chat"}})
    said = [message.content for message in latest.checkpoint["channel_values"]["messages"]]
    assert said == ["one", "salt " * 400, "two", "salt " * 400]
