"""A landing beside a person's `git commit`, and on a disk that it fills."""

import subprocess
from contextlib import contextmanager

import pytest

from soda_state import Client
from soda_state import commands as c
from soda_state.errors import SodaWarning
from soda_state.git import plain_commit
from soda_state.system import faults
from tests import layouts
from tests.git.helpers import (
    Gate,
    branch_with,
    changes,
    commit,
    hook,
    locks_in,
    tip,
    write,
)
from tests.layouts import git_path
from tests.support import git, refused

pytestmark = pytest.mark.filterwarnings("ignore:This project now uses")

LANDED = {"landed": "1\n", "README.md": "Landed\n"}


def work(client, contents):
    """Gives a function that lands these files."""
    task = client.call(c.CreateTask("Work"))
    write(client.call(c.BeginTask(task.id), actor="ann").path, contents)
    return lambda: client.call(c.LandTask(), actor="ann")


def code_changes(repo):
    return [line for line in changes(repo) if ".sudocode/" not in line]


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


@contextmanager
def committing(repo, gate, *options):
    """A person's commit, which has reached the gate. It has ended after the block."""
    with subprocess.Popen(["git", *options, "commit", "--message=Mine"], cwd=repo) as person:
        try:
            gate.wait()
            yield person
        finally:
            gate.open()


def after_reading_the_index(repo, gate):
    """Git asks its file monitor when it has read the index, and has yet to lock it."""
    monitor = hook(repo, "monitor", f"{gate.script}; exit 1")
    return committing(repo, gate, "-c", f"core.fsmonitor={monitor}")


@pytest.fixture
def unseen(monkeypatch):
    """The person's git is not in our process table, as when it runs in another container."""
    monkeypatch.setattr(plain_commit, "processes_in", lambda _: [])


@pytest.fixture
def when_waited_for(monkeypatch, gate):
    """Opens the gate once we wait for the person's commit, however slow the machine is."""
    poll = plain_commit.poll
    monkeypatch.setattr(plain_commit, "RECENT_SECONDS", 60)
    monkeypatch.setattr(
        plain_commit, "poll", lambda over, s: poll(lambda: over() or gate.open(), s)
    )


def stage(repo, contents):
    write(repo, contents)
    git(repo, "add", *contents)


def test_a_commit_that_read_the_old_index_meets_our_lock(
    client, repo, gate, when_waited_for, monkeypatch
):
    land, begun = work(client, LANDED), []
    stage(repo, {"mine": "1"})
    racing = after_reading_the_index(repo, gate)

    def begin(point):
        if point == "git.files_moved":
            begun.append(racing.__enter__())

    monkeypatch.setattr(faults, "hook", begin)
    land()
    racing.__exit__(None, None, None)
    assert (begun[0].returncode, code_changes(repo)) == (128, ["A. mine"])


@pytest.mark.parametrize("finder", ["landing", "commit"])
def test_an_index_that_a_commit_put_back_is_repaired(client, repo, gate, unseen, finder):
    commit(repo, {"untracked-on-purpose": "Private", "deleted": "Obsolete"})
    land = work(client, {**LANDED, "deleted": None})
    stage(repo, {"mine": "1"})
    git(repo, "rm", "--cached", "untracked-on-purpose")
    theirs = code_changes(repo)
    with after_reading_the_index(repo, gate):
        land()
    assert {"D. landed", "MM README.md", "AD deleted"} < {*code_changes(repo)}
    with pytest.warns(SodaWarning, match="repaired for README.md, deleted, landed"):
        if finder == "landing":
            work(client, {"landed": "2\n"})()
        else:
            write(repo, {"other": "1"})
            client.call(c.CommitFiles("Other", ["other"]))
    assert code_changes(repo) == theirs


@pytest.mark.parametrize("has_committed", [False, True])
def test_a_landed_file_that_a_person_untracks_stays_so(client, repo, has_committed):
    work(client, {"landed": "1"})()
    if has_committed:
        commit(repo, {"mine": "1"})
    git(repo, "rm", "--cached", "landed")
    work(client, {"next": "1"})()
    assert code_changes(repo) == ["D. landed", "?? landed"]


@pytest.mark.parametrize("undoing", ["revert --no-commit HEAD", "rm --cached landed"])
def test_what_a_person_staged_for_a_refused_commit_stays_staged(client, repo, undoing):
    work(client, LANDED)()
    git(repo, *undoing.split())
    git(repo, "commit", "--message=", check=False)
    git(repo, "revert", "--quit")
    theirs = code_changes(repo)
    work(client, {"next": "1"})()
    assert code_changes(repo) == theirs != []


@pytest.mark.parametrize("command", [c.MergeBranch("work"), c.CommitFiles("New", ["new"])])
def test_the_index_is_never_behind_head(soda, repo, tmp_path, command):
    """A commit that read that HEAD and that index would succeed, and undo our change."""
    branch_with(repo, "work", LANDED)
    write(repo, {"new": "1"})
    look = f"git diff-index --cached HEAD > {tmp_path}/staged"
    hook(repo, "reference-transaction", f'if [ "$1" = committed ]; then {look}; fi')
    soda.call(command)
    assert (tmp_path / "staged").read_text() == ""


@pytest.fixture
def both_edit(client, repo):
    commit(repo, {"shared": "a\nb\nc\nd\ne\n"})
    return work(client, {"shared": "Ann\nb\nc\nd\ne\n"}), {"shared": "a\nb\nc\nd\nMine\n"}


def test_a_commit_just_before_our_lock_is_merged(repo, both_edit, monkeypatch):
    (land, mine), wait_for, made = both_edit, plain_commit.wait_for, []

    def commit_once(checkout):
        wait_for(checkout)
        if checkout == repo and not made:
            made.append(commit(repo, {**mine, "mine": "1"}))
            write(repo, {"mine": "Edited since"})

    monkeypatch.setattr(plain_commit, "wait_for", commit_once)
    land()
    assert (repo / "shared").read_text() == "Ann\nb\nc\nd\nMine\n"
    assert (tip(repo, "HEAD~"), code_changes(repo)) == (made[0], [".M mine"])


def test_a_commit_that_is_in_its_hook_is_merged(repo, both_edit, gate, when_waited_for):
    land, mine = both_edit
    stage(repo, mine)
    hooks = hook(repo, "theirs/pre-commit", gate.script).parent
    with committing(repo, gate, "-c", f"core.hooksPath={hooks}") as person:
        land()
    assert (repo / "shared").read_text() == "Ann\nb\nc\nd\nMine\n"
    assert (person.returncode, code_changes(repo)) == (0, [])


@layouts.plain  # In reftable, all refs share one lock.
def test_a_branch_that_is_not_checked_out_moves_without_the_checkouts_locks(client, repo):
    git(repo, "branch", "night")
    client.call(c.StartRun("spec", branch="night"))
    branch_with(repo, "work", LANDED)
    (repo / "README.md").touch()  # A refresh would now rewrite the index.
    index = git_path(repo, "index")
    before = (index.stat().st_ino, index.read_bytes())
    for name in ("index", "HEAD", "ORIG_HEAD", "packed-refs", "refs/heads/main", "refs/stash"):
        layouts.lock_path(repo, name).touch()
    assert client.call(c.MergeBranch("work")).commit == tip(repo, "night")
    assert (index.stat().st_ino, index.read_bytes()) == before


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 8 MB."""
    disk = tmp_path / "disk"
    disk.mkdir()
    mounting = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]
    if subprocess.run(mounting, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("large", ["m", "new"])
def test_a_landing_that_fills_the_disk_leaves_no_torn_file(small_disk, large):
    repo = layouts.make(None, small_disk / "demo")
    commit(repo, dict.fromkeys("amz", "old\n"))
    # Git stores this in little room, and every block of it ends with a whole line.
    contents = {**dict.fromkeys("amz", "new\n"), large: "1234567\n" * 500_000}
    with Client.open(repo) as client:
        land = work(client, contents)
        before = tip(repo)
        (small_disk / "filler").write_bytes(bytes(5 * 2**20))
        with refused("git_failed", f"unable to write file {large}"):
            land()
        assert [(repo / name).read_text()[:9] for name in "amz"] == ["old\n"] * 3
        assert (tip(repo), code_changes(repo), locks_in(repo)) == (before, [], [])
        (small_disk / "filler").unlink()
        land()
    assert (repo / large).read_text() == contents[large]
