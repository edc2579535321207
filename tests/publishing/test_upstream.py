"""Merging what a teammate has pushed: code through the check, and tasks by field."""

import json
import uuid
from pathlib import Path

import msgspec
import pytest

from soda_state import commands as c
from soda_state.commands.forges import AddForgeTasks, ForgeTask
from tests.git.helpers import changes, commit, tip, write
from tests.publishing.upstream import refusal
from tests.support import git, json_lines, project_of
from tests.upkeep.support import sql

pytestmark = pytest.mark.slow

GUARDED = {"soda.toml": "max_attempts = 7\n", ".env": "KEY=1\n"}


def merge_task(team):
    (item,) = team.call(c.ListAttention()).items
    assert item.reason == "upstream"
    return item.task_id


def share_tasks(team, repo, upstream, *titles):
    ids = [team.new(title) for title in titles]
    team.call(c.CommitTasks())
    git(repo, "push", "--quiet")
    upstream.switch("main")
    return ids


def test_the_base_and_the_remotes_copy_are_checked_and_not_judged(team, run, upstream, tmp_path):
    team.call(c.PublishRun())
    upstream.push({"b.txt": "A reviewer's\n"}, "work")
    upstream.push(GUARDED)
    team.set(check_command=f"echo $(ls) >> {tmp_path}/seen")
    team.call(c.PublishRun())
    assert upstream.files() == [".env", "a.txt", "b.txt", "soda.toml"]
    assert (tmp_path / "seen").read_text().endswith("README.md a.txt b.txt soda.toml\n")
    assert team.call(c.ListAttention()).items == []


def test_a_conflict_becomes_one_task_whose_worktree_holds_the_merge(tracker, team, run, upstream):
    theirs = upstream.push({"a.txt": "Theirs\n", **GUARDED})
    team.new("Less urgent")
    errors = [refusal(team, c.PublishRun()) for _ in range(2)]
    status = team.call(c.ShowStatus())
    assert status.failed - status.routine_refusals == 1
    assert {(e.code, e.details["task_id"]) for e in errors} == {("conflict", merge_task(team))}
    assert "work" not in upstream.tips()
    begun = team.begin("bob")
    assert begun.task.id == merge_task(team)
    assert "<<<<<<<" in Path(begun.path, "a.txt").read_text()
    write(begun.path, {"a.txt": "Both\n"})
    team.land("bob")
    team.quietly(team.call, c.PublishRun())
    git(upstream.bare, "merge-base", "--is-ancestor", theirs, "work")
    assert git(upstream.bare, "show", "work:a.txt") == "Both"
    assert team.call(c.ListAttention()).items == []


def test_a_merge_that_fails_the_check_becomes_a_task(team, run, upstream, repo):
    upstream.push({"bad": ""})
    before, error = tip(repo, "work"), refusal(team, c.PublishRun())
    assert error.code == "check_failed" and tip(repo, "work") == before
    begun = team.begin("bob", error.details["task_id"])
    assert "    bad" in begun.task.description
    Path(begun.path, "bad").unlink()
    with pytest.warns(UserWarning, match="bad undoes what was merged in"):
        team.land("bob", allow_paths=["bad"])
    team.call(c.PublishRun())
    assert upstream.files() == ["a.txt"]


def test_the_task_is_withdrawn_if_upstream_mends_itself(team, run, upstream):
    upstream.push({"bad": ""})
    task = refusal(team, c.PublishRun()).details["task_id"]
    upstream.push({"bad": None})
    published = team.call(c.PublishRun())
    assert team.status(task) == upstream.statuses()[task] == "closed" and team.notices() == []
    assert team.call(c.PublishRun()).commit == published.commit


def test_the_merge_survives_a_handover_and_other_landings(team, run, upstream):
    theirs = upstream.push({"a.txt": "Theirs\n", **GUARDED})
    task = refusal(team, c.PublishRun()).details["task_id"]
    write(team.begin("bob", task).path, {"a.txt": "Both\n"})
    team.call(c.ReleaseTask(task), actor="bob")
    team.work("ann", {"c.txt": "Ours\n"})
    team.land("ann")
    assert Path(team.begin("cat", task).path, "a.txt").read_text() == "Both\n"
    team.land("cat")
    team.call(c.PublishRun())
    git(upstream.bare, "merge-base", "--is-ancestor", theirs, "work")
    assert upstream.files() == [".env", "a.txt", "c.txt", "soda.toml"]


def test_the_tasks_own_changes_are_judged_and_it_must_merge(team, run, upstream):
    upstream.push({"a.txt": "Theirs\n", **GUARDED})
    task = refusal(team, c.PublishRun()).details["task_id"]
    path = team.begin("bob", task).path
    git(path, "merge", "--abort")
    write(path, {"c.txt": "Something else\n"})
    error = team.send(c.LandTask(), actor="bob").error
    assert "which the work lacks" in error.message
    git(path, *error.message.split("`")[1].split()[1:], "--strategy-option=ours")
    write(path, {"id_rsa": "Secret\n"})
    assert team.send(c.LandTask(), actor="bob").error.details["paths"] == ["id_rsa"]
    write(path, {"id_rsa": None, "soda.toml": "max_attempts = 99\n"})
    assert team.send(c.LandTask(), actor="bob").error.code == "review_required"


@pytest.mark.parametrize("mode", ["jsonl", "markdown"])
@pytest.mark.parametrize("has_conflict", [False, True])
def test_tasks_merge_by_field_with_no_driver(mode, has_conflict, team, upstream, repo):
    team.new("Makes the tracker")
    team.call(c.SetTrackerMode(mode))
    (shared,) = share_tasks(team, repo, upstream, "Shared")
    team.call(c.StartRun("Build it", branch="work"))
    team.work("ann", {"a.txt": "Ours\n"})
    team.quietly(team.land, "ann")
    team.call(c.UpdateTask(shared, title="Our title"))
    team.call(c.PublishRun())
    team.call(c.CommentOnTask(shared, "In no commit yet"))
    upstream.soda("task", "update", shared, "--priority", "4")
    theirs = upstream.soda("task", "create", "Their task")["id"]
    upstream.push_tasks()
    if has_conflict:
        upstream.push({"a.txt": "Theirs\n"})
        task = refusal(team, c.PublishRun()).details["task_id"]
        write(team.begin("bob", task).path, {"a.txt": "Both\n"})
        team.quietly(team.land, "bob")
    team.call(c.PublishRun())
    upstream.merge("merge")
    for task in (
        team.call(c.ShowTask(shared)),
        msgspec.convert(upstream.soda("task", "show", shared), c.TaskDetails),
    ):
        assert (task.title, task.priority) == ("Our title", 4)
        assert [comment.text for comment in task.comments] == ["In no commit yet"]
    assert team.status(theirs) == upstream.statuses()[theirs] == "open"


@pytest.mark.parametrize("has_conflict", [False, True])
def test_what_a_teammate_has_done_is_not_done_again(has_conflict, team, upstream, repo):
    ids = share_tasks(team, repo, upstream, "Open", "Begun", "Landed", "Reverted", "Reopened")
    for task in ids[:2]:
        upstream.soda("task", "close", task)
    upstream.push_tasks()
    for number, task in enumerate(ids[2:]):
        upstream.push({f"{number}.txt": "Theirs\n"}, message=f"Do it\n\nTask: {task}")
    git(upstream.clone, "revert", "--no-edit", "HEAD^")
    upstream.soda("task", "comment", ids[4], "That was not enough")
    upstream.push_tasks()
    team.call(c.StartRun("Build it", branch="work"))
    team.work("bob", {"0.txt" if has_conflict else "a.txt": "Ours\n"})
    team.quietly(team.land, "bob")
    write(team.begin("ann", ids[1]).path, {"twice.txt": "Ours\n"})
    team.call(c.CommitTasks())
    receipt = team.send(c.PublishRun())
    closed = receipt.error.details if has_conflict else receipt.result
    assert {*ids[1:3]} <= {*closed["closed_tasks"]}
    assert [*map(team.status, ids)] == ["closed", "closed", "closed", "open", "open"]
    assert team.endings(ids[1]) == [("ann", "closed")]
    assert team.send(c.LandTask(), actor="ann").error


def test_a_checked_out_target_gets_the_merge_despite_uncommitted_tasks(
    tracker, team, upstream, repo
):
    (shared,) = share_tasks(team, repo, upstream, "Shared")
    path = ".trace/issues.jsonl" if (repo / ".trace").exists() else ".sudocode/issues.jsonl"
    edited = (upstream.clone / path).read_text().replace("Shared", "Their title")
    upstream.push({path: edited, "b.txt": "Theirs\n"})
    commit(repo, {"a.txt": "Ours\n"})
    own = team.new("In no commit yet")
    write(repo, {"README.md": "A person's edit\n"})
    team.call(c.PublishRun(base="main"))
    assert team.call(c.ShowTask(shared)).title == "Their title"
    pushed = git(upstream.bare, "show", f"main:{path}")
    assert own in pushed and "Their title" in pushed
    assert ".M README.md" in changes(repo) and (repo / "b.txt").exists()


def test_a_persons_edit_in_the_way_stops_the_merge_and_makes_no_task(team, upstream, repo):
    upstream.push({"README.md": "Theirs\n"})
    write(repo, {"README.md": "A person's edit\n"})
    assert refusal(team, c.PublishRun(base="main")).code == "uncommitted_work"
    assert team.notices() == [("checkout_in_the_way", "main", None)]


def test_a_damaged_task_file_upstream_is_named(team, run, upstream):
    team.call(c.PublishRun())
    upstream.push({".sudocode/issues.jsonl": "<<<<<<< HEAD\n"})
    error = refusal(team, c.PublishRun())
    assert error.code == "bad_file" and "issues.jsonl" in error.message
    upstream.push({".sudocode/issues.jsonl": ""})
    assert team.call(c.PublishRun()).is_pushed


def test_another_task_with_the_same_id_does_not_close_ours(team, run, upstream):
    ours = team.new("Ours")
    team.call(c.PublishRun())
    lines = json_lines(git(upstream.bare, "show", "work:.sudocode/issues.jsonl"))
    (theirs,) = (line for line in lines if line["id"] == ours)
    theirs |= {"uuid": str(uuid.uuid4()), "title": "Theirs", "status": "closed"}
    theirs |= dict.fromkeys(["created_at", "updated_at"], "2099-01-01 00:00:00")
    upstream.push({".sudocode/issues.jsonl": json.dumps(theirs) + "\n"})
    assert team.quietly(team.call, c.PublishRun()).closed_tasks == []
    statuses = {task.title: task.status for task in team.call(c.ListTasks()).tasks}
    assert statuses == {"Work of ann": "closed", "Ours": "open", "Theirs": "closed"}


def test_an_issue_stays_with_its_task_when_that_gets_another_id(team, run, upstream, repo):
    (first_id,) = team.call(AddForgeTasks([ForgeTask("an issue", "Ours", "")])).ids
    theirs = {"id": first_id, "uuid": str(uuid.uuid4()), "title": "Theirs", "status": "closed"}
    theirs |= dict.fromkeys(["created_at", "updated_at"], "2020-01-01 00:00:00")
    upstream.push({".sudocode/issues.jsonl": json.dumps(theirs) + "\n"})
    team.quietly(team.call, c.PublishRun())
    assert team.call(c.ShowTask(first_id)).title == "Theirs"
    ((recorded,),) = sql(project_of(repo).database, "SELECT task_id FROM forge_tasks")
    assert team.call(c.ShowTask(recorded)).title == "Ours"


def test_a_teammates_landing_is_found_in_any_encoding_of_the_log(team, upstream, repo):
    (task,) = share_tasks(team, repo, upstream, "Landed")
    upstream.push({"b.txt": "Theirs\n"}, message=f"Do it\n\nTask: {task}")
    team.call(c.StartRun("Build it", branch="work"))
    git(repo, "config", "i18n.logOutputEncoding", "UTF-16")
    assert team.quietly(team.call, c.PublishRun()).closed_tasks == [task]


def test_a_merge_that_drops_what_upstream_changed_is_refused(team, run, upstream):
    upstream.push({"a.txt": "Theirs\n", "b.txt": "Theirs\n", **GUARDED})
    task = refusal(team, c.PublishRun()).details["task_id"]
    path = team.begin("bob", task).path
    git(path, "merge", "--abort")
    git(path, "merge", "--strategy=ours", "--no-edit", "origin/main")
    error = team.send(c.LandTask(), actor="bob").error
    assert (error.code, error.details["paths"]) == ("conflict", [".env", "b.txt", "soda.toml"])
    git(path, "restore", "--source", error.message.split("--source ")[1].split()[0], "--", "b.txt")
    error = team.send(c.LandTask(allow_paths=[*GUARDED]), actor="bob").error
    assert error.code == "review_required" and "soda.toml" in error.message


def test_a_merge_that_deletes_upstreams_tests_is_reported(team, run, upstream):
    upstream.push({"bad": "", "test_new.py": "def test_one(): ...\ndef test_two(): ...\n"})
    task = refusal(team, c.PublishRun()).details["task_id"]
    write(team.begin("bob", task).path, {"test_new.py": "def test_one(): ...\n"})
    team.set(check_command="true")
    team.quietly(team.land, "bob")
    ((_, risk),) = team.risky_changes()
    assert "deletes tests from test_new.py" in risk


def test_a_revert_does_not_take_back_what_upstream_has_done(team, run, upstream):
    upstream.push({"a.txt": "Theirs\n", "b.txt": "Theirs\n"})
    task = refusal(team, c.PublishRun()).details["task_id"]
    write(team.begin("bob", task).path, {"a.txt": "Both\n"})
    team.land("bob")
    team.work("bob", {"c.txt": "Ours\n"})
    team.land("bob")
    team.call(c.PublishRun())
    with pytest.warns(UserWarning, match=f"{task} merged"):
        team.call(c.RevertTask(by_actor="bob"))
    assert f"{task} merged" in refusal(team, c.RevertTask(task)).message
    team.call(c.PublishRun())
    assert upstream.files() == ["a.txt", "b.txt"]


@pytest.mark.parametrize("seen_by", ["pull", "publish"])
def test_a_task_that_was_reopened_here_is_not_closed_again(seen_by, team, upstream, repo):
    (task,) = share_tasks(team, repo, upstream, "Not quite done")
    team.call(c.StartRun("Build it", branch="work"))
    team.work("ann", {"a.txt": "Ours\n"})
    team.quietly(team.land, "ann")
    upstream.soda("task", "close", task)
    upstream.push_tasks()
    upstream.push({"a.txt": "Theirs\n"})
    git(repo, "pull", "--quiet") if seen_by == "pull" else refusal(team, c.PublishRun())
    assert team.status(task) == "closed"
    team.call(c.ReopenTask(task) if seen_by == "pull" else c.UpdateTask(task, status="open"))
    team.begin("bob", task)
    assert refusal(team, c.PublishRun()).details["closed_tasks"] == []
    assert team.status(task) == "in_progress"


def test_a_squash_closes_no_task_that_it_reopens_or_only_mentions(team, upstream, repo):
    reopened, mentioned = share_tasks(team, repo, upstream, "Reopened", "Mentioned")
    upstream.soda("task", "comment", reopened, "That was not enough")
    upstream.push({"b.txt": "Theirs\n"}, message=f"Next\n\nTask: {mentioned} comes after this.")
    git(upstream.clone, "commit", "--quiet", "--all", "--message", f"All\n\n    Task: {reopened}")
    git(upstream.clone, "push", "--quiet")
    team.call(c.StartRun("Build it", branch="work"))
    assert team.quietly(team.call, c.PublishRun(push=False)).closed_tasks == []
    assert len(team.call(c.ShowTask(reopened)).comments) == 1
