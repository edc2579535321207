"""Tasks, while a person uses plain git in the main checkout."""

import os
import random
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from soda_state import Client
from soda_state import commands as c
from soda_state.admin.doctor import diagnose
from soda_state.system import faults
from tests.crashes.writers import drain, exit_status_of
from tests.git.helpers import branch_with, commit, locks_in, write
from tests.layouts import git_path
from tests.support import git, project_of, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("soda_state.git.index_lock.FOREIGN_LOCK_SECONDS", 0.01)
    monkeypatch.setattr("soda_state.writer.retry.RETRY_DELAYS_SECONDS", (0, 0))


def problems(repo, soda_home):
    return [f.message for f in diagnose(repo, soda_home).findings if f.status == "problem"]


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("obstacle", ["index.lock", "rebase-merge", "MERGE_HEAD"])
def test_no_task_is_written_while_git_is_at_work(tracker, client, repo, impatient, obstacle, wait):
    claim = client.call(c.ClaimTask(client.call(c.CreateTask("Old")).id))
    git_path(repo, obstacle).touch()
    client.send(c.CreateTask("New"), id="new", wait=wait)
    client.call(c.RenewClaim(claim.task.id))
    assert client.call(c.ShowReceipt("new")).error.code == "locked"
    git_path(repo, obstacle).unlink()
    client.call(c.RetryCommand("new"))
    client.call(c.WaitForQueue())
    assert {task.title for task in client.call(c.ListTasks()).tasks} == {"Old", "New"}


@pytest.mark.parametrize("command", [c.CreateTask("New"), c.CommitFiles("New", ["a"])])
def test_the_advice_works_on_a_rebase_that_met_a_lock(embedded, soda, repo, impatient, command):
    """Git leaves only its autostash, and then cannot abort."""
    write(repo, {"README.md": "Edited", "a": "1"})
    write(git_path(repo, "rebase-merge"), {"autostash": git(repo, "stash", "create")})
    advice = soda.send(command).error.message.split("`")[1]
    subprocess.run(advice.split(), cwd=repo, check=True)
    assert soda.send(command).status == "applied"
    assert (repo / "README.md").read_text() == "Edited"


def test_git_is_locked_out_while_a_task_is_written(tracker, soda, repo, monkeypatch):
    soda.call(c.CreateTask("First"))
    seen = []

    def look(point):
        if point in ("child.started", "batch.committed"):
            seen.append(git_path(repo, "index.lock").exists())

    monkeypatch.setattr(faults, "hook", look)
    soda.call(c.CreateTask("Second"))
    assert seen[0] and locks_in(repo) == []


def test_a_caller_that_waits_for_git_holds_up_nobody(embedded, client, repo, worker):
    client.call(c.CreateTask("Old"))
    lock = git_path(repo, "index.lock")
    wait_until(lambda: not lock.exists(), "the worker, which unlocks after it has committed")
    lock.touch(exist_ok=False)
    with ThreadPoolExecutor() as threads:
        creating = threads.submit(client.call, c.CreateTask("New"))
        wait_until(lambda: list(project_of(repo).runtime.glob("preparing/*")))
        with Client.open(repo) as other:
            other.call(c.RecordOutput("a", "s"))
        assert not creating.done()
        lock.unlink()
        assert creating.result().title == "New"


def test_doctor_names_the_lock_of_a_writer_that_died(embedded, client, repo, soda_home):
    client.submit(c.CreateTask("One"))

    def die(point):
        if point == "batch.committed":
            signal.raise_signal(signal.SIGKILL)

    assert exit_status_of(drain, project_of(repo), die) == -signal.SIGKILL
    assert "index.lock" in problems(repo, soda_home)[0]
    client.call(c.WaitForQueue())
    assert (problems(repo, soda_home), locks_in(repo)) == ([], [])


@pytest.mark.parametrize("taking", [["reset", "--hard"], ["stash"]])
def test_changes_that_git_took_away_are_named_and_recovered(
    embedded, soda, repo, soda_home, taking
):
    old = soda.call(c.CreateTask("Old", "Some words")).id
    soda.call(c.CommitTasks())
    new = soda.call(c.CreateTask("New", "More", priority=1, blocked_by=[old], tags=["x"])).id
    soda.call(c.CommentOnTask(new, "A remark"))
    soda.call(c.CloseTask(old, "Done"))
    git(repo, *taking)
    soda.call(c.UpdateTask(old, priority=0))
    assert new in soda.send(c.ReadSnapshot()).warnings[0]
    assert "tracker recover" in problems(repo, soda_home)[0]
    assert soda.call(c.RecoverTasks()).ids == sorted([old, new])
    first, second = soda.call(c.ShowTask(old)), soda.call(c.ShowTask(new))
    assert (first.status, first.priority, first.comments[0].text) == ("closed", 0, "Done")
    assert (second.description, second.priority, second.tags) == ("More", 1, ["x"])
    assert (len(second.links), second.comments[0].text) == (1, "A remark")
    assert (soda.send(c.ReadSnapshot()).warnings, problems(repo, soda_home)) == ([], [])


def test_they_can_be_forgotten_instead(embedded, soda, repo):
    soda.call(c.CreateTask("Old"))
    soda.call(c.CommitTasks())
    soda.call(c.CreateTask("Unwanted"))
    git(repo, "reset", "--hard")
    soda.call(c.RecoverTasks(discard=True))
    assert soda.send(c.ReadSnapshot()).warnings == []
    assert soda.call(c.ListTasks()).total == 1


def test_what_another_branch_has_committed_is_not_lost(embedded, soda, repo):
    task = soda.call(c.CreateTask("Old")).id
    soda.call(c.CommitTasks())
    git(repo, "switch", "-c", "side")
    soda.call(c.CloseTask(task))
    soda.call(c.CreateTask("On the side"))
    git(repo, "commit", "-am", "By hand")
    git(repo, "switch", "main")
    assert soda.send(c.ReadSnapshot()).warnings == []


def test_a_commit_that_main_dropped_is_recovered_once_no_branch_has_it(embedded, soda, repo):
    soda.call(c.CreateTask("Old"))
    soda.call(c.CommitTasks())
    new = soda.call(c.CreateTask("New")).id
    soda.call(c.CommitTasks())
    git(repo, "branch", "side")
    git(repo, "reset", "--hard", "HEAD~")
    assert soda.call(c.RecoverTasks()).ids == []
    git(repo, "branch", "-D", "side")
    assert soda.call(c.RecoverTasks()).ids == [new]
    assert soda.call(c.ShowTask(new)).title == "New"


@pytest.mark.parametrize("left", ["keep\n", "ke", ""])
def test_recovery_keeps_a_file_that_was_only_shortened(client, repo, left):
    commit(repo, {"z": "keep\nobsolete\n"})
    branch_with(repo, "other", {"z": "keep\nobsolete\nmore\n"})
    ticket = client.submit(c.CheckoutBranch("other"))

    def die(point):
        if point == "git.files_moved":
            signal.raise_signal(signal.SIGKILL)

    exit_status_of(drain, project_of(repo), die)
    write(repo, {"z": left})
    receipt = ticket.receipt()
    if left.endswith("\n"):
        assert (receipt.error.code, (repo / "z").read_text()) == ("uncommitted_work", left)
    else:
        assert Path(receipt.warnings[0].rpartition(" ")[2].rstrip(".")).read_text() == left


class Person:
    """Ordinary git, which fails when it meets a lock, and is then tried again."""

    def __init__(self, repo, upstream, seed):
        self.repo, self.upstream, self.random = repo, upstream, random.Random(seed)

    def git(self, *args):
        while True:
            done = subprocess.run(["git", *args], cwd=self.repo, capture_output=True, text=True)
            if done.returncode == 0 or ".lock" not in done.stderr or "rebase" in args[:2]:
                return done.returncode == 0

    def step(self, number):
        self.random.choice([self.pull, self.switch, self.stash, self.rebase, self.commit])(number)
        wait_until(self.leave_rebase, "the rebase to be given up")

    def leave_rebase(self):
        if (rebase := git_path(self.repo, "rebase-merge")).exists():
            self.git("rebase", "--abort" if (rebase / "orig-head").exists() else "--quit")
        return not rebase.exists()

    def pull(self, number):
        commit(self.upstream, {f"upstream-{number}": "1"})
        self.git("pull", "--no-rebase", "--no-edit", "--autostash", self.upstream, "main")

    def switch(self, number):
        if self.git("switch", "-c", f"side-{number}"):
            self.git("switch", "--merge", "main")

    def stash(self, number):
        if self.git("stash"):
            self.git("stash", "pop")

    def rebase(self, number):
        commit(self.upstream, {f"rebased-{number}": "1"})
        self.git("pull", "--rebase", "--autostash", self.upstream, "main")

    def commit(self, number):
        write(self.repo, {f"own-{number}": "1"})
        self.git("add", f"own-{number}")
        self.git("commit", "-am", f"Own {number}")

    def clear_up(self):
        """Conflicts in the tasks are given up, as the history can bring those changes back."""
        self.git("reset", "--hard")
        self.git("switch", "main")

    def delete_side_branches(self):
        """A rebase drops a merge with its tasks, and what a branch still has is not recovered."""
        for name in git(self.repo, "branch", "--format=%(refname:short)", "-l", "side-*").split():
            self.git("branch", "-D", name)


def test_a_fleet_loses_nothing_to_a_persons_git(embedded, client, repo, worker, tmp_path):
    """`SODA_GIT_SOAK_STEPS` and `SODA_GIT_SOAK_SEED` make it long."""
    client.call(c.CreateTask("First"))
    client.call(c.CommitTasks())
    git(tmp_path, "clone", repo, "upstream")
    person = Person(repo, tmp_path / "upstream", os.environ.get("SODA_GIT_SOAK_SEED", "1"))
    is_over = threading.Event()

    def agent(name):
        tasks, commits = [], []
        tree = Path(client.call(c.AddWorktree(name)).path)
        while not is_over.is_set():
            mark = f"{name}-{len(tasks)}-{len(commits)}"
            if (made := client.send(c.CreateTask(mark), actor=name)).status == "applied":
                noted = client.send(c.CommentOnTask(made.result["id"], mark), actor=name)
                tasks.append((made.result["id"], mark, noted.status == "applied"))
            write(tree, {mark: "1"})
            client.call(c.CommitFiles(mark, [mark], worktree=name))
            commits.append(mark)
        return tasks, commits

    with ThreadPoolExecutor() as threads:
        fleet = {name: threads.submit(agent, name) for name in ("a", "b")}
        try:
            for number in range(int(os.environ.get("SODA_GIT_SOAK_STEPS", 25))):
                person.step(number)
                if git(repo, "--no-optional-locks", "ls-files", "--unmerged"):
                    person.clear_up()
        finally:
            is_over.set()
        done = {name: future.result() for name, future in fleet.items()}
    person.clear_up()
    person.delete_side_branches()
    client.call(c.RecoverTasks())
    for name, (tasks, commits) in done.items():
        assert (
            tasks
            and git(repo, "log", "--format=%s", name).split("\n")[: len(commits)] == commits[::-1]
        )
        for task_id, mark, is_noted in tasks:
            shown = client.call(c.ShowTask(task_id))
            assert (shown.title, [one.text for one in shown.comments]) == (mark, [mark] * is_noted)
    assert locks_in(repo) == []
