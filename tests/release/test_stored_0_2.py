"""What version 0.2 stored. Every later version must open it, so its files never change."""

import pytest

from soda_state import Client
from soda_state import commands as c
from tests.embedded.helpers import jsonl, records, write
from tests.release.stored import install
from tests.support import git
from tests.upkeep.support import sql


@pytest.fixture
def old(repo, soda_home):
    install("v0.2", repo, soda_home)
    with Client.open(repo, actor="planner") as client:
        yield client


def task(client, title):
    return client.call(c.ShowTask(client.call(c.ListTasks(title)).tasks[0].id))


def inbox(client, actor):
    return [message.text for message in client.call(c.ReadInbox(), actor=actor).messages]


def test_its_attempts_and_costs_are_all_there(old):
    csv, rows, export = (task(old, title) for title in ("Parse CSV", "Report bad rows", "Export"))
    (landed,) = csv.attempts
    assert (csv.status, landed.actor, landed.ending) == ("closed", "ann", "landed")
    assert [check.outcome for check in landed.checks] == ["passed"]
    assert [output.summary for output in csv.outputs] == ["crème brûlée"]
    assert [one.ending for one in rows.attempts] == ["review_requested"]
    assert [(one.ending, one.note) for one in export.attempts] == [("released", "No format yet")]
    total = old.call(c.ReportRun()).total
    assert (total.commits, total.tokens, total.cost) == (1, 5200, 0.04)
    assert old.call(c.ClaimTask()).task.id == export.id  # The other still awaits its review.


def test_its_messages_and_notes_are_all_there(old):
    assert inbox(old, "ann") == ["Metric"]
    assert [one.text for one in old.call(c.ListMessages(open=True)).messages] == ["Which format?"]
    assert "Pinned" in old.call(c.ReadMemory()).text
    notes = old.call(c.ListMemoryVersions()).notes
    assert {(note.added_by, note.is_pinned) for note in notes} == {
        ("planner", True),
        ("ann", False),
    }


def test_its_queued_commands_apply(old):
    assert old.call(c.ListQueue()).depth == 3
    old.call(c.WaitForQueue())
    assert [entry.id for entry in old.call(c.ListFailed()).entries] == ["rejected-1"]
    assert "Exports use semicolons." in old.call(c.ReadMemory()).text
    assert inbox(old, "bob") == ["Queued"]
    assert task(old, "Queued plan").status == "open"


def test_a_landed_task_that_git_had_put_back_is_closed(repo, soda_home):
    install("v0.2", repo, soda_home)
    file = repo / ".sudocode/issues.jsonl"
    stale = {"status": "open", "closed_at": None, "updated_at": "2020-01-01T00:00:00.000Z"}
    write(file, jsonl(*(line | stale for line in records(file).values())))
    with Client.open(repo) as client:
        assert [task(client, title).status for title in ("Parse CSV", "Export")] == [
            "closed",
            "open",
        ]


def test_its_uncommitted_files_leave_the_checkout_if_the_run_has_a_branch(repo, soda_home):
    install("v0.2", repo, soda_home)
    git(repo, "branch", "night")
    (database,) = soda_home.glob("projects/*/soda.db")
    sql(database, "UPDATE runs SET milestone_branch = 'night'")
    with Client.open(repo) as client:
        assert client.call(c.ListTasks()).total == 3
    assert git(repo, "status", "--short") == ""
