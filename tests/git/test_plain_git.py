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

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("soda_state.git.index_lock.FOREIGN_LOCK_SECONDS", 0.01)
    monkeypatch.setattr("soda_state.writer.retry.RETRY_DELAYS_SECONDS", (0, 0))


def problems(repo, soda_home):
    return [f.message for f in diagnose(repo, soda_home).findings if f.status == "problem"]


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("obstacle", ["index.lock", "rebase-merge", "MERGE_HEAD"])
def test_trace_writes_no_task_while_git_is_at_work(double, client, repo, impatient, obstacle, wait):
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
def test_the_advice_works_on_a_rebase_that_met_a_lock(double, soda, repo, impatient, command):
    """Git leaves only its autostash, and then cannot abort."""
    write(repo, {"README.md": "Edited", "a": "1"})
    write(git_path(repo, "rebase-merge"), {"autostash": git(repo, "stash", "create")})
    advice = soda.send(command).error.message.split("`")[1]
    subprocess.run(advice.split(), cwd=repo, check=True)
    assert soda.send(command).status == "applied"
    assert (repo / "README.md").read_text() == "Edited"


def test_git_is_locked_out_while_trace_writes(double, soda, repo, monkeypatch):
    soda.call(c.CreateTask("First"))
    seen = []

    def look(point):
        if point in ("child.started", "batch.committed"):
            seen.append(git_path(repo, "index.lock").exists())

    monkeypatch.setattr(faults, "hook", look)
    soda.call(c.CreateTask("Second"))
    assert seen[0] and locks_in(repo) == []


def test_a_caller_that_waits_for_git_holds_up_nobody(double, client, repo, worker):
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


def test_doctor_names_the_lock_of_a_writer_that_died(client, repo, soda_home):
    write(repo, {"a": "1"})
    client.submit(c.CommitFiles("One", ["a"]))

    def die(point):
        if point == "git.index_locked":
            signal.raise_signal(signal.SIGKILL)

    assert exit_status_of(drain, project_of(repo), die) == -signal.SIGKILL
    assert "index.lock" in problems(repo, soda_home)[0]
    client.call(c.WaitForQueue())
    assert (problems(repo, soda_home), locks_in(repo)) == ([], [])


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
        """Conflicts in the files are given up, which takes no change from the live tasks."""
        self.git("reset", "--hard")
        self.git("switch", "main")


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
    for name, (tasks, commits) in done.items():
        assert (
            tasks
            and git(repo, "log", "--format=%s", name).split("\n")[: len(commits)] == commits[::-1]
        )
        for task_id, mark, is_noted in tasks:
            shown = client.call(c.ShowTask(task_id))
            assert (shown.title, [one.text for one in shown.comments]) == (mark, [mark] * is_noted)
    assert locks_in(repo) == []
