"""What actors and people are told: the snapshot, the history and warnings."""

import pytest

from soda_state import commands as c
from tests.git.helpers import commit, write
from tests.support import cli, git, project_of, refused
from tests.upkeep.support import save_checkpoint, sql


def test_the_snapshot_starts_with_the_actors_own_attempt(embedded, team, repo):
    task = team.new("Parse dates", description="ISO only")
    team.begin("ann")
    team.call(c.ReleaseTask(task, "Leap years\n## fail"), actor="ann")
    begun = team.begin("bob")
    assert team.call(c.ReadSnapshot(), actor="ann").attempt is None
    snapshot = team.call(c.ReadSnapshot(max_bytes=1500), actor="bob")
    assert (snapshot.attempt.path, snapshot.attempt.previous) == (begun.path, begun.previous)
    first = snapshot.markdown.split("\n## ")[1].splitlines()
    assert first[:2] == ["Your attempt", f"- Attempt 2 at {task}: Parse dates"]
    assert first[-2:] == [
        "- Attempt 1 by ann (released): Leap years ## fail",
        "- Description: ISO only",
    ]
    assert cli(repo, "task", "begin", "--actor=bob").stdout.splitlines()[:3] == [
        f"Began {task}: Parse dates",
        "  ISO only",
        "Attempt 1 by ann (released): Leap years ## fail",
    ]
    team.expire(task)
    assert "Its lease has expired" in team.call(c.ReadSnapshot(), actor="bob").as_text()


def test_the_history_shows_what_an_actor_asked(soda, repo):
    soda.call(c.AppendMemory("Use tabs"), actor="ann")
    soda.call(c.AppendMemory("Use spaces"), actor="bob")
    soda.call(c.StartRun("é" * 10_000, config={"many": [[[1]], *range(500)]}), id="long")
    printed = cli(repo, "history", "--by-actor", "ann").stdout
    assert 'text="Use tabs"' in printed and "spaces" not in printed
    assert soda.call(c.ShowReceipt("long")).args == {
        "spec_content": "é" * 200 + "…",
        "config": {"many": ["…", *range(19), "…"]},
    }


def test_the_history_names_the_task_that_was_chosen(team):
    task = team.work("ann", {"a": ""}).task.id
    team.land("ann", message="Add a")
    begun, landed = team.call(c.ListJournal(by_actor="ann")).entries[-2:]
    assert (begun.asked, landed.asked) == (f'task_id="{task}"', f'task_id="{task}" message="Add a"')


def test_the_journal_keeps_no_conversation(soda, repo):
    soda.call(save_checkpoint("chat", "private"), id="saved")
    assert soda.call(c.ShowReceipt("saved")).args == {"thread_id": "chat"}
    assert "private" not in str(sql(project_of(repo).database, "SELECT args FROM receipts"))


@pytest.mark.parametrize("close", [c.CloseTask, lambda id: c.UpdateTask(id, status="closed")])
def test_closing_before_a_blocker_warns(tracker, team, soda, close):
    blocker = team.new()
    task = team.new(blocked_by=[blocker])
    assert soda.send(close(task)).warnings == [f"{task} is closed, though it waits for {blocker}."]
    assert soda.send(close(blocker)).warnings == []


def test_a_release_or_an_unblock_that_changes_nothing_warns(tracker, team, soda):
    task = team.new()
    for command, before in (
        (c.ReleaseTask, c.ClaimTask(task)),
        (c.UnblockTask, c.BlockTask(task, "Why")),
    ):
        (warning,) = soda.send(command(task)).warnings
        assert warning.startswith("Nothing") and f"{task} is open" in warning
        soda.call(before)
        assert soda.send(command(task)).warnings == []


def test_finishing_a_run_with_open_tasks_warns(tracker, team, client):
    root = team.new()
    done, left = team.new(parent=root), team.new(parent=root)
    team.new("Outside the run")
    for closed, expected in ((done, [left]), (left, [])):
        run = team.call(c.StartRun("Spec", root_task=root)).id
        client.submit(c.CloseTask(closed))  # It is still queued as the finish is sent.
        assert client.send(c.FinishRun("done")).warnings == [
            f"Run {run} is done, with tasks still open: {task}." for task in expected
        ]


def test_the_command_line_says_what_happened(embedded, team, repo):
    def said(*args):
        return cli(repo, *args).stdout.splitlines()

    task = team.work("ann", {"a": ""}).task.id
    named = f"{task}: Work of ann"
    assert said("task", "release", task, "--actor=ann") == [f"Released {named}"]
    assert "It starts from whatever attempt 1 left" in said("task", "begin", "--actor=bob")
    assert said("task", "request-review", "--actor=bob") == [f"Asked for a review of {named}"]
    review = said("task", "begin", "--review", "--actor=cy")
    assert review[0] == f"Began a review of {named}" and f"request-changes {task}" in review[-1]
    team.land("cy")
    assert said("run", "report")[0].startswith("total  2 attempts, 1 review, 1 landed task, 0 rev")
    team.new("Another")
    assert said("task", "list", "Another")[0].split() == ["id", "status", "priority", "title"]
    team.new("Another")
    assert said("task", "list", "Another", "--limit=1")[-1] == "1 of 2"


def test_a_failed_check_needs_nobody_once_its_task_has_landed(embedded, team, repo):
    team.set(check_command="test ! -e a -o -e fixed")
    task = team.work("ann", {"a": ""}).task.id
    with refused("check_failed"):
        team.land("ann")
    team.call(c.ReleaseTask(task), actor="ann")
    assert "Failed and not retried: 1" in cli(repo, "doctor").stdout
    write(team.begin("bob").path, {"fixed": ""})
    team.land("bob")
    assert "Failed and not retried" not in cli(repo, "doctor").stdout
    assert ", 0 rejected or failed" in cli(repo, "status").stdout


def test_conflict_markers_that_are_meant_land_as_the_error_says(embedded, team):
    begun = team.work("ann", {"example": "<<<<<<< a\n=======\n>>>>>>> b\n"})
    with refused("conflict", "give allow_paths"):
        team.land("ann")
    assert (
        "risky_change"
        in cli(begun.path, "task", "land", "--actor=ann", "--allow-paths=example").stderr
    )
    assert team.landed() == ["example"]


def test_after_a_restore_a_later_attempts_work_is_saved_and_not_landed(
    embedded, team, repo, tmp_path
):
    first = team.work("ann", {"first": ""})
    cli(repo, "backup", tmp_path / "backup")
    team.call(c.RequestReview(), actor="ann")
    team.work("ann", {"second": "Later work\n"})
    cli(repo, "restore", tmp_path / "backup")
    assert "holds another attempt" in cli(repo, "task", "land", "--actor=ann", status=1).stderr
    began, held, *_ = cli(repo, "task", "begin", "--actor=ann").stdout.splitlines()
    assert first.task.id in began
    saved = held.split()[-1]
    assert git(repo, "show", f"{saved}:second").strip() == "Later work"
    cli(repo, "task", "land", "--actor=ann")
    assert team.landed() == ["first"]


def test_work_on_an_agents_own_branch_lands_and_says_that_nothing_was_checked(embedded, team, repo):
    begun = team.work("ann", {})
    git(begun.path, "switch", "--create", "mine")
    commit(begun.path, {"a": ""})
    assert "no check ran" in cli(repo, "task", "land", "--actor=ann").stdout
    assert team.landed() == ["a"]
