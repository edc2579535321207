import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest

from soda_state.commands import CommitFiles, ReadCodeState
from soda_state.system import processes
from soda_state.system.files import FileLock, locked
from tests.crashes.writers import exit_status_of
from tests.git.helpers import tip, write
from tests.support import git, make_repo, refused


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    graces = [(number, min(seconds, 0.5)) for number, seconds in processes.STOP_SIGNALS[:-1]]
    monkeypatch.setattr(processes, "STOP_SIGNALS", (*graces, processes.STOP_SIGNALS[-1]))


@pytest.fixture
def run(tmp_path):
    def run(script, timeout_seconds=60, **options):
        argv = ["sh", "-c", script]
        return processes.run(argv, cwd=tmp_path, timeout_seconds=timeout_seconds, **options)

    return run


@pytest.fixture
def orphan(run, tmp_path):
    """Leaves a script running whose starter is dead. Returns its record, and the lock on it."""

    def orphan(script, timeout_seconds):
        record = tmp_path / "record"
        status = exit_status_of(run, f"kill -9 $PPID; {script}", timeout_seconds, record=record)
        assert status == -9
        return record, FileLock(record)

    return orphan


def test_every_variable_that_points_git_elsewhere_is_known(repo):
    listed = git(repo, "rev-parse", "--local-env-vars").split()
    assert "GIT_DIR" in listed
    assert processes.GIT_LOCAL_VARIABLES.issuperset(listed)


def test_a_caller_inside_another_repositorys_hook_commits_to_its_own(soda, repo, monkeypatch):
    other = make_repo(repo.parent / "other")
    before = tip(other)
    write(repo, {"a": "1"})
    with monkeypatch.context() as hook:
        hook.setenv("GIT_DIR", str(other / ".git"))
        hook.setenv("GIT_INDEX_FILE", str(other / ".git" / "index"))
        made = soda.call(CommitFiles("Mine", ["a"]))
    assert (made.commit, tip(other)) == (tip(repo), before)


def test_a_child_has_its_own_group_and_no_terminal(run):
    script = "import os; print(os.getsid(0), os.getpgrp(), os.getpid())"
    session, group, pid = run(f'exec "{sys.executable}" -Sc "{script}"').stdout.split()
    assert session == group == pid


@pytest.fixture
def background_job():
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("name", ["INT", "PIPE"])
@pytest.mark.parametrize("has_gnu_env", [True, False])
def test_a_background_jobs_child_ignores_no_signal(
    run, background_job, monkeypatch, has_gnu_env, name
):
    if not has_gnu_env:
        monkeypatch.setattr(processes, "_env_restores_signals", lambda: False)
    with refused("child_killed", f"signal {signal.Signals['SIG' + name].value}"):
        run(f"kill -s {name} $$")


def test_a_background_job_starts_a_child_without_running_fork_hooks(tmp_path):
    """Those hooks take locks, so two threads that ran them at once would deadlock."""
    script = """if True:
        import os, signal
        from soda_state.system import processes
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.register_at_fork(before=lambda: print("A fork hook ran."))
        print(processes.run(["true"], cwd=".", timeout_seconds=60).status)
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"0\n"


def test_a_child_gets_none_of_our_secrets(run, monkeypatch):
    for name in ("SODA_BROKER_URL", "SODA_PROJECT", "SODA_WEB_TOKEN", "SODA_WEB_INPUT_TOKEN"):
        monkeypatch.setenv(name, "withheld")
    monkeypatch.setenv("OTHER", "passed on")
    environment = run("env").stdout
    assert b"passed on" in environment
    assert b"withheld" not in environment


def test_a_background_job_does_not_hold_us_up(run, tmp_path):
    os.mkfifo(tmp_path / "gate")
    assert run("cat gate & echo done").stdout == b"done\n"
    (tmp_path / "gate").write_text("")


def test_a_missing_or_killed_program_is_named(run, tmp_path):
    with refused("tool_missing", "no-such-tool"):
        processes.run(["no-such-tool"], cwd=tmp_path, timeout_seconds=60)
    with refused("child_killed", "signal 9"):
        run("kill -9 $$")


def test_a_query_is_asked_again_when_its_git_is_killed(soda, tmp_path, monkeypatch):
    """Otherwise one `pkill git` would end a fleet, which asks every second."""
    soda.call(ReadCodeState())
    (folder := tmp_path / "bin").mkdir()
    (folder / "git").write_text(
        f"#!/bin/sh\nif rm {tmp_path}/once 2>&- || test -e {tmp_path}/always; then kill -9 $$; fi\n"
        f'exec {shutil.which("git")} "$@"\n'
    )
    (folder / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    (tmp_path / "once").touch()
    assert soda.call(ReadCodeState()).branch == "main"
    assert not (tmp_path / "once").exists()
    (tmp_path / "always").touch()
    with refused("child_killed", "signal 9"):
        soda.call(ReadCodeState())


@pytest.mark.parametrize(
    ("script", "timeout_seconds"),
    [("sleep 600", 1), ("sleep 600 & kill -9 $$", 600)],
    ids=["past its deadline", "killed, but for its hook"],
)
def test_what_is_left_of_an_orphan_is_ended(orphan, script, timeout_seconds):
    record, lock = orphan(script, timeout_seconds)
    with closing(lock):
        assert not lock.acquire(wait=False)
        processes.wait_for_orphan(record)
        assert lock.acquire(wait=False)
    assert not record.exists()


@pytest.fixture
def slow_to_die(tmp_path):
    """A script that leaves a job behind, and a lock that the job holds until it is quite dead."""
    (tmp_path / "job.py").write_text(
        "import fcntl, signal\n"
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "fcntl.flock(held := open('held'), fcntl.LOCK_EX)\n"
        "ballast = b'x' * 200_000_000  # The kernel frees this before it closes files.\n"
        "print(flush=True)\n"
        "signal.pause()\n"
    )
    os.mkfifo(tmp_path / "ready")
    with closing(FileLock(tmp_path / "held")) as lock:
        yield f'"{sys.executable}" -S job.py > ready & read _ < ready', lock


def test_a_killed_childs_group_is_dead_before_we_clear_up_after_it(run, slow_to_die):
    script, lock = slow_to_die
    with refused("child_killed", "signal 9"):
        run(f"{script}; kill -9 $$")
    assert lock.acquire(wait=False)


def test_a_killed_orphans_group_is_dead_before_we_clear_up_after_it(orphan, slow_to_die):
    script, lock = slow_to_die
    record, record_lock = orphan(f"{script}; kill -9 $$", 600)
    record_lock.close()
    processes.wait_for_orphan(record)
    assert lock.acquire(wait=False)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, orphans are always reaped")
def test_an_orphan_that_nobody_reaps_is_not_waited_for(tmp_path):
    record = tmp_path / "record"
    unreaped = subprocess.Popen(["true"], start_new_session=True)
    with unreaped, locked(record):
        record.write_text(f"{time.time() + 600} 600\n{unreaped.pid}\n")
        processes.wait_for_orphan(record)
    assert not record.exists()
