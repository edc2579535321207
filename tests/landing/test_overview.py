"""What a supervisor is told of the work."""

from datetime import UTC, datetime, timedelta

import pytest

from soda_state import commands as c
from tests.git.helpers import commit, write
from tests.support import git, refused


def test_subtasks_wait_with_their_parent_on_the_board_and_in_the_graph(tracker, team):
    first, marked, free = team.new("First"), team.new("Marked"), team.new("Free")
    parent = team.new("Parent", blocked_by=[first])
    child = team.new("Child", parent=parent)
    for title, above in (("Grandchild", child), ("Under marked", marked), ("Under free", free)):
        team.new(title, parent=above)
    team.call(c.BlockTask(marked, "Not now"))
    ready = team.call(c.ShowTaskBoard()).stages[0]
    assert [task.title for task in ready.tasks] == ["First", "Under free"]
    assert {task.title: task.parent for task in team.call(c.ShowTaskGraph()).tasks} == {
        **dict.fromkeys(["First", "Marked", "Parent"]),
        "Child": parent,
        "Grandchild": child,
        "Under marked": marked,
    }
    shown = team.call(c.ShowTask(parent))
    assert (
        shown.titles[first] == "First" and f"{shown.links[0].as_text()} (First)" in shown.as_text()
    )
    assert team.call(c.ShowTask(child)).titles == {parent: "Parent"}


def test_the_report_charges_an_author_only_for_its_own_work(tracker, team):
    task = team.work("ann", {"a": ""}).task.id
    team.call(c.RequestReview(), actor="ann")
    before = team.call(c.ReportRun()).by_actor[0].seconds
    team.call(c.ApproveTask(task), actor="bob")
    assert team.call(c.ReportRun()).total.landed == 1
    team.set(check_command="test -e a")
    with refused("check_failed"):
        team.call(c.RevertTask(task))
    team.set(check_command="true")
    team.call(c.RevertTask(task))
    ann = team.call(c.ReportRun()).by_actor[0]
    assert (ann.seconds, ann.failed_checks, ann.landed, ann.reverts) == (before, 0, 0, 1)
    work = team.call(c.ShowTask(task)).attempts[0]
    assert (work.checks, [one.outcome for one in work.revert_checks]) == ([], ["failed", "passed"])


def test_each_run_has_its_own_commits(team, repo, monkeypatch):
    def subjects(run_id):
        return [one.subject for one in team.call(c.ReadCodeState(run_id=run_id)).commits]

    team.call(c.StartRun("Spec", run_id="old"))
    commit(repo, {"a": ""}, "Old")
    team.call(c.StartRun("Spec", run_id="apart", branch="apart"))
    team.work("ann", {"b": ""})
    team.land("ann", message="Apart")
    team.call(c.StartRun("Spec", run_id="new"))
    later = datetime.now(UTC) + timedelta(minutes=1)  # Git's dates are in whole seconds.
    monkeypatch.setenv("GIT_COMMITTER_DATE", later.isoformat(timespec="seconds"))
    commit(repo, {"c": ""}, "New")
    assert [subjects(run) for run in ("old", "apart", "new")] == [["Old"], ["Apart"], ["New"]]
    git(repo, "branch", "-D", "apart")
    with pytest.warns(UserWarning, match="no commits are listed"):
        assert subjects("apart") == []


def test_work_that_was_sent_back_shows_its_changes_after_the_task_lands(tracker, team, repo):
    begun = team.work("ann", {"b": "First\n"})
    commit(begun.path, {"a": "First\n"})
    team.call(c.RequestReview(), actor="ann")
    team.call(c.RequestChanges(begun.task.id, "More"))
    commit(repo, {"others": ""})
    write(team.begin("ann").path, {"c": "Second\n"})
    team.land("ann")
    commit(repo, {"later": ""})
    head = team.call(c.ShowTask(begun.task.id)).attempts[0].head
    assert git(repo, "merge-base", head, "main") == head
    assert [file.path for file in team.call(c.ShowCommit(head, "main")).files] == ["a", "b"]
    assert [file.path for file in team.call(c.ShowCommit("main", "main")).files] == ["later"]


def test_a_large_file_hides_no_other(team, repo):
    commit(repo, {"link": "A file\n", "old": "Moved\n"})
    (repo / "link").unlink()
    (repo / "link").symlink_to("z")
    (repo / "picture").write_bytes(b"\0\1")
    write(repo, {"a.lock": "diff --git a/x b/x\n" * 20_000, "z": "Last\n"})
    git(repo, "mv", "old", "n é\nw")
    git(repo, "add", "a.lock", "link", "picture", "z")
    git(repo, "commit", "-m", "Much")
    files = team.call(c.ShowCommit("HEAD", by_file=True)).files
    assert [(file.path, file.status, file.is_cut) for file in files] == [
        ("a.lock", "added", True),
        ("link", "modified", False),
        ("n é\nw", "renamed", False),
        ("picture", "added", False),
        ("z", "added", False),
    ]
    assert files[-1].patch.endswith("+Last\n")
    assert 199_000 < sum(len(file.patch.encode()) for file in files) <= 200_000
    assert team.call(c.ShowCommit("HEAD")).patch.endswith("+Last\n")
    whole = team.call(c.ShowCommit("HEAD", max_bytes=10**6, path="a.lock"))
    assert not whole.is_cut and whole.patch.count("+diff") == 20_000
    with refused("not_found"):
        team.call(c.ShowCommit("HEAD", path="none"))


def test_who_only_steers_is_no_agent(tracker, team):
    task = team.work("ann", {"a": ""}).task.id
    team.call(c.RequestReview(), actor="ann")
    assert team.call(c.ListAttention()).items[0].title == "Work of ann"
    team.call(c.AddInput("Hurry"), actor="pat")
    team.call(c.SendMessage("Hello", "ann"), actor="pat")
    team.call(c.ApproveTask(task), actor="pat")
    team.work("bob", {"b": ""})
    bob, ann = team.call(c.ListAgents()).agents
    assert (bob.holds[0].title, ann.actor) == ("Work of bob", "ann")
