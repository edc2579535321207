"""What a person's controls do to the work."""

import os
import signal
from pathlib import Path

import pytest

from soda_state import SodaWarning
from soda_state import commands as c
from soda_state.commands.attempts import OpenApproval
from tests.git.helpers import commit, hook, tip, write
from tests.support import git, refused, wait_until
from tests.web.support import TOKENS, caller_of


def in_review(team, name):
    team.work("ann", {name: "Written\n"})
    return team.call(c.RequestReview(), actor="ann").id


def post(http, kind, seconds=0, **args):
    return http.post(f"/projects/demo/{kind}?actor=web&timeout={seconds}", json=args)


def failures(team):
    return [(one.kind, one.error.code) for one in team.call(c.ListFailed(routine=False)).entries]


@pytest.mark.parametrize("request_type", ["pause", "abort"])
@pytest.mark.parametrize("resume", [c.AddInput(type="resume"), c.ResumeRun()])
def test_no_task_begins_between_a_request_to_stop_and_a_resume(tracker, team, request_type, resume):
    task = team.new()
    team.call(c.StartRun("spec"))
    asked = team.call(c.AddInput(type=request_type))
    team.call(c.AddInput("A comment lifts nothing"))
    assert team.begin("ann").reason == "paused"
    assert team.call(c.PendingInputs()).inputs[0] == asked
    team.call(c.TakeInputs())
    assert team.begin("bob", task).reason == "paused"
    assert f"asked to {request_type}" in team.call(c.ShowStatus()).as_text()
    team.call(resume)
    assert team.begin("ann").task.id == task
    with refused("wrong_status"):
        team.call(c.ResumeRun())


@pytest.mark.parametrize("ending", [c.FinishRun("done"), c.StartRun("another")])
def test_a_request_to_stop_ends_with_its_run(team, ending):
    task = team.new()
    team.call(c.StartRun("spec"))
    team.call(c.AddInput(type="pause"))
    team.quietly(team.call, ending)
    assert team.begin("ann").task.id == task


def test_an_agent_can_still_act_on_a_request_to_pause(team):
    task = team.new()
    team.call(c.StartRun("spec"))
    team.call(c.AddInput(type="pause"))
    assert team.call(c.PauseRun()).status == "paused"
    team.call(c.ResumeRun())
    assert team.begin("ann").task.id == task


def test_four_approvals_outlive_their_requests_and_the_server(tracker, team, gate, start):
    team.set(remote_landing=True)
    tasks = [in_review(team, name) for name in ("a", "b", "bad", "c")]
    server = start("web", "--port=0", env=TOKENS)
    with caller_of(server) as http:
        assert [post(http, "task.approve", task_id=id).status_code for id in tasks] == [202] * 4
    server.process.kill()
    wait_until(lambda: len(team.call(c.ShowLandingQueue()).landings) == 4, "all to be queued")
    with refused("conflict", "under way"):
        team.call(c.ApproveTask(tasks[0]), actor="web", id="twice")
    team.call(c.DismissFailures(["twice"]))
    gate.open()
    wait_until(lambda: team.landed() == ["a", "b", "c"], "the good ones to land")
    (item,) = wait_until(lambda: team.call(c.ListAttention()).items, "the failure to show")
    assert (item.reason, item.task_id) == ("review", tasks[2]) and "The check " in item.text
    assert failures(team) == [("task.approve", "check_failed")]
    assert team.begin("bob", review=True).task.id == tasks[2]


def test_an_approval_that_is_killed_shows_and_frees_its_review(team, gate, start, tmp_path):
    team.set(remote_landing=True, check_command=f"echo $PPID > {tmp_path}/pid; {gate.command}")
    task = in_review(team, "a")
    with caller_of(start("web", "--port=0", env=TOKENS)) as http:
        post(http, "task.approve", task_id=task)
        gate.wait_for("a")
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
        assert wait_until(lambda: failures(team)) == [("task.approve", "abandoned")]
        team.expire(task)
        assert [item.reason for item in team.call(c.ListAttention()).items] == ["review"]
        assert Path(team.begin("web", review=True).path, "a").exists()
        gate.open()
        assert post(http, "task.approve", 60, task_id=task).json()["status"] == "applied"


def test_an_approval_needs_no_resume_and_leaves_its_actor_s_own_work_alone(tracker, team, repo):
    team.call(c.StartRun("spec"))
    task = in_review(team, "a")
    team.work("bob", {"b": ""})
    team.call(c.AddInput(type="pause"))
    with refused("wrong_status", "your own work"):
        team.call(c.ApproveTask(task), actor="ann")
    assert team.call(c.ApproveTask(task), actor="bob").task.status == "closed"
    assert git(repo, "log", "-1", "--format=%B").endswith("Actor: ann\nReviewed-by: bob")
    assert team.endings(task) == [("ann", "landed"), ("bob", "approved")]
    team.land("bob")
    assert team.landed() == ["a", "b"]
    team.call(c.PruneWorktrees())


def test_a_verdict_does_not_fall_on_later_work(tracker, team):
    task = in_review(team, "a")
    read = team.call(c.ShowTask(task)).attempts[0].head
    team.call(c.RequestChanges(task, "More", head=read))
    write(team.begin("ann").path, {"unread": ""})
    team.call(c.RequestReview(), actor="ann")
    for verdict in (c.ApproveTask(task, read), c.RequestChanges(task, "No", read)):
        with refused("conflict", "Read that first"):
            team.call(verdict)
    assert team.endings(task) == [("ann", "sent_back"), ("ann", "review_requested")]
    assert len(failures(team)) == 2


def test_the_last_request_for_changes_says_that_it_blocked_the_task(tracker, team):
    team.set(max_attempts=1)
    task = in_review(team, "a")
    with pytest.warns(SodaWarning, match="now blocked"):
        assert team.call(c.RequestChanges(task, "No")).status == "blocked"


def test_a_release_does_not_end_a_later_attempt(tracker, team):
    task = team.work("ann", {"a": ""}).task.id
    seen = team.call(c.ShowTask(task)).claim_id
    team.call(c.ReleaseTask(task), actor="ann")
    later = team.begin("bob").claim_id
    for claim in (seen, ""):
        with refused("conflict", "bob has claimed it"):
            team.call(c.ReleaseTask(task, force=True, if_claim=claim))
    assert team.endings(task) == [("ann", "released"), ("bob", None)]
    assert team.call(c.ReleaseTask(task, force=True, if_claim=later)).status == "open"


@pytest.mark.parametrize("files", [{"paths": ["src"]}, {"all": True}])
def test_a_commit_that_has_been_made_since_is_not_retried(client, repo, files):
    hook(repo, "pre-commit", "! grep -q bad src/a")
    write(repo, {"src/a": "bad"})
    assert client.send(c.CommitFiles("Add a", **files), id="first").error.code == "hook_refused"
    made = commit(repo, {"src/a": "good"})
    write(repo, {"src/a": "half writ"})
    with refused("wrong_status", "committed since"):
        client.call(c.RetryCommand("first"))
    client.call(c.WaitForQueue())
    assert tip(repo) == made


def test_a_commit_of_other_files_does_not_stop_a_retry(client, repo):
    hook(repo, "pre-commit", "! grep -q bad a")
    write(repo, {"a": "bad"})
    client.send(c.CommitFiles("Add a", ["a"]), id="first")
    write(repo, {"a": "good"})
    commit(repo, {"b": ""})
    client.call(c.RetryCommand("first"))
    client.call(c.WaitForQueue())
    assert git(repo, "show", "HEAD:a") == "good"


def test_with_no_worker_the_server_applies_a_retry_and_what_is_sent_meanwhile(
    client, repo, start, tmp_path
):
    hook(repo, "pre-commit", "exit 1")
    write(repo, {"a": ""})
    client.send(c.CommitFiles("Add a", ["a"]), id="first")
    hook(repo, "pre-commit", f"touch {tmp_path}/in; until [ -e {tmp_path}/go ]; do sleep .02; done")
    with caller_of(start("web", "--port=0", env=TOKENS)) as http:
        post(http, "queue.retry", 60, command_id="first")
        wait_until((tmp_path / "in").exists, "the retry to begin")
        assert post(http, "input.add", content="Meanwhile").status_code == 202
        (tmp_path / "go").touch()
        wait_until(lambda: post(http, "input.list").json()["result"]["inputs"], "the comment")
    assert git(repo, "log", "-1", "--format=%s") == "Add a"


NOISY = 'echo "E501 in a, key $MY_API_KEY"; seq -f "hook %g.....Passed" {lines}; echo Bye; exit 1'


@pytest.mark.parametrize("lines", [1, 1000, 200_000])
@pytest.mark.parametrize("command", [c.CommitFiles("Add a", all=True), c.LandTask()])
def test_a_hook_s_output_is_kept_and_shown_by_both_ends(team, repo, monkeypatch, command, lines):
    monkeypatch.setenv("MY_API_KEY", "hunter2hunter2")
    team.work("ann", {"a": ""})
    write(repo, {"b": ""})
    hook(repo, "pre-commit", NOISY.format(lines=lines))
    team.send(command, actor="ann", id="refused")
    error = team.call(c.ShowReceipt("refused")).error
    assert "E501 in a, key [redacted]\n" in error.message and "\nBye" in error.message
    assert len(error.message) < 6000
    if lines > 1:
        path = error.details["output_path"]
        whole = team.call(c.ReadCheckOutput(path, 3 << 20)).text
        assert "hunter2" not in whole and "hook 500....." in whole
        assert ("left out here" in whole) == (lines == 200_000)
        short = team.call(c.ReadCheckOutput(path, 100)).text.splitlines()
        assert (short[0], short[-1]) == ("E501 in a, key [redacted]", "Bye")


def test_a_failed_check_and_a_failed_post_hook_show_their_start_too(team, repo):
    team.set(check_command=NOISY.format(lines=1000))
    team.work("ann", {"a": ""})
    with refused("check_failed", "(?s)E501.*left out here.*Bye"):
        team.land("ann")
    hook(repo, "post-commit", NOISY.format(lines=1000))
    write(repo, {"b": ""})
    with pytest.warns(SodaWarning, match="(?s)E501.*left out here.*Bye"):
        team.call(c.CommitFiles("Add b", ["b"]))


def test_an_approval_under_way_is_not_taken_for_its_actor_s_own_work(team):
    task = in_review(team, "a")
    own = team.work("bob", {"b": ""})
    team.set(check_command="test -e b")
    team.call(OpenApproval(c.ApproveTask(task)), actor="bob")
    assert team.call(c.RunCheck(), actor="bob").task_id == own.task.id
    assert team.begin("bob").task.id == own.task.id and Path(own.path, "b").exists()
    assert team.land("bob").task.id == own.task.id
