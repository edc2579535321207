"""After the pull request has been merged, in each of a forge's three ways."""

import subprocess

import pytest

from soda_state import commands as c
from soda_state.errors import SodaWarning
from tests.git.helpers import changes, commit, write
from tests.publishing.upstream import refusal, statuses
from tests.support import git

pytestmark = pytest.mark.slow

each_way = pytest.mark.parametrize("how", ["merge", "squash", "rebase"])


def live(team):
    return {task.id: task.status for task in team.call(c.ListTasks()).tasks}


def land(team, contents):
    team.work("ann", contents)
    return team.land("ann").task.id


@each_way
@pytest.mark.parametrize("pulls_first", [False, True])
def test_a_pull_works_and_publish_finishes_the_run(how, pulls_first, team, run, upstream, repo):
    upstream.push({"b.txt": "Theirs\n"})
    team.new("Left for later")
    team.call(c.PublishRun())
    land(team, {"c.txt": "Ours\n"})
    assert not team.call(c.PublishRun()).is_merged
    upstream.push({"d.txt": "Theirs\n"})
    upstream.merge(how)
    upstream.push({"a.txt": "Changed again since\n"})
    git(upstream.bare, "branch", "--delete", "--force", "work")
    tasks = live(team)
    if pulls_first:
        git(repo, "pull", "--quiet")
    published = team.call(c.PublishRun())
    git(repo, "pull", "--quiet")
    assert published.is_run_done and team.call(c.ShowRun(run.id)).status == "done"
    assert team.call(c.ShowPublication()).publication.is_merged and "work" not in upstream.tips()
    assert live(team) == tasks == statuses((repo / ".sudocode/issues.jsonl").read_text())
    assert [line for line in changes(repo) if ".soda-id" not in line] == []
    assert team.call(c.ListAttention()).items == []


@each_way
def test_tasks_that_change_before_the_pull_do_not_stop_it(how, team, run, upstream, repo):
    left = team.new("Left for later")
    team.call(c.PublishRun())
    upstream.merge(how)
    team.call(c.PublishRun())
    team.call(c.CloseTask(left))
    team.new("Thought of in the morning")
    tasks = live(team)
    with pytest.warns(SodaWarning, match="git pull"):
        team.call(c.SyncTracker())
    git(repo, "pull", "--quiet")
    team.call(c.SyncTracker())
    assert live(team) == tasks == statuses((repo / ".sudocode/issues.jsonl").read_text())


@pytest.mark.parametrize(
    ("how", "branch", "has_later_commit", "advice"),
    [
        ("merge", "main", False, "git pull"),
        ("merge", "mine", False, "git switch main && git pull"),
        ("merge", "main", True, "git pull --rebase"),
        ("squash", "mine", True, "git rebase --onto origin/main {} main"),
        ("rebase", "main", False, "git rebase --onto origin/main {} main"),
    ],
)
def test_the_advised_pull_works_when_earlier_commits_went_out(
    how, branch, has_later_commit, advice, team, upstream, repo
):
    commit(repo, {"early.txt": "One\n"})
    earlier = commit(repo, {"early.txt": "Two\n"})
    team.call(c.StartRun("Build it", branch="work"))
    land(team, {"a.txt": "Ours\n"})
    team.call(c.PublishRun())
    upstream.merge(how)
    if has_later_commit:
        commit(repo, {"later.txt": "Mine\n"})
    git(repo, "switch", "--quiet", "--force-create", branch)
    published = team.call(c.PublishRun())
    assert published.pull_command == advice.format(earlier[:12])
    subprocess.run(published.pull_command, shell=True, cwd=repo, check=True)
    differences = git(repo, "diff", "--name-only", "origin/main", "HEAD")
    assert differences == ("later.txt" if has_later_commit else "")
    assert team.call(c.PublishRun()).as_text() == "work has been merged into main."


def test_publishing_after_the_run_is_done_says_so_until_more_lands(team, run, upstream):
    team.call(c.PublishRun())
    upstream.merge("merge")
    tips = upstream.tips()
    assert team.call(c.PublishRun()).is_run_done
    again = team.call(c.PublishRun())
    assert (again.is_merged, again.pull_command, upstream.tips()) == (True, "git pull", tips)
    land(team, {"b.txt": "On main\n"})
    assert "is the base branch" in refusal(team, c.PublishRun()).message


def test_tasks_can_be_committed_before_the_pull(team, run, upstream, repo):
    team.call(c.PublishRun())
    upstream.merge("squash")
    team.call(c.PublishRun())
    team.new("Thought of in the morning")
    team.call(c.CommitTasks())
    assert statuses(git(repo, "show", "main:.sudocode/issues.jsonl")) == live(team)


@each_way
def test_work_and_reverts_since_the_merged_push_go_out_next(how, team, run, upstream):
    reverted = land(team, {"b.txt": "Ours\n"})
    team.call(c.PublishRun())
    land(team, {"a.txt": "Ours, again\n"})
    team.call(c.RevertTask(reverted))
    upstream.merge(how)
    upstream.push({"c.txt": "Theirs\n"})
    published = team.call(c.PublishRun())
    assert published.is_pushed and not published.is_merged
    assert team.call(c.PublishRun()) == published
    assert upstream.files() == ["a.txt", "c.txt"]
    assert git(upstream.bare, "show", "work:a.txt") == "Ours, again"
    assert team.status(reverted) == upstream.statuses()[reverted] == "open"
    upstream.merge("squash")
    assert team.call(c.PublishRun()).is_run_done


def test_a_run_with_an_attempt_under_way_goes_on(team, run, upstream):
    team.call(c.PublishRun())
    path = team.work("bob", {}).path
    upstream.merge("squash")
    upstream.push({"c.txt": "Theirs\n"})
    tips = upstream.tips()
    for _ in range(2):
        published = team.call(c.PublishRun())
        assert (published.is_merged, published.is_run_done, upstream.tips()) == (True, False, tips)
    write(path, {"a.txt": "Ours, again\n"})
    team.land("bob")
    team.call(c.PublishRun())
    assert git(upstream.bare, "diff", "--name-only", "main...work", "*.txt") == "a.txt"
    assert not team.call(c.ShowPublication()).publication.is_merged


def test_a_revert_is_published_and_does_not_pass_for_a_merge(team, run, upstream):
    team.call(c.PublishRun())
    task = team.call(c.RevertTask(by_actor="ann")).task.id
    for number in range(2):
        upstream.push({f"{number}.txt": "Theirs\n"})
        assert not team.call(c.PublishRun()).is_merged
    assert upstream.files() == ["0.txt", "1.txt"] and upstream.statuses() == {task: "open"}


def test_the_next_run_starts_well_from_a_checkout_that_was_not_pulled(team, run, upstream):
    team.call(c.PublishRun())
    upstream.merge("squash")
    team.call(c.PublishRun())
    team.call(c.StartRun("Build more", branch="next"))
    team.new("More")
    tasks = live(team)
    assert not team.call(c.PublishRun()).is_merged
    assert upstream.files("next") == ["a.txt"] and upstream.statuses("next") == live(team) == tasks
