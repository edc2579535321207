"""One landing at a time."""

import os
import pty
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from soda_state import Client, SodaWarning
from soda_state import commands as c
from soda_state.client.local import LocalTransport
from soda_state.client.preparing import on_progress
from soda_state.errors import Failed
from soda_state.landing import target
from soda_state.system import faults
from soda_state.system.git_folders import own_git_folder
from soda_state.writer import retry
from tests.git.helpers import changes, commit, hook, tip, write
from tests.layouts import git_path, lock_path
from tests.support import SODA, cli, git, project_of, refused


def test_it_moves_the_target_closes_the_task_and_ends_the_claim(tracker, team, repo):
    team.set(check_command="cat a.txt")
    begun = team.work("ann", {"a.txt": "A\n"})
    landed = team.land("ann", message="Add A\n\nFixes: 12")
    assert (landed.task.status, landed.task.claimed_by) == ("closed", None)
    assert (landed.commit, landed.into) == (tip(repo), "main")
    assert (repo / "a.txt").read_text() == "A\n"
    trailers = git(repo, "log", "-1", "--format=%(trailers)").splitlines()
    assert trailers == ["Fixes: 12", f"Task: {begun.task.id}", "Actor: ann"]
    (attempt,) = team.call(c.ShowTask(begun.task.id)).attempts
    assert (attempt.ending, attempt.commit, attempt.checks) == ("landed", tip(repo), [landed.check])
    assert Path(landed.check.output_path).read_text() == "A\n"
    with refused("wrong_status", "has ended"):
        team.land("ann")


def test_one_commit_lands_as_one_and_several_as_a_merge(team, repo):
    team.work("ann", {"a.txt": "A\n"})
    own = commit(team.work("bob", {"b.txt": "B\n"}).path, {"c.txt": "C\n"})
    commit(repo, {"d.txt": "D\n"})
    assert len(git(repo, "rev-parse", f"{team.land('ann').commit}^@").split()) == 1
    assert tip(repo, f"{team.land('bob').commit}^2^") == own
    assert team.landed() == ["a.txt", "b.txt", "c.txt", "d.txt"]


def test_the_same_id_gives_the_same_landing(team, repo):
    team.work("ann", {"a.txt": "A\n"})
    first, again = (team.call(c.LandTask(), id="once", actor="ann") for _ in range(2))
    assert first == again
    assert first.commit == tip(repo)


def test_changes_that_fail_only_together_do_not_both_land(team):
    team.set(check_command="if [ -e a.txt -a -e b.txt ]; then seq 5000; exit 3; fi")
    team.work("ann", {"a.txt": "A\n"})
    second = team.work("bob", {"b.txt": "B\n"})
    team.land("ann")
    with refused("check_failed", r"(?s)status 3.*5000$", Failed) as caught:
        team.land("bob")
    assert len(Path(caught.value.details["output_path"]).read_text().split()) == 5000
    assert (team.landed(), team.status(second.task.id)) == (["a.txt"], "in_progress")
    write(second.path, {"b.txt": None, "c.txt": "C\n"})
    team.land("bob")
    (attempt,) = team.call(c.ListAttempts(by_actor="bob")).attempts
    assert [check.outcome for check in attempt.checks] == ["failed", "passed"]


def test_a_conflict_leaves_markers_to_edit(team, repo):
    team.work("ann", {"README.md": "Ann's\n"})
    second = team.work("bob", {"README.md": "Bob's\n"})
    team.land("ann")
    for _ in range(2):
        with refused("conflict", "README.md"):
            team.land("bob")
        assert "<<<<<<<" in Path(second.path, "README.md").read_text()
    write(second.path, {"README.md": "Both\n"})
    team.land("bob")
    assert (repo / "README.md").read_text() == "Both\n"


def test_no_changes_needs_allow_empty(team, repo):
    team.work("ann", {})
    before = tip(repo)
    with refused("no_changes"):
        team.land("ann")
    assert team.land("ann", allow_empty=True).task.status == "closed"
    assert git(repo, "rev-parse", "main^@") == before


def test_the_trackers_files_come_from_the_target(tracker, team, repo):
    team.new("Committed")
    (name,) = (p for p in team.call(c.CommitTasks()).paths if p.endswith("issues.jsonl"))
    begun = team.work("ann", {"a.txt": "A\n"})
    commit(begun.path, {name: "Not even JSON\n"})
    team.call(c.CommitTasks())
    assert team.land("ann").task.status == "closed"
    assert git(repo, "diff", "--name-only", "main^", "main") == "a.txt"


@pytest.mark.parametrize(
    ("line", "words", "outcome"),
    [
        ("no-such-program", "did not find a program", "failed"),
        ("echo more >> a.txt", "changed tracked files: a.txt", "changed_files"),
        ("sleep 600", "stopped after 0.5 s", "timed_out"),
    ],
)
def test_a_bad_check_lands_nothing(team, line, words, outcome):
    team.set(check_command=line, check_timeout_seconds=0.5 if "sleep" in line else 60)
    begun = team.work("ann", {"a.txt": "A\n"})
    with refused("check_failed", words):
        team.land("ann")
    assert team.call(c.ShowTask(begun.task.id)).attempts[0].checks[0].outcome == outcome
    team.set(check_command="test $(cat a.txt) = A", check_timeout_seconds=60)
    team.land("ann")


def test_the_check_sees_only_the_merged_tree_and_what_its_setup_made(team, repo):
    commit(repo, {".gitignore": "*.out\n"})
    team.set(
        check_command="echo *; touch stray built.out", worktree_setup_command="touch setup.out"
    )
    listings = []
    for name in ("a", "b"):
        team.work("ann", {name: "", "mine.out": ""})
        listings.append(Path(team.land("ann").check.output_path).read_text().split())
    assert [sorted(set(names) - {"README.md"}) for names in listings] == [
        ["a", "setup.out"],
        ["a", "b", "setup.out"],
    ]


@pytest.mark.parametrize("how", ["editable", "PYTHONPATH"])
def test_a_project_installed_from_another_checkout_has_its_merged_code_tested(
    team, repo, tmp_path, monkeypatch, how
):
    folder = "src" if how == "editable" else "lib"
    commit(repo, {f"{folder}/thing.py": "ANSWER = 42\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    if how == "editable":
        (packages,) = (tmp_path / "venv").glob("lib/*/site-packages")
        (packages / "__editable__.thing.pth").write_text(f"{repo / folder}\n")
    else:
        monkeypatch.setenv("PYTHONPATH", str(repo / folder))
    team.set(
        check_command=f"{tmp_path}/venv/bin/python -c 'import thing; assert thing.ANSWER == 42'"
    )
    team.work("ann", {f"{folder}/thing.py": "ANSWER = 41\n"})
    with refused("check_failed", "AssertionError"):
        team.land("ann")


def test_a_persons_edits_in_the_target_are_kept(team, repo):
    write(repo, {"README.md": "A person's\n"})
    team.work("ann", {"a.txt": "A\n"})
    team.land("ann")
    second = team.work("bob", {"README.md": "Bob's\n"})
    with refused("uncommitted_work", "README.md"):
        team.land("bob")
    assert (repo / "README.md").read_text() == "A person's\n"
    assert team.endings(second.task.id) == [("bob", None)]
    git(repo, "restore", "README.md")
    team.land("bob")


def test_the_caller_waits_for_a_persons_git(team, repo):
    team.work("ann", {"a.txt": "A\n"})
    lock = lock_path(repo, "index")
    lock.touch()
    token = on_progress.set(lambda step: "another git process" in step and lock.unlink())
    try:
        assert team.land("ann").commit == tip(repo)
    finally:
        on_progress.reset(token)


def test_a_deleted_target_is_named(team, repo):
    git(repo, "branch", "milestone")
    team.call(c.StartRun("Spec", branch="milestone"))
    team.work("ann", {"a.txt": "A\n"})
    git(repo, "branch", "--delete", "milestone")
    with refused("not_found", "'milestone'"):
        team.land("ann")
    git(repo, "branch", "milestone")
    team.land("ann")
    assert team.landed("milestone") == ["a.txt"]


def test_what_was_taken_off_the_target_is_not_brought_back(team, repo):
    removed = commit(repo, {"secret.txt": "Oops\n"})
    team.work("ann", {"a.txt": "A\n"})
    git(repo, "reset", "--hard", "HEAD^")
    team.land("ann")
    assert team.landed() == ["a.txt"]
    assert removed not in git(repo, "rev-list", "main")


def test_a_task_that_cannot_close_does_not_land(team):
    begun = team.work("ann", {"a.txt": "A\n"})
    team.set(check_command=f"soda-state task create Child --parent {begun.task.id}")
    with refused("wrong_status", "unclosed children"):
        team.land("ann")
    assert team.landed() == []


def test_the_writer_refuses_an_attempt_that_ended_during_its_check(team):
    begun = team.work("ann", {"a.txt": "A\n"})
    team.set(check_command=f"soda-state task release {begun.task.id} --force")
    with refused("lease_expired"):
        team.land("ann")
    assert team.landed() == []


def test_a_close_that_fails_is_tried_again(double, team, repo, tmp_path):
    begun = team.work("ann", {"a.txt": "A\n"})
    trc = tmp_path / "trace-double" / "trc"
    working = trc.read_text()
    trc.write_text(working.replace("exec", '[ "$1" != close ] || exit 1\nexec'))
    with pytest.warns(SodaWarning, match="could not update"):
        assert team.land("ann").commit == tip(repo)
    with pytest.warns(SodaWarning, match="could not update"):
        assert team.begin("bob").task is None
    with refused("wrong_status", "is landing"):
        team.call(c.ClaimTask(begun.task.id))
    trc.write_text(working)
    assert team.begin("bob").reason == "done"


def test_a_merge_that_keeps_trace_from_closing_it_gives_a_true_receipt(
    double, team, repo, monkeypatch
):
    monkeypatch.setattr(retry, "RETRY_DELAYS_SECONDS", (0,))
    git(repo, "branch", "night")
    team.call(c.StartRun("Night", branch="night"))
    team.work("ann", {"a.txt": "A\n"})
    merging, start = own_git_folder(repo) / "MERGE_HEAD", tip(repo)
    merging.write_text(start)
    with refused("locked", "merge is under way"):
        team.land("ann")
    assert git(repo, "rev-parse", "night") == start

    merging.unlink()
    monkeypatch.setattr(
        faults, "hook", lambda point: point == "landing.target_moved" and merging.write_text(start)
    )
    with pytest.warns(SodaWarning, match="could not update"):
        assert team.land("ann").commit == git(repo, "rev-parse", "night") != start
    merging.unlink()
    assert team.begin("bob").reason == "done"


def test_hooks_run_and_may_refuse(team, repo):
    begun = team.work("ann", {"a.txt": "A\n"})
    refusing = hook(repo, "pre-commit", "echo Not tidy; exit 1")
    hook(repo, "post-merge", "touch merged")
    with refused("hook_refused", "Not tidy"):
        team.land("ann")
    assert changes(begun.path) == ["?? a.txt"]
    refusing.unlink()
    team.land("ann")
    assert (repo / "merged").exists()


def test_it_needs_a_local_caller_that_waits(team, soda, repo):
    team.work("ann", {"a.txt": "A\n"})
    assert soda.submit(c.LandTask(), actor="ann").receipt().error.code == "invalid"
    with Client(LocalTransport(project_of(repo), repo, remote=True), "ann") as remote:
        for command in (c.BeginTask(), c.LandTask(), c.RevertTask("any")):
            with refused("local_only", "remote_landing"):
                remote.call(command)
        team.set(remote_landing="true")
        assert remote.call(c.LandTask()).commit == tip(repo)


def test_it_waits_for_its_check_unless_given_a_timeout(team, repo):
    team.set(check_command="sleep 600")
    team.work("ann", {"a.txt": "A\n"})
    with Client.open(repo, actor="ann", timeout=0) as hasty:
        receipt = hasty.send(c.LandTask(), timeout=2)
        assert receipt.error.code in ("time_limit", "still_queued")
        team.set(check_command="true")
        assert hasty.call(c.LandTask()).commit == tip(repo)


def test_the_command_line_shows_progress_only_on_a_terminal(team, repo):
    team.set(check_command="echo It broke; test ! -e bad")
    begun = team.work("ann", {"bad": ""})
    assert f"Work in {begun.path}" in cli(repo, "task", "begin", "--actor=ann").stdout
    failed = cli(begun.path, "task", "land", "--actor=ann", status=1)
    assert failed.stderr.startswith("error: The check failed")
    assert failed.stderr.endswith("It broke\n")
    write(begun.path, {"bad": None, "good": ""})
    ours, theirs = pty.openpty()
    argv = [*SODA, "task", "land", "--actor=ann"]
    printed = subprocess.check_output(argv, cwd=begun.path, stderr=theirs, text=True)
    assert b"Checking" in os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert [line.split()[0] for line in printed.splitlines()] == ["Landed", "check"]
    assert "attempt 1 by ann: landed" in cli(repo, "task", "show", begun.task.id).stdout


def test_a_failure_of_the_merged_tree_can_be_seen_and_fixed_in_the_worktree(team):
    team.set(check_command="test ! -e a -o ! -e b")
    team.work("ann", {"a": ""})
    folder = Path(team.work("bob", {"b": ""}).path)
    team.land("ann")
    with refused("check_failed", "main has moved, and is now merged into your worktree"):
        team.land("bob")
    (folder / "a").rename(folder / "c")
    with pytest.warns(SodaWarning, match="a undoes what was merged in"):
        team.land("bob", allow_paths=["a"])
    assert team.landed() == ["b", "c"]


@pytest.mark.parametrize("does_it_end", [True, False])
def test_a_persons_merge_is_waited_for_and_the_check_is_kept(
    team, repo, tmp_path, monkeypatch, does_it_end
):
    merge_head, runs = git_path(repo, "MERGE_HEAD"), tmp_path / "runs"
    team.set(check_command=f"echo >> {runs}; git rev-parse main > {merge_head}")
    team.work("ann", {"a": ""})
    monkeypatch.setattr(target, "FOREIGN_LOCK_SECONDS", 0.05)
    token = on_progress.set(lambda step: does_it_end and "merge in" in step and merge_head.unlink())
    try:
        with nullcontext() if does_it_end else refused("wrong_status", "A merge is under way"):
            team.land("ann")
    finally:
        on_progress.reset(token)
    assert (team.landed(), runs.read_text()) == (["a"] * does_it_end, "\n")


def test_files_are_taken_back_if_plain_git_moves_the_target_as_they_are_written(
    team, repo, monkeypatch
):
    team.work("ann", {"a": "A\n", "README.md": "Changed\n"})
    theirs = git(repo, "commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}")

    def move_once(point):
        if point == "git.files_moved" and tip(repo) != theirs:
            git(repo, "update-ref", "refs/heads/main", theirs)

    monkeypatch.setattr(faults, "hook", move_once)
    assert team.land("ann").commit == tip(repo)
    assert (tip(repo, "main^"), (repo / "README.md").read_text()) == (theirs, "Changed\n")
