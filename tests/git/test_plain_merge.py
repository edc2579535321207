"""A person's `git merge` holds no lock between its steps, and resets the checkout if it fails."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from soda_state import commands as c
from soda_state.errors import Busy
from soda_state.git import plain_merge
from soda_state.system import faults
from soda_state.trackers.trace import git_lock
from tests.git.helpers import Gate, branch_with, changes, commit, hook, write
from tests.layouts import git_path, plain
from tests.support import project_of, wait_until

under_trace = pytest.mark.parametrize("tracker", ["double"], indirect=True)


@pytest.fixture(autouse=True)
def noticed(monkeypatch):
    """Set once the merge has been seen. It is looked for however slow the machine is."""
    noticed, is_running = threading.Event(), plain_merge.is_running

    def spy(checkout):
        if found := is_running(checkout):
            noticed.set()
        return found

    monkeypatch.setattr(plain_merge, "RECENT_SECONDS", 600)
    monkeypatch.setattr(plain_merge, "is_running", spy)
    return noticed


@pytest.fixture
def during_the_reset(client, repo, tmp_path, noticed):
    """Calls a request then, and gives its result. The person's edit must be back afterwards."""

    def call(request):
        branch_with(repo, "fix/post-merge", {"README.md": "Theirs"})
        commit(repo, {"ours": ""})
        write(repo, {"README.md": "An hour of work"})
        gate = Gate(tmp_path)
        only_once = f"grep -q hour README.md || [ -e {gate.reached} ] && exit"
        hook(repo, "post-index-change", f"{only_once}; {gate.script}")
        merge = subprocess.Popen(["git", "merge", "--no-edit", "fix/post-merge"], cwd=repo)
        with ThreadPoolExecutor() as threads, merge:
            try:
                gate.wait()
                calling = threads.submit(client.call, request)
                wait_until(lambda: noticed.is_set() or calling.done())
                assert not calling.done()
            finally:
                gate.open()
        assert (merge.returncode, (repo / "README.md").read_text()) == (2, "An hour of work")
        return calling.result()

    return call


@pytest.fixture
def uncommitted(tracker, client):
    client.call(c.CreateTask("Committed"))
    client.call(c.CommitTasks())
    return client.call(c.CreateTask("Uncommitted")).id


@under_trace
def test_a_change_to_the_tasks_waits(uncommitted, during_the_reset, client):
    assert during_the_reset(c.CloseTask(uncommitted)).status == "closed"
    assert client.call(c.ListTasks()).total == 2


@under_trace
def test_a_query_waits(uncommitted, during_the_reset):
    assert during_the_reset(c.ShowTask(uncommitted)).title == "Uncommitted"


def test_a_commit_waits(during_the_reset, repo):
    write(repo, {"new": ""})
    assert during_the_reset(c.CommitFiles("New", ["new"])).paths == ["new"]


def test_a_commit_takes_an_edit_that_the_merge_had_put_aside(during_the_reset):
    assert during_the_reset(c.CommitFiles("Edit", ["README.md"])).paths == ["README.md"]


def test_a_merge_that_read_head_before_we_moved_it_undoes_nothing(
    client, repo, tmp_path, noticed, monkeypatch
):
    branch_with(repo, "theirs", {"theirs": ""})
    branch_with(repo, "ours", {"ours": ""})
    commit(repo, {"meanwhile": ""})
    gate, merges = Gate(tmp_path), []
    only_then = f'[ "$1" = committed -a ! -e {gate.reached} ] && grep -q ORIG_HEAD || exit 0'
    hook(repo, "reference-transaction", f"{only_then}; {gate.script}")

    def start_merge(point):
        if point == "git.index_locked" and not merges:
            merges.append(subprocess.Popen(["git", "merge", "--no-edit", "theirs"], cwd=repo))
            gate.wait()

    monkeypatch.setattr(faults, "hook", start_merge)
    with ThreadPoolExecutor() as threads:
        calling = threads.submit(client.call, c.MergeBranch("ours"))
        wait_until(lambda: noticed.is_set() or calling.done())
        gate.open()
    assert merges[0].wait() and calling.result().commit
    assert (changes(repo), (repo / "ours").exists()) == ([], True)


def test_processes_are_not_read_again_until_git_writes(repo, monkeypatch):
    reads = []
    monkeypatch.setattr(plain_merge, "_START_SECONDS", 0)
    monkeypatch.setattr(plain_merge, "_command_lines_in", lambda _: reads.append(1) or [])
    for number in (1, 2):
        commit(repo, {f"file-{number}": ""})
        assert not (plain_merge.is_running(repo) or plain_merge.is_running(repo))
        assert len(reads) == number


def test_a_post_merge_hook_is_not_kept_waiting(repo, tmp_path):
    branch_with(repo, "other", {"new": ""})
    hook(repo, "post-merge", (gate := Gate(tmp_path)).script)
    with subprocess.Popen(["git", "merge", "other"], cwd=repo):
        gate.wait()
        is_running = plain_merge.is_running(repo)
        gate.open()
    assert not is_running


@plain
def test_a_change_to_the_tasks_waits_for_an_autostash(uncommitted, client, repo, tmp_path, noticed):
    branch_with(repo, "other", {"new": ""})
    hook(repo, "post-merge", (gate := Gate(tmp_path)).script)
    merge = subprocess.Popen(["git", "merge", "--autostash", "other"], cwd=repo)
    with ThreadPoolExecutor() as threads, merge:
        try:
            gate.wait()
            calling = threads.submit(client.call, c.CreateTask("During the hook"))
            wait_until(lambda: noticed.is_set() or calling.done())
        finally:
            gate.open()
    titles = {task.title for task in client.call(c.ListTasks()).tasks}
    assert titles == {"Committed", "Uncommitted", calling.result().title}


@pytest.mark.parametrize(
    ("line", "is_merge"),
    [
        ("/usr/lib/git-core/git merge FETCH_HEAD", True),
        ("git -C . -c merge.ff=no --no-pager merge other", True),
        ("git log --grep merge", False),
        ("git -C merge status", False),
        ("grep merge", False),
    ],
)
def test_a_merge_is_known_by_its_subcommand(repo, monkeypatch, line, is_merge):
    monkeypatch.setattr(plain_merge, "_command_lines_in", lambda _: [line.split()])
    commit(repo, {"new": ""})
    assert plain_merge.is_running(repo) == is_merge


def test_the_lock_is_given_up_for_a_merge_that_began_as_it_was_taken(repo, monkeypatch):
    monkeypatch.setattr(plain_merge, "is_running", lambda _: git_path(repo, "index.lock").exists())
    project = project_of(repo)
    project.create_folder()
    with pytest.raises(Busy, match="is running"), git_lock.holding(project, repo):
        pass
    assert not git_path(repo, "index.lock").exists()
