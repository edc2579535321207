"""Git is killed, or hangs, halfway: a hook or a filter does it, just when the test says."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from soda_state.commands import (
    AddWorktree,
    ChangeSetting,
    CheckoutBranch,
    CommitFiles,
    CreateBranch,
    DeleteBranch,
    ListWorktrees,
    MergeBranch,
)
from soda_state.errors import SodaWarning
from soda_state.system import faults, processes
from soda_state.system.files import FileLock, locked
from tests.crashes.writers import drain, exit_status_of
from tests.git.helpers import (
    branch_with,
    branches,
    changes,
    commit,
    files_in,
    hook,
    locks_in,
    tip,
    write,
)
from tests.layouts import CHOSEN, git_path, lock_path
from tests.support import SODA, git, project_of, refused, wait_until

pytestmark = pytest.mark.slow

OLD = {"a": "old a\n", "b": "old b\n", "gone": "old\n", "m.trap": "old m\n", "z": "old z\n"}
NEW = {"a": "new a\n", "b": "new b\n", "dir/new": "new\n", "m.trap": "new m\n", "z": "new z\n"}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("soda_state.git.index_lock.FOREIGN_LOCK_SECONDS", 0.1)
    monkeypatch.setattr("soda_state.git.locks.SETTLE_SECONDS", 0.01)
    monkeypatch.setattr("soda_state.writer.retry.RETRY_DELAYS_SECONDS", (0, 0))


@pytest.fixture
def once(tmp_path):
    """Makes a script that acts only the first time that it runs."""
    return lambda script: f'if mkdir "{tmp_path}/once" 2>/dev/null; then {script}; fi'


@pytest.fixture
def crash(client, repo):
    """Has a command taken up by a writer, whose pid is in ~/writer, and sees it killed."""

    def be_writer(project):
        (Path.home() / "writer").write_text(str(os.getpid()))
        drain(project)

    def crash(command):
        ticket = client.submit(command)
        assert exit_status_of(be_writer, project_of(repo)) == -9
        return ticket

    return crash


@pytest.fixture
def trap(repo, once):
    """Main holds OLD, and `other` NEW. Gives a way to act when git is halfway through the files."""
    commit(repo, {**OLD, "README.md": None})
    branch_with(repo, "other", {"gone": None, **NEW})
    write(repo, {git_path(repo, "info/attributes"): "*.trap filter=trap\n"})
    return lambda script: git(repo, "config", "filter.trap.smudge", f"{once(script)}; cat")


def at_ref_change(repo, stage, script):
    hook(repo, "reference-transaction", f'if [ "$1" = {stage} ]; then {script}; fi')


def commit_case(repo):
    write(repo, {"a": "1"})
    return CommitFiles("Once", ["a"]), lambda: git(repo, "log", "--format=%s") == "Once\nStart"


def branch_case(repo):
    return CreateBranch("a"), lambda: branches(repo) == ["a", "main"]


def delete_case(repo):
    git(repo, "branch", "a")
    git(repo, "pack-refs", "--all")
    return DeleteBranch("a"), lambda: branches(repo) == ["main"]


def merge_case(repo):
    branch_with(repo, "work", {"a": "1"})
    commit(repo, {"b": "1"})
    return MergeBranch("work"), lambda: git(repo, "rev-list", "--merges", "main") == tip(repo)


def worktree_case(repo):
    return AddWorktree("a"), lambda: os.listdir(project_of(repo).worktree_root()) == ["a"]


@pytest.mark.parametrize("victims", ["$PPID", "$(cat ~/writer) 0"], ids=["git", "both"])
@pytest.mark.parametrize("stage", ["prepared", "committed"])
@pytest.mark.parametrize("case", [commit_case, branch_case, delete_case, merge_case, worktree_case])
def test_a_kill_around_a_refs_change_applies_it_once(
    client, repo, once, crash, case, stage, victims
):
    command, is_applied_once = case(repo)
    at_ref_change(repo, stage, once(f"kill -9 {victims}"))
    (client.submit if victims == "$PPID" else crash)(command).result()
    assert is_applied_once()
    assert (repo.parent / "once").exists()
    assert (changes(repo), locks_in(repo)) == ([], [])


@pytest.mark.parametrize("command", [CheckoutBranch("other"), MergeBranch("other")], ids=repr)
@pytest.mark.parametrize("victims", ["$PPID", "$(cat ~/writer) 0"], ids=["git", "both"])
def test_a_move_that_was_killed_halfway_is_finished(client, repo, trap, crash, command, victims):
    trap(f"printf new > b; kill -9 {victims}")  # As if it had died while writing b.
    write(repo, {"notes": "Mine"})
    (client.submit if victims == "$PPID" else crash)(command).result()
    assert (files_in(repo), tip(repo)) == ({**NEW, "notes": "Mine"}, tip(repo, "other"))
    assert (changes(repo), locks_in(repo)) == (["?? notes"], [])


def test_a_move_is_undone_if_its_files_were_edited_after_the_crash(repo, trap, crash):
    trap("kill -9 $(cat ~/writer) 0")
    ticket = crash(CheckoutBranch("other"))
    assert (files_in(repo)["a"], files_in(repo)["z"]) == (NEW["a"], OLD["z"])
    edits = {"a": "new a\nand mine\n", "z": "Mine\n"}
    write(repo, edits)
    with refused("uncommitted_work", "a, z"):
        ticket.result()
    assert files_in(repo) == {**OLD, **edits}
    assert (changes(repo), locks_in(repo)) == ([".M a", ".M z"], [])


def test_a_half_filled_worktree_is_finished_around_an_edit(repo, trap, crash):
    trap("printf old > b; kill -9 $(cat ~/writer) 0")
    ticket = crash(AddWorktree("agent"))
    write(project_of(repo).worktree_root() / "agent", {"a": "Mine\n"})
    path = ticket.result().path
    assert (files_in(path), changes(path)) == ({**OLD, "a": "Mine\n"}, [".M a"])
    assert (branches(repo), locks_in(repo)) == (["agent", "main", "other"], [])


@pytest.fixture
def before_git(tmp_path, monkeypatch):
    """Puts a stand-in for git on PATH, which first runs a script if its arguments have `words`."""

    def before_git(words, script):
        stand_in = (
            f'#!/bin/sh\nREAL="{shutil.which("git")}"\n'
            f'case "$*" in *"{words}"*) {script};; esac\nexec "$REAL" "$@"\n'
        )
        write(tmp_path, {"bin/git": stand_in})
        (tmp_path / "bin" / "git").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    return before_git


def test_a_half_registered_worktree_is_registered_afresh(client, repo, tmp_path, before_git, once):
    """The record is left as by a kill while git writes `commondir`."""
    record = git_path(repo, "worktrees/agent")
    before_git("worktree add", once(f'"$REAL" "$@"; : > "{record}/commondir"; kill -9 $$'))
    made = client.call(AddWorktree("agent"))
    assert (tmp_path / "once").exists()
    assert client.call(ListWorktrees()).worktrees[1:] == [made]
    assert (Path(made.path).name, changes(made.path)) == ("agent", [])


@pytest.mark.parametrize("words", ["worktree list", "worktree add"])
def test_git_is_retried_if_it_meets_a_worktree_that_is_being_added(
    client, repo, tmp_path, before_git, once, words
):
    git(repo, "worktree", "add", tmp_path / "other")
    file = git_path(repo, "worktrees/other/commondir")
    race = f': > "{file}"; "$REAL" "$@"; status=$?; echo ../.. > "{file}"; exit $status'
    before_git(words, once(race))
    made = client.call(AddWorktree("agent"))
    assert (tmp_path / "once").exists()
    assert made in client.call(ListWorktrees()).worktrees


def test_a_merge_whose_ref_may_not_move_puts_the_files_back(soda, repo, trap):
    at_ref_change(repo, "prepared", "echo protected >&2; exit 1")
    with refused("git_failed", "protected"):
        soda.call(MergeBranch("other"))
    assert (files_in(repo), changes(repo), locks_in(repo)) == (OLD, [], [])


@pytest.mark.parametrize("waits", [True, False])
def test_a_worktree_that_cannot_be_filled_is_taken_back(client, soda, repo, trap, waits):
    git(repo, "config", "filter.trap.smudge", "false")
    git(repo, "config", "filter.trap.required", "true")
    with refused("git_failed", "trap"):
        soda.call(AddWorktree("agent")) if waits else client.submit(AddWorktree("agent")).result()
    assert (branches(repo), list(project_of(repo).worktree_root().glob("*"))) == (
        ["main", "other"],
        [],
    )
    assert len(soda.call(ListWorktrees()).worktrees) == 1


@pytest.fixture
def limit_git_commit(soda, repo, monkeypatch):
    """Only the hook's run of git gets the short limit, which others could trip under load."""
    settings = project_of(repo).settings_file
    soda.call(ChangeSetting("child_timeout_seconds", 1.5))
    short = settings.read_bytes()
    monkeypatch.setattr(processes, "STOP_SIGNALS", ((2, 0.1), (15, 0.1), (9, 30)))

    def at_point(name):
        if name in ("commit.staged", "commit.hooks_ran"):
            settings.write_bytes(short if name == "commit.staged" else b"{}")

    settings.write_bytes(b"{}")
    faults.hook = at_point
    yield
    faults.hook = None


def test_a_hung_hook_is_stopped_and_wedges_nothing(soda, repo, limit_git_commit):
    before = tip(repo)
    hung = hook(repo, "pre-commit", "trap '' INT TERM; sleep 600")
    write(repo, {"a": "1"})
    with refused("time_limit", "was stopped after 1.5 s"):
        soda.call(CommitFiles("Hung", ["a"]))
    assert (tip(repo), changes(repo), locks_in(repo)) == (before, ["?? a"], [])
    faults.hook = None
    project_of(repo).settings_file.write_bytes(b"{}")
    hung.unlink()
    assert soda.call(CommitFiles("Free", ["a"])).commit == tip(repo)


def test_a_commit_stands_if_only_its_post_commit_hook_dies(soda, repo):
    hook(repo, "post-commit", "kill -9 $PPID")
    write(repo, {"a": "1"})
    with pytest.warns(SodaWarning, match="post-commit hook did not finish"):
        assert soda.call(CommitFiles("Made", ["a"])).commit == tip(repo)
    assert changes(repo) == []


@pytest.mark.parametrize("case", ["commit", "checkout"])
def test_ctrl_c_stops_git_and_leaves_the_checkout_as_it_was(repo, trap, once, case):
    interrupt = "sleep 0.1; kill -INT $(cat ~/pid); sleep 600"
    trap(interrupt)
    hook(repo, "pre-commit", once(interrupt))
    write(repo, {"mine": "1"})
    args = ["checkout", "other"] if case == "checkout" else ["commit", "--message=Mine", "mine"]
    noting_pid = ["sh", "-c", 'echo $$ > ~/pid; exec "$@"', "sh"]
    argv = processes.interruptible([*noting_pid, *SODA, "git", *args])
    assert subprocess.run(argv, cwd=repo).returncode == 3
    assert (files_in(repo), changes(repo), locks_in(repo)) == (
        {**OLD, "mine": "1"},
        ["?? mine"],
        [],
    )
    drain(project_of(repo))
    assert files_in(repo) == {**(NEW if case == "checkout" else OLD), "mine": "1"}
    assert changes(repo) == (["?? mine"] if case == "checkout" else [])


def test_the_next_writer_waits_for_the_dead_ones_git(repo, tmp_path, crash, once):
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    hook(
        repo,
        "pre-commit",
        f'echo ran >> "{tmp_path}/runs"; '
        + once(f'kill -9 $(cat ~/writer); cat "{gate}"; echo ended >> "{tmp_path}/runs"'),
    )
    command, is_applied_once = commit_case(repo)
    ticket = crash(command)
    with ThreadPoolExecutor(1) as next_writer:
        made = next_writer.submit(ticket.result)
        with closing(FileLock(project_of(repo).writer_lock)) as lock:
            wait_until(lambda: not lock.acquire(wait=False) or lock.release(), "the next writer")
        gate.write_text("")
    assert (made.result().commit, is_applied_once(), changes(repo)) == (tip(repo), True, [])
    assert (tmp_path / "runs").read_text() == "ran\nended\nran\n"


@pytest.mark.parametrize("name", ["index", "HEAD", "refs/heads/main"])
def test_somebody_elses_lock_is_waited_for_and_never_removed(soda, repo, monkeypatch, name):
    command, is_applied_once = commit_case(repo)
    lock = lock_path(repo, name)
    lock.touch()
    with refused("locked", lock.name):
        soda.call(command)
    assert locks_in(repo) == [lock.name]
    monkeypatch.setattr("soda_state.writer.retry.time.sleep", lambda _: lock.unlink(True))
    soda.call(command)
    assert is_applied_once()


@pytest.mark.parametrize(
    ("repo", "victims", "content"),
    [
        (CHOSEN, "$(cat ~/writer)", ""),
        (None, "$(cat ~/writer) 0", "f" * 40 + "\n"),  # Reftable's lock holds no commit.
    ],
    indirect=["repo"],
    ids=["our git ended by itself", "our git would have written something else"],
)
def test_a_lock_taken_after_a_crash_is_not_mistaken_for_ours(repo, crash, once, victims, content):
    lock = lock_path(repo, "refs/heads/main")
    branch_with(repo, "work", {"a": "1"})
    at_ref_change(repo, "prepared", once(f"kill -9 {victims}; exit 1"))
    ticket = crash(MergeBranch("work"))
    with locked(project_of(repo).child_record):
        lock.write_text(content)
    with refused("locked", lock.name):
        ticket.result()
    assert (locks_in(repo), changes(repo)) == ([lock.name], [])
