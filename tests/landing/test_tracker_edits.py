"""An attempt's edits to the tracker's files are in its own commit, and never in its candidate."""

import json
from pathlib import Path

import pytest

from soda_state import commands as c
from tests.git.helpers import commit, hook, write
from tests.support import git, refused

FILE = ".sudocode/issues.jsonl"


@pytest.fixture
def tasks(embedded, team):
    """Two tasks on neighbouring lines, so that git cannot merge edits to both."""
    tasks = [team.new("First"), team.new("Second", priority=4)]
    team.call(c.CommitTasks())
    return tasks


def retitle(folder, old, new):
    path = Path(folder, FILE)
    assert json.dumps(old) in path.read_text()
    path.write_text(path.read_text().replace(json.dumps(old), json.dumps(new)))


def titles(folder, name):
    return {
        json.loads(line)["title"] for line in git(folder, "show", f"{name}:{FILE}").splitlines()
    }


def head_of(team, task):
    return team.call(c.ListAttempts(task)).attempts[-1].head


@pytest.mark.parametrize("has_hook", [False, True])
@pytest.mark.parametrize("code", [{}, {"a.txt": "A\n"}], ids=["alone", "with code"])
def test_they_are_in_the_attempts_one_commit(tasks, team, repo, has_hook, code):
    if has_hook:
        hook(repo, "pre-commit", "true")
    begun = team.begin("ann")
    retitle(begun.path, "Second", "Edited")
    write(begun.path, code)
    landed = team.land("ann")
    head = head_of(team, tasks[0])
    assert titles(repo, head) == {"First", "Edited"}
    assert git(repo, "rev-parse", f"{head}^@") == git(repo, "rev-parse", f"{landed.commit}^@")
    assert git(repo, "diff", "--name-only", f"{landed.commit}^", landed.commit).split() == [*code]


def test_they_outlast_a_merge_of_the_target_that_conflicts_with_them(tasks, team, repo):
    team.set(check_command="test ! -e broken")
    begun = team.begin("ann")
    write(begun.path, {"broken": ""})
    retitle(begun.path, "Second", "Edited")
    team.call(c.UpdateTask(tasks[0], title="Renamed"))
    team.call(c.CommitTasks())
    commit(repo, {"meanwhile": ""})
    with refused("check_failed", "now merged into your worktree"):
        team.land("ann")
    write(begun.path, {"broken": None, "fixed": ""})
    commit(repo, {"later": ""})
    team.land("ann")
    assert {task.title for task in team.call(c.ListTasks()).tasks} == {"Renamed", "Edited"}
    assert titles(repo, head_of(team, tasks[0])) == {"Renamed", "Edited"}


def test_they_are_handed_over(tasks, team, repo):
    retitle(team.begin("ann").path, "Second", "Edited")
    team.call(c.ReleaseTask(tasks[0]), actor="ann")
    team.call(c.UpdateTask(tasks[0], title="Renamed"))
    team.call(c.CommitTasks())
    team.begin("bob")
    team.call(c.RequestReview(), actor="bob")
    assert titles(repo, head_of(team, tasks[0])) == {"Renamed", "Edited"}
