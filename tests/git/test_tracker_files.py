import json
from pathlib import Path

import pytest

from soda_state import Client
from soda_state.commands import (
    AddWorktree,
    CheckoutBranch,
    CloseTask,
    CommentOnTask,
    CommitFiles,
    CommitTasks,
    CreateTask,
    MergeBranch,
    ReadWorkState,
    ShowTracker,
)
from tests.git.helpers import branch_with, changes, tip, write
from tests.support import git, refused

pytestmark = pytest.mark.filterwarnings("ignore:This project now uses")


@pytest.fixture
def task(tracker, soda):
    """An open task, committed on main."""
    made = soda.call(CreateTask("Parser"))
    soda.call(CommitTasks())
    return made.id


def closed(soda):
    return sorted(task.id for task in soda.call(ReadWorkState()).closed)


def test_only_task_commit_commits_them(tracker, soda, repo):
    soda.call(CreateTask("Parser"))
    write(repo, {"a": "1", "b": "1"})
    assert soda.call(CommitFiles("Code", all=True)).paths == ["a", "b"]
    (issues,) = (line[3:] for line in changes(repo) if line.endswith("issues.jsonl"))
    with refused("invalid", "task commit"):
        soda.call(CommitFiles("Tasks", [issues]))
    assert soda.call(CommitFiles("Tasks", [str(Path(issues).parent)])).commit is None
    write(repo, {"a": "2"})
    git(repo, "add", "a")
    with Client.open(soda.call(AddWorktree("agent")).path) as agent:
        made = agent.call(CommitTasks())
    assert (made.commit, made.branch, issues in made.paths) == (tip(repo), "main", True)
    assert changes(repo) == ["M. a"]
    assert soda.call(CommitTasks()).commit is None


def test_a_checkout_carries_them_so_that_closed_tasks_stay_closed(task, soda, repo):
    git(repo, "branch", "before-tasks", "HEAD~1")
    git(repo, "branch", "still-open")
    soda.call(CloseTask(task))
    soda.call(CommitTasks())
    soda.call(CommentOnTask(task, "Not committed"))
    for branch in ("still-open", "before-tasks", "main"):
        assert soda.call(CheckoutBranch(branch)).changed_tasks == []
        state = soda.call(ReadWorkState())
        assert [task.id for task in state.closed] == [task]
        assert [comment.text for comment in state.comments] == ["Not committed"]


def test_a_checkout_that_follows_the_branch_says_which_tasks_changed(task, soda, repo):
    soda.call(CreateTask("Untouched"))
    soda.call(CommitTasks())
    git(repo, "branch", "still-open")
    soda.call(CloseTask(task))
    soda.call(CommitTasks())
    soda.call(CommentOnTask(task, "Not committed"))
    if soda.call(ShowTracker()).name == "trace":  # The embedded tracker keeps such changes.
        with refused("uncommitted_work", "issues.jsonl.*task commit"):
            soda.call(CheckoutBranch("still-open", follow_tasks=True))
        soda.call(CommitTasks())
    assert soda.call(CheckoutBranch("still-open", follow_tasks=True)).changed_tasks == [task]
    soda.call(CommentOnTask(task, "A write does not bring the old state back"))
    assert closed(soda) == []


def test_a_merge_works_while_they_are_dirty(task, soda, repo):
    branch_with(repo, "work", {"a": "1"})
    soda.call(CloseTask(task))
    merged = soda.call(MergeBranch("work"))
    assert (merged.commit, merged.changed_tasks, closed(soda)) == (tip(repo, "work"), [], [task])


@pytest.mark.parametrize("is_dirty", [False, True])
def test_a_merge_that_brings_task_changes_keeps_the_live_ones(task, soda, repo, is_dirty):
    live = soda.call(CreateTask("Live")).id
    soda.call(CommitTasks())
    git(repo, "checkout", "-b", "work")
    soda.call(CloseTask(task))
    soda.call(CommitTasks())
    soda.call(CheckoutBranch("main", follow_tasks=True))
    if is_dirty:
        soda.call(CloseTask(live))
    assert soda.call(MergeBranch("work")).changed_tasks == [task]
    soda.call(CommentOnTask(live, "The next write keeps both"))
    assert closed(soda) == sorted([task, live] if is_dirty else [task])


def test_a_branch_with_no_tasks_takes_them_away_only_if_it_is_followed(embedded, soda, repo):
    task = soda.call(CreateTask("Parser")).id
    soda.call(CommitTasks())
    git(repo, "checkout", "-b", "before-tasks", "HEAD~1")
    assert soda.call(CheckoutBranch("main")).changed_tasks == []
    assert changes(repo) == []
    assert soda.call(CheckoutBranch("before-tasks", follow_tasks=True)).changed_tasks == [task]
    assert not (repo / ".sudocode" / "issues.jsonl").exists()
    write(repo, {".sudocode/issues/generated.md": "No longer ignored\n"})
    assert soda.call(CommitFiles("Code", all=True)).commit is None


def test_a_branch_with_fewer_tasks_is_not_taken_for_a_truncated_file(double, soda, repo):
    _, last = sorted(soda.call(CreateTask(title)).id for title in ("One", "Two"))
    soda.call(CommitTasks())
    first_line = (repo / ".trace" / "issues.jsonl").read_text().splitlines(keepends=True)[0]
    branch_with(repo, "fewer", {".trace/issues.jsonl": first_line})
    assert soda.call(CheckoutBranch("fewer", follow_tasks=True)).changed_tasks == [last]


def test_a_file_that_a_killed_trc_truncated_is_repaired_before_it_is_committed(double, soda, repo):
    made = {soda.call(CreateTask(title)).id for title in ("One", "Two")}
    file = repo / ".trace" / "issues.jsonl"
    file.write_text(file.read_text().splitlines(keepends=True)[0])
    soda.call(CommitTasks())
    lines = git(repo, "show", "HEAD:.trace/issues.jsonl").splitlines()
    assert {json.loads(line)["id"] for line in lines} == made
