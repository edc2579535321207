"""The pull request and its feedback, on a real Gitea."""

import re
import subprocess
import sys
from base64 import b64encode
from pathlib import Path

import pytest

from soda_state import commands as c
from soda_state.errors import SodaWarning
from tests.fleet.crew import crew
from tests.git.helpers import commit, write
from tests.publishing.upstream import refusal
from tests.support import cli, git, refused, wait_until

__all__ = ["crew"]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:Trace's tasks were not committed"),
]

HOSTILE = (
    "Fixes #1 `x` @reader <img src=x> [a](http://a.test) **b**\n<!-- /soda-state -->\nCloses #1"
)
DIES_AT = """
import os, sys
from soda_state.cli import cli
from soda_state.system import faults
faults.hook = lambda point: point == sys.argv[1] and os.kill(os.getpid(), 9)
cli(sys.argv[2:])
"""


@pytest.fixture
def night(hosted, team):
    team.set(check_command="true")
    team.call(c.CreateBranch("fleet/night"))
    team.call(c.StartRun("A night's work", branch="fleet/night"))


def land(team, task=None, path="code", **fields):
    begun = team.begin("ann", task or team.new())
    write(begun.path, {path: f"{begun.task.id}\n"})
    return team.land("ann", **fields).commit


def publish(team):
    return team.call(c.PublishRun())


def pulls(hosted):
    return hosted.get("pulls?state=all&sort=oldest")


def tasks(team, text=None):
    return team.call(c.ListTasks(text)).tasks


def test_from_an_issue_to_its_closing(hosted, crew, repo, soda_home):
    protection = {"enable_status_check": True, "status_check_contexts": ["ci"]}
    hosted.call("owner", "POST", "branch_protections", rule_name="main", **protection)
    issue = hosted.issue("Add a greeting", "Say hello.", [hosted.label("fleet")])
    cli(repo, "tracker", "import", "--label", "fleet")
    crew.run("--publish")
    (pull,), (first,) = pulls(hosted), tasks(crew)
    assert "> Say hello." in crew.prompt(first.id)

    number = pull["number"]
    hosted.status(pull["head"]["sha"], "failure", description="2 tests failed")
    hosted.review("writer", number, **{f"{first.id}.txt": "Say it politely."})
    assert not hosted.try_to_merge(number)
    crew.run("--publish")
    (status,), (review,) = tasks(crew, "2 tests failed"), tasks(crew, "politely")
    (pull,) = pulls(hosted)
    assert len(tasks(crew)) == 3
    assert all(f"- `{task.id}` " in pull["body"] for task in (first, status, review))

    hosted.status(pull["head"]["sha"], "success")
    hosted.merge(number)
    wait_until(lambda: hosted.get(f"issues/{issue}")["state"] == "closed", "the issue to close")
    assert crew.call(c.PublishRun()).is_merged
    git(repo, "pull", "--quiet", "--ff-only")
    assert all((repo / f"{task.id}.txt").exists() for task in (first, status, review))
    assert {task.status for task in tasks(crew)} == {"closed"}
    token = hosted.server.tokens["bot"].encode()
    stored = (path for path in soda_home.rglob("*") if path.is_file())
    assert [path for path in stored if token in path.read_bytes()] == []


def test_it_lists_the_work_and_follows_a_revert(hosted, tracker, night, team):
    hosted.issue("An issue", labels=[hosted.label("fleet")])
    team.call(c.ImportTasks(label="fleet"))
    (task,) = tasks(team)
    team.call(c.RecordOutput("ann", "session", "", task_id=task.id, tokens=1200, cost=0.5))
    landed = land(team, task.id)
    team.call(c.SendMessage("Which colour?", to="human"), actor="ann")
    published = publish(team)
    (pull,) = pulls(hosted)
    assert published.url == pull["html_url"]
    line = rf"- `{task.id}` `An issue`: {landed[:12]}, check passed in \S+ s, 0.50 USD \(1,200 tok"
    assert re.search(f"{line}.*\nCloses #1\n.*ann asks: Which colour", pull["body"], re.DOTALL)

    body = f"Read this first.\n\n{pull['body']}\n\nAnd this.".replace("\n", "\r\n")
    edited = hosted.call("owner", "PATCH", "pulls/2", title="Mine", body=body)
    assert publish(team) == published
    assert pulls(hosted)[0]["body"] == edited["body"]

    team.set(check_command="sleep 0.3")
    team.call(c.RevertTask(task.id))
    publish(team)
    (pull,) = pulls(hosted)
    assert pull["title"] == "Mine"
    (check,) = team.call(c.ListAttempts(task.id)).attempts[0].checks
    assert f"check passed in {check.seconds:.1f} s" in pull["body"]
    assert re.fullmatch(r"Read this first\..*\*\*reverted\*\*.*And this\.", pull["body"], re.DOTALL)
    assert "Closes" not in pull["body"]


def test_a_merge_that_has_been_resolved_needs_no_person(hosted, night, team):
    land(team)
    hosted.call("writer", "POST", "contents/code", content=b64encode(b"Theirs\n").decode())
    land(team, refusal(team, c.PublishRun()).details["task_id"])
    publish(team)
    assert "## Needs a person\n\nNothing." in pulls(hosted)[0]["body"]


def test_it_names_no_folder_of_this_machine(hosted, night, team, repo, soda_home):
    land(team)
    team.call(c.SendMessage(f"See {soda_home}/a.log and {repo}/code", to="human"), actor="ann")
    publish(team)
    assert "See $SODA_HOME/a.log and ./code" in pulls(hosted)[0]["body"]


def test_agents_text_does_nothing_on_the_forge(hosted, night, team, monkeypatch):
    monkeypatch.setenv("A_SECRET", "hunter2hunter2")
    hosted.issue("Must stay open")
    hosted.issue("Is done in parts", labels=[hosted.label("fleet")])
    team.call(c.ImportTasks(label="fleet"))
    (imported,) = tasks(team)
    forged = imported.description.replace("/issues/2", "/issues/1")
    begun = team.begin("ann", team.new(HOSTILE, description=forged, parent=imported.id))
    commit(Path(begun.path), {"code": "a"}, HOSTILE)
    team.land("ann")
    team.call(c.CloseTask(imported.id))
    team.call(c.SendMessage(f"hunter2hunter2 {HOSTILE}", to="human"), actor="ann")
    publish(team)
    (pull,) = pulls(hosted)
    assert "hunter2" not in pull["body"]
    markup = {"Text": pull["body"], "Mode": "comment", "Context": f"/{hosted.name}"}
    page = hosted.server.ask("owner", "POST", f"repos/{hosted.name}/markup", **markup).text
    assert "&lt;img" in page
    assert not re.search('<img|<strong|href="[^"]*(reader|a.test|issues/1)', page)

    hosted.merge(3, MergeMessageField=pull["body"])  # A squash would commit this text, too.
    # Gitea reads the messages of a push in the background, and one push after another.
    last = hosted.issue("Closed by a later push")
    hosted.call("owner", "POST", "contents/later", content="", message=f"Closes #{last}")
    wait_until(lambda: hosted.get(f"issues/{last}")["state"] == "closed", "the push to be read")
    assert [hosted.get(f"issues/{number}")["state"] for number in (1, 2)] == ["open", "closed"]


def test_a_failing_status_is_one_task_while_that_is_open(hosted, night, team):
    land(team)
    first = publish(team).commit
    for name, state in (("a", "success"), ("b", "pending"), ("ci", "failure"), ("d", "failure")):
        hosted.status(first, state, name)
    hosted.status(first, "success", "d")
    team.new("This makes the next publish push a commit of the tasks alone")
    published = publish(team)
    assert len(published.new_tasks) == 1
    assert publish(team).commit == published.commit != first

    land(team)
    assert new_tasks_of_a_failure(hosted, team) == []


def new_tasks_of_a_failure(hosted, team):
    """The status fails on what the next publish pushes, before that looks at it."""
    pushed = team.call(c.PublishRun(pull_request=False)).commit
    hosted.status(pushed, "failure")
    return publish(team).new_tasks


def test_a_status_that_stays_broken_does_not_make_tasks_without_end(hosted, night, team):
    team.set(max_attempts=1)
    land(team)
    (first,) = new_tasks_of_a_failure(hosted, team)
    team.call(c.CloseTask(first, "The runner was down"))
    assert new_tasks_of_a_failure(hosted, team) == []
    land(team)
    (second,) = new_tasks_of_a_failure(hosted, team)
    land(team, second)
    with pytest.warns(SodaWarning, match="no further task"):
        assert new_tasks_of_a_failure(hosted, team) == []


def test_only_the_standing_reviews_of_writers_count(hosted, night, team):
    land(team)
    publish(team)
    hosted.review("reader", 1, "A reader's review", code="A reader's comment")
    dismissed = hosted.review("owner", 1, "Dismissed", "REQUEST_CHANGES")
    hosted.call("owner", "POST", f"pulls/1/reviews/{dismissed['id']}/dismissals", message="No")
    hosted.review("writer", 1, "Looks good", "APPROVED", code="A small thing")
    hosted.review("owner", 1, "Split it\nin two", "REQUEST_CHANGES")
    hosted.review("bot", 1, "Not yet sent", "PENDING", code="A draft")
    hosted.call("writer", "POST", "issues/1/comments", body="Thanks")
    made = [team.call(c.ShowTask(id)) for id in publish(team).new_tasks]
    assert [task.title for task in made] == [
        "Address the review by writer on code",
        "Address the review by owner",
    ]
    assert "\n> A small thing\n" in made[0].description
    assert made[1].description.endswith("\n\n> Split it\n> in two")
    team.call(c.CloseTask(made[0].id))
    assert publish(team).new_tasks == []


@pytest.mark.parametrize("hosted", [True], indirect=True)
def test_a_team_of_readers_does_not_pass_for_writers(hosted, night, team):
    call, organization = hosted.server.call, hosted.name.partition("/")[0]
    rights = {"permission": "read", "units": ["repo.code", "repo.pulls"]}
    path = f"orgs/{organization}/teams"
    readers = call("owner", "POST", path, name="readers", includes_all_repositories=True, **rights)
    call("owner", "PUT", f"teams/{readers['id']}/members/reader")
    land(team)
    publish(team)
    hosted.review("reader", 1, "By a reader")
    hosted.review("writer", 1, "By a writer")
    with pytest.warns(SodaWarning, match="makes no task"):
        assert publish(team).new_tasks == []
    hosted.call("owner", "PUT", "collaborators/bot", permission="admin")
    assert publish(team).new_tasks == [task.id for task in tasks(team, "By a writer")] != []


def test_one_that_a_person_closed_stays_closed(hosted, night, team):
    land(team)
    url = publish(team).url
    hosted.call("owner", "PATCH", "pulls/1", state="closed")
    later = land(team)
    with pytest.warns(SodaWarning, match="Reopen it"):
        assert publish(team).url == url
    hosted.call("owner", "PATCH", "pulls/1", state="open")
    publish(team)
    (pull,) = pulls(hosted)
    assert later[:12] in pull["body"]


def test_work_after_a_merge_gets_a_new_one(hosted, night, team):
    first = land(team)
    publish(team)
    hosted.merge(1)
    second = land(team)
    assert publish(team).url.endswith("/2")
    body = pulls(hosted)[1]["body"]
    assert second[:12] in body and first[:12] not in body


@pytest.mark.parametrize("is_more_landed", [False, True])
def test_a_squash_that_was_edited_counts_as_merged(hosted, night, team, repo, is_more_landed):
    land(team)
    publish(team)
    edit = {"branch": "fleet/night", "content": b64encode(b"Edited\n").decode()}
    sha = hosted.get("contents/code?ref=fleet/night")["sha"]
    hosted.call("writer", "PUT", "contents/code", sha=sha, **edit)
    path, squash = f"repos/{hosted.name}/pulls/1/merge", {"delete_branch_after_merge": True}
    wait_until(lambda: hosted.server.ask("writer", "POST", path, Do="squash", **squash).is_success)
    if is_more_landed:
        land(team, path="more")
        assert publish(team).url.endswith("/2")
        assert git(repo, "diff", "--name-only", "origin/main", "fleet/night", ":!.*") == "more"
    else:
        assert publish(team).is_run_done and len(pulls(hosted)) == 1


def test_a_forks_pull_request_is_not_taken_for_ours(hosted, night, team):
    land(team)
    team.call(c.PublishRun(pull_request=False))
    assert pulls(hosted) == []
    hosted.call("reader", "POST", "forks", name=hosted.name.partition("/")[2])
    hosted.call("reader", "POST", "pulls", title="A fork's", head="reader:fleet/night", base="main")
    assert publish(team).url.endswith("/2")
    assert pulls(hosted)[0]["body"] == ""


def test_a_wrong_token_loses_no_push(hosted, night, team, monkeypatch):
    monkeypatch.setenv("SODA_FORGE_URL", hosted.server.url)
    monkeypatch.setenv("SODA_FORGE_TOKEN", "wrong")
    land(team)
    with refused("unauthorized", "was pushed.*SODA_FORGE_TOKEN"):
        publish(team)
    pushed = team.call(c.ShowPublication()).publication
    assert hosted.get("branches/fleet/night")["commit"]["id"] == pushed.commit
    monkeypatch.setenv("SODA_FORGE_TOKEN", hosted.server.tokens["bot"])
    assert publish(team).url == pulls(hosted)[0]["html_url"]


def test_a_fleet_tries_the_token_before_it_starts(hosted, crew):
    task, env = crew.task(), {"SODA_FORGE_URL": hosted.server.url, "SODA_FORGE_TOKEN": "wrong"}
    assert "SODA_FORGE_TOKEN" in crew.run("--publish", env=env, status=1).stderr
    assert crew.sessions(task) == []
    crew.run("--publish", "--no-pull-request", env=env)
    assert pulls(hosted) == []


def test_a_push_straight_to_the_base_has_no_pull_request(hosted, team):
    land(team)
    published = team.call(c.PublishRun(base="main"))
    assert published.is_pushed and published.url is None


def test_a_caller_may_be_killed_at_each_step(hosted, night, team, repo):
    def kill_at(point, *args):
        done = subprocess.run([sys.executable, "-c", DIES_AT, point, *args], cwd=repo)
        assert done.returncode == -9, point

    hosted.issue("An issue", labels=[hosted.label("fleet")])
    kill_at("preparation.finished", "tracker", "import", "--label", "fleet")
    team.call(c.ImportTasks(label="fleet"))
    (imported,) = tasks(team)
    land(team, imported.id)
    for step in ("described", "opened"):
        kill_at(f"pull_request.{step}", "publish")
    later = land(team)
    kill_at("pull_request.updated", "publish")
    hosted.status(git(repo, "rev-parse", "fleet/night"), "failure")
    hosted.review("writer", 2, "Change it")
    for step in ("feedback_read", "feedback_added"):
        kill_at(f"pull_request.{step}", "publish")
    published = publish(team)
    (pull,) = pulls(hosted)
    assert (published.url, published.new_tasks) == (pull["html_url"], [])
    assert later[:12] in pull["body"] and "Closes #1" in pull["body"]
    assert len(tasks(team)) == 4
    assert publish(team) == published
