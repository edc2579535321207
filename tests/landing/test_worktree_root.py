"""Worktrees are outside the repository, under a setting that may change at any time."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from soda_state import Client, SodaWarning
from soda_state import commands as c
from tests.git.helpers import files_in, write
from tests.layouts import plain
from tests.support import cli, git, make_repo, project_of, refused


def test_a_round_leaves_nothing_in_the_main_checkout(team, repo, soda_home, tmp_path):
    team.new("Only for the tracker's files", priority=4)
    before = set(repo.iterdir())
    team.set(check_command=f"pwd > {tmp_path}/checked-in")
    begun = team.work("ann", {"a.txt": "A\n"})
    team.land("ann")
    root = soda_home / "worktrees" / project_of(repo).id
    assert begun.path == str(root / "actors" / "ann")
    assert (tmp_path / "checked-in").read_text() == f"{root / 'checks' / 'slot.1'}\n"
    assert set(repo.iterdir()) - before == {repo / "a.txt"}


def test_the_home_folder_is_expanded(team):
    team.set(worktree_root="~/trees")
    assert team.work("ann", {}).path == str(Path.home() / "trees" / "actors" / "ann")


def test_a_root_that_is_relative_or_inside_the_repository_is_refused(team, repo, tmp_path):
    (tmp_path / "link").symlink_to(repo)
    for root in (repo, repo / "trees", tmp_path / "link" / "trees", repo / "x/../trees"):
        with refused("invalid", "inside the repository"):
            team.set(worktree_root=str(root))
    for root in ("trees", "../trees", "~no-such-user/trees"):
        with refused("invalid", "absolute path"):
            team.set(worktree_root=root)
    assert project_of(repo).settings().worktree_root is None


def test_a_home_inside_the_repository_needs_a_root_and_costs_no_task(repo, tmp_path):
    env = {"SODA_HOME": str(repo / ".soda"), "SODA_ACTOR": "ann"}
    cli(repo, "task", "create", "A task", env=env)
    assert "worktree_root" in cli(repo, "task", "begin", env=env, status=1).stderr
    assert "worktree_root" in cli(repo, "doctor", env=env, status=1).stdout
    cli(repo, "settings", "set", "worktree_root", tmp_path / "trees", env=env)
    begun = json.loads(cli(repo, "task", "begin", "--json", "--actor", "bob", env=env).stdout)
    assert begun["result"]["attempt"] == 1


def test_an_attempt_outlives_a_change_of_the_root(team, tmp_path):
    team.set(worktree_root=str(tmp_path / "old"), check_command="true")
    begun = team.work("ann", {"a.txt": "A\n"})
    team.set(worktree_root=str(tmp_path / "new"))
    assert team.begin("ann").path == begun.path
    assert team.call(c.ReadSnapshot(), actor="ann").attempt.path == begun.path
    assert team.call(c.PruneWorktrees()).worktrees == []
    team.land("ann")
    assert team.landed() == ["a.txt"] and not (tmp_path / "old").exists()
    assert team.work("ann", {}).path == str(tmp_path / "new" / "actors" / "ann")


def test_a_former_worktree_is_saved_and_cleared_once_no_program_is_in_it(team, repo, tmp_path):
    begun = team.work("ann", {"draft.txt": "Half\n"})
    team.call(c.CloseTask(begun.task.id, force=True), actor="ann")
    team.set(worktree_root=str(tmp_path / "new"))
    with subprocess.Popen(["cat"], cwd=begun.path, stdin=subprocess.PIPE):
        team.begin("bob")
        assert Path(begun.path, "draft.txt").exists()
    with pytest.warns(SodaWarning, match="is saved to refs/soda/saved/"):
        team.begin("bob")
    (attempt,) = team.call(c.ListAttempts()).attempts
    assert git(repo, "show", f"{attempt.saved}:draft.txt") == "Half"
    assert not Path(begun.path).exists()


@pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")
def test_a_former_worktrees_ignored_files_stay_until_its_task_is_closed(team, tmp_path):
    begun = team.work("ann", {".gitignore": "data/\n", "data/results.csv": "An hour's work\n"})
    team.call(c.BlockTask(begun.task.id, "Needs an answer"), actor="ann")
    team.set(worktree_root=str(tmp_path / "new"))
    team.begin("bob")
    assert Path(begun.path, "data/results.csv").exists()
    team.call(c.CloseTask(begun.task.id, force=True))
    team.begin("bob")
    assert not Path(begun.path).exists()


@plain
@pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")
def test_another_projects_worktrees_are_left_alone(team, repo, tmp_path):
    team.set(check_command="false")
    begun = team.work("ann", {"draft.txt": "Half\n"})
    with refused("check_failed"):
        team.land("ann")
    before = files_in(Path(begun.path).parent.parent)

    copy = shutil.copytree(repo, tmp_path / "copy")
    (copy / ".soda-id").write_text("00000000-0000-0000-0000-000000000000\n")
    with Client.open(copy, actor="bob") as copied:
        copied.call(c.BeginTask())
        copied.call(c.PruneWorktrees())
    with Client.open(repo, actor="bob", home=tmp_path / "other-home") as other_home:
        other_home.call(c.BeginTask())
    with Client.open(make_repo(tmp_path / "other"), actor="ann") as same_root:
        same_root.call(c.ChangeSetting("worktree_root", str(project_of(repo).worktree_root())))
        same_root.call(c.CreateTask("Another task"))
        with refused("bad_checkout", "a worktree_root of its own"):
            same_root.call(c.BeginTask())
    assert files_in(Path(begun.path).parent.parent) == before


@plain
def test_a_moved_repository_says_how_to_repair_its_worktrees(team, soda, repo, tmp_path):
    team.work("ann", {"a.txt": "A\n"})
    soda.close()
    moved = repo.rename(tmp_path / "moved")
    assert "git worktree repair" in cli(moved, "task", "begin", "--actor", "ann", status=1).stderr
    git(moved, "worktree", "repair")
    cli(moved, "task", "land", "--actor", "ann")
    assert (moved / "a.txt").exists()


def test_path_prints_only_the_folder_or_only_why_there_is_none(team, repo):
    begin = ("task", "begin", "--path", "--actor")
    nothing = cli(repo, *begin, "ann", status=1)
    assert nothing.stdout == "" and "No task: done" in nothing.stderr
    team.new()
    assert cli(repo, *begin, "ann").stdout == f"{team.begin('ann').path}\n"
    assert "No task: waiting" in cli(repo, *begin, "bob", status=1).stderr
    missing = cli(repo, *begin, "bob", "no-such-task", status=1)
    assert missing.stdout == "" and "There is no task" in missing.stderr
    assert "not both" in cli(repo, *begin, "ann", "--json", status=2).stderr


def test_a_command_inside_a_worktree_is_its_actors_unless_it_names_another(team):
    inside = Path(team.work("Ann Lee", {"src/a.txt": "A\n"}).path, "src")
    with Client.open(inside) as client:
        assert client.actor == "Ann Lee"
    other = cli(inside, "task", "land", env={"SODA_ACTOR": "bob"}, status=1)
    assert "bob has not begun" in other.stderr
    write(inside, {"b.txt": "B\n"})
    cli(inside, "task", "land")
    assert team.landed() == ["src/a.txt", "src/b.txt"]
