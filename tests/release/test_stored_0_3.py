"""What version 0.3 stored. Every later version must open it, so its archive never changes.

The archive holds a repository, its remote and its `SODA_HOME`, with the worktrees:

fleet-1   has landed "Parse CSV" on the run's branch, which is published.
ann       holds "Live", has failed one check, has an uncommitted file, and has asked a question.
bob       has released "Released", has asked for a review of "Awaits review", and has queued the
          command that hands "Handed back" back.

Only "Parse CSV" is in a commit. The other tasks and the spec are in `soda.db` alone.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

from soda_state import Client, SodaSaver
from soda_state import commands as c
from tests.support import cli, git, project_of
from tests.upkeep.support import sql

pytestmark = pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")


@pytest.fixture
def repo(tmp_path, soda_home):
    """The project is put in place as if it and its home had since moved."""
    stored = tmp_path / "stored"
    stored.mkdir()
    archive = Path(__file__).with_name("v0.3.tar.gz")
    subprocess.run(["tar", "--no-same-owner", "-xzf", archive], cwd=stored, check=True)
    shutil.copytree(stored / "home", soda_home, dirs_exist_ok=True)
    repo = stored / "demo"
    git(repo, "worktree", "repair", *soda_home.glob("worktrees/*/*/*"))
    sql(project_of(repo).database, "UPDATE claims SET expires_at = '9999-01-01T00:00:00Z'")
    return repo


@pytest.fixture
def old(repo):
    with Client.open(repo) as client:
        yield client


def task(client, title):
    (found,) = (one for one in client.call(c.ListTasks()).tasks if one.title == title)
    return client.call(c.ShowTask(found.id))


def test_its_tasks_and_specs_are_all_there(old, repo):
    assert {one.title: one.status for one in old.call(c.ListTasks()).tasks} == {
        "Parse CSV": "closed",
        "Released": "open",
        "Awaits review": "in_progress",
        "Live": "in_progress",
        "Handed back": "in_progress",
        "Later": "open",
    }
    csv, later = task(old, "Parse CSV"), task(old, "Later")
    (spec,) = old.call(c.ListSpecs()).specs
    assert (csv.tags, csv.description, spec.content) == (["io"], "Semicolons ✓", "CSV first")
    assert later.blocked_by == [task(old, "Live").id]
    assert c.TaskLink(later.id, "implements", spec.id) in later.links
    assert git(repo, "status", "--short") == ""
    cli(repo, "doctor")


def test_its_settings_come_from_both_files(old):
    listed = {one.name: (one.value, one.source) for one in old.call(c.ListSettings()).settings}
    assert listed["check_command"] == ("test ! -e broken.txt", "soda.toml on fleet/night")
    assert listed["max_attempts"] == (4, "soda.toml on fleet/night")
    assert listed["lease_seconds"] == (900, "settings set")


def test_its_fleets_spending_and_transcript_are_there(old):
    budget = old.call(c.ShowBudget())
    assert (budget.max_cost, budget.cost, budget.tokens) == (20, 0.04, 5200)
    csv = task(old, "Parse CSV")
    assert [(one.actor, one.ending) for one in csv.attempts] == [("fleet-1", "landed")]
    (session,) = (one for one in csv.outputs if one.output_path)
    transcript = old.call(c.ReadTranscript(session.id))
    assert transcript.is_whole
    assert "crème brûlée" in [entry.text for entry in transcript.entries]


def test_its_memory_question_and_checkpoints_are_there(old, repo):
    assert old.call(c.ReadMemory()).text == "## Pinned\n\n- Never edit generated files\n"
    assert [one.text for one in old.call(c.ListMessages(open=True)).messages] == ["Which units?"]
    assert [item.reason for item in old.call(c.ListAttention()).items] == ["question", "review"]
    with SodaSaver.open(repo) as saver:
        latest = saver.get_tuple({"configurable": {"thread_id": "chat"}})
    said = [message.content for message in latest.checkpoint["channel_values"]["messages"]]
    assert said == ["one", "salt " * 400, "two", "salt " * 400]


def test_its_queued_commands_apply(old):
    queued = old.call(c.ListQueue()).commands
    assert [one.kind for one in queued] == ["task.hand_back", "run.limit", "project.note_quota"]
    old.call(c.WaitForQueue())
    assert {old.call(c.ShowReceipt(one.id)).status for one in queued} == {"applied"}
    assert [entry.kind for entry in old.call(c.ListFailed()).entries] == ["task.land"]
    assert task(old, "Handed back").status == "open"
    assert old.call(c.ShowBudget()).max_tokens == 9000


def test_its_work_lands_and_is_published_where_the_run_was(old, repo):
    remote = repo.with_name("origin.git")
    publication = old.call(c.ShowStatus()).publication
    assert (publication.remote, publication.base) == ("origin", "main")
    assert publication.commit == git(remote, "rev-parse", "fleet/night")

    assert [check.outcome for check in task(old, "Live").attempts[0].checks] == ["failed"]
    old.call(c.LandTask(), actor="ann")
    old.call(c.ApproveTask(task(old, "Awaits review").id), actor="ann")
    for title in ("Released", "Handed back"):
        old.call(c.BeginTask(task_id=task(old, title).id), actor="cy")
        old.call(c.LandTask(), actor="cy")

    assert old.call(c.PublishRun()).is_pushed
    for name in ("csv", "live", "awaited", "saved", "half"):
        assert git(remote, "show", f"fleet/night:{name}.txt") == name
    assert len(git(remote, "show", "fleet/night:.sudocode/issues.jsonl").splitlines()) == 6
