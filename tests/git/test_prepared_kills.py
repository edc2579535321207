"""A waiting caller, which here is also the writer, is killed at each point that it passes."""

import itertools
import os
import signal
from pathlib import Path

import pytest

from soda_state import Client
from soda_state.commands import AddWorktree, CommitFiles, DropCommand, MergeBranch
from soda_state.system import faults
from tests import layouts
from tests.crashes.writers import drain, dying_at, exit_status_of
from tests.git.helpers import branch_with, branches, changes, commit, locks_in, tip, write
from tests.support import git, project_of, refused

pytestmark = pytest.mark.slow


def a_commit(repo):
    write(repo, {"a": "1", "theirs": "1"})
    git(repo, "add", "theirs")

    def check(made):
        assert (made.commit, git(repo, "log", "--format=%s")) == (tip(repo), "Once\nStart")
        assert changes(repo) == ["A. theirs"]

    return CommitFiles("Once", ["a"]), check


def a_merge(repo):
    branch_with(repo, "work", {"a": "1"})
    commit(repo, {"b": "1"})

    def check(made):
        assert made.commit == tip(repo) == git(repo, "rev-list", "--merges", "main")
        assert changes(repo) == []

    return MergeBranch("work"), check


def a_worktree(repo):
    commit(repo, {"src/a": "1"})

    def check(made):
        assert (branches(repo), changes(made.path)) == (["agent", "main"], [])
        assert Path(made.path, "src/a").read_text() == "1"

    return AddWorktree("agent"), check


def call(repo, command, hook):
    with Client.open(repo) as client:
        faults.hook = hook
        client.call(command, id="once")


# All of them take a while, so by default only every fourth point is tried.
STEP = 1 if os.environ.get("SODA_ALL_CRASHES") else 4


@pytest.mark.parametrize("case", [a_commit, a_merge, a_worktree])
def test_the_command_takes_effect_once(tmp_path, case):
    for number in itertools.count(0, STEP):
        repo = layouts.make(layouts.CHOSEN, tmp_path / str(number) / "demo")
        command, check = case(repo)
        drain(project_of(repo))  # Creates the state, so that each kill finds the command queued.
        status = exit_status_of(call, repo, command, dying_at(number))
        drain(project_of(repo))
        refs = git(repo, "show-ref")
        with Client.open(repo) as client:
            check(client.call(command, id="once"))
        assert git(repo, "show-ref") == refs  # It had taken effect before we asked again.
        assert locks_in(repo) == []
        if status == 0:
            break
        assert status == -signal.SIGKILL
    assert number > 10


def die_with_the_lock(name):
    if name == "git.index_locked":
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_dead_lettered_commit_leaves_no_lock(client, repo):
    command, _ = a_commit(repo)
    ticket = client.submit(command)
    while exit_status_of(drain, project_of(repo), die_with_the_lock) == -signal.SIGKILL:
        assert locks_in(repo) == ["index.lock"]
    assert (ticket.receipt().error.code, locks_in(repo)) == ("kills_writer", [])
    assert changes(repo) == ["A. theirs", "?? a"]


def test_a_dropped_commit_leaves_no_lock(client, repo):
    command, _ = a_commit(repo)
    ticket = client.submit(command)
    assert exit_status_of(drain, project_of(repo), die_with_the_lock) == -signal.SIGKILL
    assert locks_in(repo) == ["index.lock"]
    client.call(DropCommand(ticket.id))
    with refused("dropped"):
        ticket.result()
    assert locks_in(repo) == []
