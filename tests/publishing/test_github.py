"""GitHub's part, against a stand-in that GitHub's own description keeps honest."""

import jsonschema
import msgspec
import pytest

from soda_state.commands import (
    CreateBranch,
    ImportTasks,
    ListTasks,
    PublishRun,
    RevertTask,
    StartRun,
)
from soda_state.errors import SodaWarning
from soda_state.forges.api import Api
from tests.git.helpers import write
from tests.publishing import openapi
from tests.publishing.github import NAME, TOKEN, GitHub
from tests.publishing.stub import serving
from tests.support import git, refused


@pytest.fixture
def github(upstream, team, repo, tmp_path, monkeypatch):
    """Each answer that is decoded has its shape compared with the description, too."""
    openapi.description()
    github, decode = GitHub(tmp_path), Api._decode

    def checked(api, answer, shape):
        if answer.status < 300:
            openapi.check_readable(shape, github.called[-1].schema(answer.status))
        return decode(api, answer, shape)

    monkeypatch.setattr(Api, "_decode", checked)
    with serving(github) as server:
        github.url = server.url
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GITHUB_SERVER_URL", server.url)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        git(repo, "remote", "set-url", "origin", f"{server.url}/{NAME.lower()}.git")
        team.call(CreateBranch("fleet/night"))
        team.call(StartRun("A night's work", branch="fleet/night"))
        yield github
    assert github.faults == []


def land(team, task=None):
    begun = team.begin("ann", task or team.new())
    write(begun.path, {begun.task.id: "done\n"})
    team.land("ann")


def titles(team, ids):
    return sorted(task.title for task in team.call(ListTasks()).tasks if task.id in ids)


def review(id, login, state, body="Please change it"):
    return {"id": id, "user": login and {"login": login}, "state": state, "body": body}


def comment(id, login, review_id):
    place = {"path": f"file{id}", "diff_hunk": "@@ -0,0 +1 @@\n+a", "user": {"login": login}}
    return {"id": id, "pull_request_review_id": review_id, "body": "Why?", **place}


def test_every_operation_from_an_import_to_a_revert(github, team):
    github.issues = [
        {"number": 3, "title": "Has a plain label", "labels": [{"name": "Fleet"}]},
        {"number": 2, "title": "A pull request", "labels": [{"name": "fleet"}], "pull_request": {}},
        {"number": 1, "title": "On the second page", "labels": [{"name": "fleet"}], "body": "Text"},
    ]
    assert team.call(ImportTasks(label="fleet")).created == 2
    (first,) = (task.id for task in team.call(ListTasks("second")).tasks)
    land(team, first)
    published = team.call(PublishRun())
    (pull,) = github.pulls
    assert published.url == pull["html_url"]
    assert "\nCloses #1\n" in pull["body"]

    github.statuses[published.commit] = [
        {"context": name, "state": name} for name in ("success", "pending", "failure", "error")
    ]
    github.check_runs[published.commit] = [
        {"name": f"run {conclusion}", "conclusion": conclusion, "output": {"title": "Output"}}
        for conclusion in (None, "success", "cancelled", "failure", "timed_out")
    ]
    github.permissions = {"ada": "admin", "wes": "write", "ray": "read", "nil": "none"}
    github.reviews = [
        review(1, "ada", "CHANGES_REQUESTED"),
        review(2, "wes", "APPROVED"),
        review(3, "wes", "PENDING"),
        review(4, "wes", "DISMISSED"),
        *(
            review(5 + n, who, "COMMENTED")
            for n, who in enumerate(["ray", "nil", "app[bot]", None])
        ),
        review(9, "wes", "COMMENTED", body=""),
    ]
    github.comments = [*(comment(id, "wes", id) for id in (2, 3, 4, 9)), comment(5, "ray", 5)]
    assert titles(team, team.call(PublishRun()).new_tasks) == [
        "Address the review by ada",
        "Address the review by wes on file2",
        "Address the review by wes on file9",
        "Make the status error pass",
        "Make the status failure pass",
        "Make the status run failure pass",
        "Make the status run timed_out pass",
    ]
    before = len(github.called)
    assert team.call(PublishRun()).new_tasks == []
    assert not {"pulls/create", "pulls/update"} & {one.id for one in github.called[before:]}

    team.call(RevertTask(first))
    team.call(PublishRun())
    assert "Closes" not in pull["body"]
    implemented = {name for name in vars(GitHub) if not name.startswith("_")}
    assert {one.id.replace("/", "_").replace("-", "_") for one in github.called} == implemented


def test_a_token_that_may_not_read_checks_still_gets_the_rest(github, team):
    land(team)
    github.statuses[team.call(PublishRun()).commit] = [{"context": "ci", "state": "failure"}]
    github.forbidden.add("checks/list-for-ref")
    with pytest.warns(SodaWarning, match="Not all statuses"):
        assert titles(team, team.call(PublishRun()).new_tasks) == ["Make the status ci pass"]


def test_githubs_own_token_goes_to_no_other_server(github, team, monkeypatch):
    monkeypatch.delenv("GITHUB_SERVER_URL")
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    land(team)
    with refused("unauthorized", "There is no token"):
        team.call(PublishRun())
    assert github.called == []


def test_a_token_that_was_pasted_badly_is_not_shown(github, team, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", f"\u201c{TOKEN}\n\u201d")
    with refused("unauthorized", "GITHUB_TOKEN") as caught:
        team.call(ImportTasks(label="fleet"))
    assert TOKEN not in repr(caught.value)


def test_the_judge_refuses_what_github_does_not_describe():
    class Strict(msgspec.Struct):
        body: str

    pulls = "/repos/a/b/pulls"
    with pytest.raises(KeyError):
        openapi.Operation("GET", pulls, {"limit": "1"}, {})
    with pytest.raises(jsonschema.ValidationError):
        openapi.Operation("POST", pulls, {}, {"title": "No branches"})
    with pytest.raises(AssertionError, match="body may be null"):
        openapi.check_readable(list[Strict], openapi.Operation("GET", pulls, {}, {}).schema(200))
