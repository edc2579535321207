"""What one caller cannot do, or must wait for, is not made another's problem."""

import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from soda_state.client.preparing import on_progress
from soda_state.commands import (
    AddWorktree,
    AppendMemory,
    CheckoutBranch,
    CommitFiles,
    CreateBranch,
    CreateTask,
    DeleteBranch,
    MergeBranch,
)
from soda_state.system import faults
from tests.git.helpers import branch_with, tip, write
from tests.layouts import git_path, lock_path
from tests.support import SODA, git, project_of, refused


@pytest.mark.parametrize(
    ("command", "locked"),
    [
        (CommitFiles("A", ["a"]), "index"),
        (CheckoutBranch("other"), "index"),
        (MergeBranch("other"), "refs/heads/main"),
        (CreateBranch("new"), "refs/heads/new"),
        (AddWorktree("new"), "refs/heads/new"),
        (DeleteBranch("merged"), "packed-refs"),
    ],
    ids=repr,
)
def test_a_caller_waits_for_a_foreign_lock_before_it_queues(client, repo, command, locked):
    branch_with(repo, "other", {"b": "1"})
    git(repo, "branch", "merged")
    write(repo, {"a": "1"})
    (lock := lock_path(repo, locked)).touch()
    is_waiting = threading.Event()

    def call():
        on_progress.set(lambda progress: str(lock) in progress and is_waiting.set())
        return client.call(command)

    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(call)
        assert is_waiting.wait(30)
        client.call(AppendMemory("Meanwhile"))
        assert not waiting.done()
        lock.unlink()
        assert waiting.result().commit


def test_an_inline_writer_ends_its_batch_at_its_callers_timeout(client, repo, monkeypatch):
    for number in range(5):
        client.submit(AppendMemory(f"{number}"))
    committed = []
    monkeypatch.setattr(faults, "hook", lambda name: committed.append(name == "batch.committed"))
    with refused("still_queued"):
        client.call(AppendMemory("Mine"), timeout=1e-6)
    memory = (project_of(repo).folder / "memory.md").read_text()
    assert (memory.split(), sum(committed)) == (["0"], 1)


@pytest.fixture
def sandboxed(repo):
    """Runs the command line where the repository is mounted read-only."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("a read-only mount needs root")
    folders = (git_path(repo, "objects").parent, repo)
    mounts = "".join(f'mount --bind -o ro "{folder}" "{folder}" && ' for folder in folders)
    script = mounts + 'cd "$0" && exec "$@"'

    def run(*args):
        argv = ["unshare", "--mount", "sh", "-c", script, repo, *SODA, *args, "--json"]
        return json.loads(subprocess.run(argv, capture_output=True).stdout)

    return run


@pytest.mark.parametrize(
    "command",
    [
        CommitFiles("A", ["a"]),
        CreateBranch("new"),
        AddWorktree("new"),
        MergeBranch("other"),
    ],
    ids=repr,
)
def test_a_sandboxed_caller_leaves_anothers_command_queued(client, repo, sandboxed, command):
    branch_with(repo, "other", {"b": "1"})
    client.call(CreateTask("First"))
    write(repo, {"a": "1"})
    ticket = client.submit(command)
    error = sandboxed("memory", "append", "x")["error"]
    assert (error["code"], ticket.id in error["message"]) == ("still_queued", True)
    assert ticket.receipt().status == "applied"


def test_a_worker_commits_for_a_sandboxed_caller(repo, sandboxed, worker):
    write(repo, {"a": "1"})
    assert sandboxed("git", "commit", "--message=A", "a")["result"]["commit"] == tip(repo)
