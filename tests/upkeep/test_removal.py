"""`project remove` leaves only what is committed, and loses nothing."""

import json
import shutil
from pathlib import Path

import pytest

from soda_state.commands import AddWorktree, CloseTask, PruneWorktrees, ReleaseTask
from tests import layouts
from tests.git.helpers import commit, write
from tests.landing.conftest import double, embedded, team, tracker
from tests.support import cli, git, project_of

pytestmark = pytest.mark.slow

__all__ = ["double", "embedded", "team", "tracker"]


def remove(repo):
    return Path(json.loads(cli(repo, "project", "remove", "--json").stdout)["backup"])


def texts_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in found}


@pytest.mark.parametrize("repo", [None, "bare", "separate"], indirect=True)
def test_nothing_of_ours_is_left_and_the_state_comes_back(embedded, team, soda, repo, soda_home):
    cli(repo, "init", "--check", "true", stdin="y\nn\n")
    cli(repo, "setup", "claude")
    cli(repo, "tracker", "install-driver")
    task_id = team.work("ann", {"a": "1"}).task.id
    team.land("ann")
    team.call(AddWorktree("mine"))
    soda.close()

    backup = remove(repo)
    shared = layouts.git_path(repo, "objects").parent
    assert git(repo, "status", "--porcelain", "--ignored") == "" and (repo / "a").exists()
    assert "soda" not in git(repo, "for-each-ref") + git(repo, "config", "--local", "--list")
    assert str(soda_home) not in git(repo, "worktree", "list") and "mine" in git(repo, "branch")
    assert not [*shared.rglob("*soda-*")] and "soda" not in (shared / "info/exclude").read_text()
    assert not [*soda_home.glob("projects/*"), *soda_home.glob("worktrees/*")]
    assert (backup / "removed/soda.toml").exists()
    assert "no state" in cli(repo, "project", "remove", status=1).stderr

    cli(repo, "restore", backup)
    assert json.loads(cli(repo, "task", "show", task_id, "--json").stdout)["result"]["closed_at"]


def test_it_refuses_until_work_is_landed_or_given_up(tracker, team, soda, repo):
    begun = team.work("ann", {"draft": "unlanded"})
    assert begun.task.id in cli(repo, "project", "remove", status=1).stderr
    team.call(ReleaseTask(begun.task.id), actor="ann")
    team.call(PruneWorktrees())
    assert begun.task.id in cli(repo, "project", "remove", status=1).stderr
    team.call(CloseTask(begun.task.id, force=True))
    added = team.call(AddWorktree("mine")).path
    write(added, {"notes": ""})
    assert added in cli(repo, "project", "remove", status=1).stderr
    Path(added, "notes").unlink()
    soda.close()

    git(repo, "fetch", remove(repo) / "work.bundle", "refs/soda/saved/*:refs/back/*")
    saved = git(repo, "for-each-ref", "--format=%(refname)", "refs/back").split()[0]
    assert git(repo, "show", f"{saved}:draft") == "unlanded"


def test_ignored_files_go_to_the_backup_but_caches_do_not(embedded, team, soda, repo):
    commit(repo, {".gitignore": ".env\nnotes/\nnode_modules/\n"})
    ignored = {".env": "KEY=1", "notes/plan": "Mine", "node_modules/a": "", "notes/b.pyc": ""}
    team.work("ann", {"a": "1", **ignored})
    team.land("ann")
    soda.close()
    kept = remove(repo) / "worktrees/actors/ann"
    assert texts_in(kept) == {".env": "KEY=1", "notes/plan": "Mine"}


def test_removing_a_copy_leaves_the_originals_worktrees_alone(embedded, team, repo, tmp_path):
    begun = team.work("ann", {"draft": "Half"})
    copy = shutil.copytree(repo, tmp_path / "copy")
    cli(copy, "project", "new")
    cli(copy, "memory", "append", "Its own")
    assert not (remove(copy) / "worktrees").exists()
    assert Path(begun.path, "draft").read_text() == "Half"


def test_a_backup_has_the_uncommitted_files_of_worktrees(embedded, team, repo):
    commit(repo, {".gitignore": ".env\n", "gone": ""})
    work = {"README.md": "Edited", "new/draft": "Half"}
    begun = team.work("ann", {**work, ".env": "KEY=1", "node_modules/a": ""})
    Path(begun.path, "gone").unlink()
    broken = team.work("bob", {}).path
    Path(broken, ".git").write_text("gitdir: nowhere")
    done = cli(repo, "backup", "--json")
    assert texts_in(Path(json.loads(done.stdout)["path"], "worktrees/actors/ann")) == work
    assert broken in done.stderr


def test_what_is_committed_stays_and_a_worker_does_not_bring_the_rest_back(client, worker, repo):
    folder = project_of(repo).folder
    cli(repo, "init", "--yes", "--check", "true")
    cli(repo, "setup", "gemini")
    cli(repo, "task", "create", "Committed")
    cli(repo, "sync")
    git(repo, "add", "--all")
    git(repo, "commit", "-m", "Share the setup")
    cli(repo, "task", "create", "Uncommitted")
    cli(repo, "sync")
    client.close()

    backup = remove(repo)
    assert worker.stop() == 0
    assert git(repo, "status", "--porcelain", "--ignored") == "" and not folder.exists()
    assert "Uncommitted" in (backup / "removed/.sudocode/issues.jsonl").read_text()
