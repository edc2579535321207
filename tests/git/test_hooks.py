"""A hook is its caller's affair: it runs there, and holds up only that checkout's git commands."""

import json
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from soda_state.commands import (
    AddWorktree,
    AppendMemory,
    ChangeSetting,
    CheckoutBranch,
    ClaimTask,
    CloseTask,
    CommitFiles,
    CommitTasks,
    CreateBranch,
    CreateTask,
    MergeBranch,
    ShowTask,
)
from soda_state.errors import SodaWarning
from soda_state.system.processes import interruptible
from tests.crashes.writers import drain
from tests.git.helpers import Gate, branch_with, changes, commit, files_in, hook, tip, write
from tests.layouts import lock_path, plain
from tests.support import SODA, cli, git, project_of, refused


@pytest.fixture
def threads():
    with ThreadPoolExecutor(13) as threads:
        yield threads


@pytest.fixture
def gate(tmp_path, threads):
    gate = Gate(tmp_path)
    yield gate
    gate.open()


@pytest.fixture
def pre_commit(repo, gate):
    """Installs the real pre-commit, with one check that stops at the gate."""
    check = {"id": "t", "name": "t", "language": "system", "pass_filenames": False}
    hooks = [{**check, "entry": f"sh -c '{gate.script}'"}]
    config = json.dumps({"repos": [{"repo": "local", "hooks": hooks}]})
    commit(repo, {".pre-commit-config.yaml": config})
    return lambda: subprocess.run(["pre-commit", "install"], cwd=repo, check=True)


def slow_hook(name, command):
    def arrange(repo, script):
        branch_with(repo, "other", {"b": "1"})
        hook(repo, name, script)
        return command

    return arrange


def slow_clean_filter(repo, script):
    commit(repo, {".gitattributes": "a filter=slow\n"})
    git(repo, "config", "filter.slow.clean", f"{script}; cat")
    return CommitFiles("Slow", ["a"])


def slow_merge_driver(repo, script):
    commit(repo, {"b": "1", ".gitattributes": "b merge=slow\n"})
    branch_with(repo, "other", {"b": "2"})
    commit(repo, {"b": "3"})
    git(repo, "config", "merge.slow.driver", script)
    return MergeBranch("other")


def slow_signing(repo, script):
    signer = f"cat > /dev/null; {script}; printf '\\n[GNUPG:] SIG_CREATED ' >&2; echo signature"
    git(repo, "config", "gpg.program", str(hook(repo, "signer", signer)))
    git(repo, "config", "commit.gpgSign", "true")
    return CommitFiles("Signed", ["a"])


SLOW = {
    "pre-commit": slow_hook("pre-commit", CommitFiles("Slow", ["a"])),
    "commit-msg": slow_hook("commit-msg", CommitFiles("Slow", ["a"])),
    "post-commit": slow_hook("post-commit", CommitFiles("Slow", ["a"])),
    "post-merge": slow_hook("post-merge", MergeBranch("other")),
    "post-checkout": slow_hook("post-checkout", CheckoutBranch("other")),
    "a worktree's post-checkout": slow_hook("post-checkout", AddWorktree("agent")),
    "clean": slow_clean_filter,
    "merge driver": slow_merge_driver,
    "signing": slow_signing,
}


@pytest.mark.parametrize("case", SLOW)
def test_others_go_on_while_it_runs(client, repo, threads, gate, case):
    command = SLOW[case](repo, gate.script)
    write(repo, {"a": "1"})
    slow = threads.submit(client.call, command)
    gate.wait()
    client.call(AppendMemory("Meanwhile"))
    assert client.call(CreateBranch("meanwhile")).branch == "meanwhile"
    assert not slow.done() and not lock_path(repo, "index").exists()
    gate.open()
    assert slow.result().commit


def test_hooks_run_once_each_and_never_two_at_once(client, repo, tmp_path, threads):
    log = tmp_path / "log"
    for name in ("pre-commit", "post-commit"):
        hook(repo, name, f'echo "{name} $(git branch --show-current)" >> {log}; echo end >> {log}')
    write(repo, {f"{number}": "1" for number in range(13)})
    list(threads.map(lambda n: client.call(CommitFiles("Work", [f"{n}"])), range(13)))
    assert log.read_text() == "pre-commit main\nend\npost-commit main\nend\n" * 13
    assert changes(repo) == []


@pytest.mark.parametrize("first", ["waiting", "dead"])
def test_the_writers_hook_waits_for_a_callers(client, repo, tmp_path, threads, gate, first):
    log = tmp_path / "log"
    hook(repo, "pre-commit", f"echo in >> {log}; {gate.script}; echo out >> {log}")
    write(repo, {"a": "1", "b": "1"})
    with subprocess.Popen([*SODA, "git", "commit", "--message=A", "a"], cwd=repo) as caller:
        gate.wait()
        if first == "dead":
            caller.kill()
            caller.wait()
        unwaited = threads.submit(client.submit(CommitFiles("B", ["b"])).result)
        with pytest.raises(TimeoutError):
            unwaited.result(0.5)
        gate.open()
        unwaited.result()
    drain(project_of(repo))
    assert log.read_text() == "in\nout\n" * 3
    assert sorted(git(repo, "log", "--format=%s").split()) == ["A", "B", "Start"]


def test_a_commit_made_meanwhile_is_built_on(client, repo, threads, gate):
    hook(repo, "pre-commit", gate.script)
    write(repo, {"a": "1", "b": "1"})
    slow = threads.submit(client.call, CommitFiles("Slow", ["a"]))
    gate.wait()
    git(repo, "add", "b")
    git(repo, "commit", "--no-verify", "--message=Plain")
    gate.open()
    assert slow.result().paths == ["a"]
    assert (git(repo, "log", "--format=%s").split(), changes(repo)) == (
        ["Slow", "Plain", "Start"],
        [],
    )


def test_a_commit_is_refused_if_the_branch_is_switched_meanwhile(client, repo, threads, gate):
    hook(repo, "pre-commit", gate.script)
    write(repo, {"a": "1"})
    slow = threads.submit(client.call, CommitFiles("Slow", ["a"]))
    gate.wait()
    git(repo, "switch", "-c", "side")
    gate.open()
    with refused("wrong_status", "is on 'side'"):
        slow.result()
    assert (git(repo, "log", "--branches", "--format=%s"), changes(repo)) == ("Start", ["?? a"])


def test_at_its_timeout_a_caller_leaves_the_commit_to_the_worker(client, repo, gate, worker):
    hook(repo, "pre-commit", gate.script)
    write(repo, {"a": "1"})
    with refused("still_queued"):
        client.call(CommitFiles("Late", ["a"]), timeout=0.5)
    gate.open()
    client.call(AppendMemory("Behind it"))
    assert git(repo, "log", "--format=%s").split() == ["Late", "Start"]


def test_with_no_worker_a_caller_finishes_its_commit_past_its_timeout(client, repo):
    hook(repo, "pre-commit", "sleep 0.3")
    client.call(AppendMemory("Makes the database"))
    write(repo, {"a": "1"})
    assert client.call(CommitFiles("Late", ["a"]), timeout=0.1).commit == tip(repo)


def test_tasks_changed_while_pre_commit_runs_are_kept(
    tracker, client, repo, threads, gate, pre_commit
):
    first = client.call(CreateTask("First"))
    client.call(CommitTasks())
    second = client.call(CreateTask("Second"))  # Not committed, so there is something to stash.
    pre_commit()
    write(repo, {"a": "1"})
    slow = threads.submit(client.call, CommitFiles("Slow", ["a"]))
    gate.wait()
    client.call(ClaimTask(second.id))
    client.call(CloseTask(first.id))
    gate.open()
    assert slow.result().paths == ["a"]
    statuses = [client.call(ShowTask(task.id)).status for task in (first, second)]
    assert statuses == ["closed", "in_progress"]


@pytest.mark.parametrize("stop", ["Ctrl-C", "time limit in a background job"])
def test_a_stopped_pre_commit_restores_what_it_stashed(client, repo, gate, pre_commit, stop):
    pre_commit()
    write(repo, {"README.md": "An hour of work", "a": "1"})
    argv = interruptible([*SODA, "git", "commit", "--message=A", "a"])
    if stop != "Ctrl-C":
        argv = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *argv]
        client.call(ChangeSetting("child_timeout_seconds", 5))
    with subprocess.Popen(argv, cwd=repo) as caller:
        gate.wait()
        assert files_in(repo)["README.md"] != "An hour of work"
        if stop == "Ctrl-C":
            caller.send_signal(signal.SIGINT)
    assert caller.returncode == (3 if stop == "Ctrl-C" else 1)
    assert files_in(repo)["README.md"] == "An hour of work"


def test_an_unwaited_hook_gets_its_senders_places_and_nobodys_other_variables(
    client, repo, tmp_path, monkeypatch
):
    hook(repo, "pre-commit", f"env > {tmp_path}/env")
    write(repo, {"a": "1"})
    with monkeypatch.context() as sender:
        sender.setenv("VIRTUAL_ENV", "/senders/vénv")
        sender.setenv("API_TOKEN", "a-secret")
        client.submit(CommitFiles("A", ["a"]))
    bystander = {"HUSKY": "0", "PYTHONPATH": "/bystander", "VIRTUAL_ENV": "/bystander"}
    cli(repo, "memory", "append", "x", env=bystander)
    seen = (tmp_path / "env").read_text()
    assert "VIRTUAL_ENV=/senders/vénv\n" in seen
    assert not any(word in seen for word in ("HUSKY", "/bystander", "a-secret"))
    stores = project_of(repo).folder.glob("*.db*")
    assert not any(b"a-secret" in store.read_bytes() for store in stores)


def test_a_writer_that_cannot_read_the_ignore_file_adds_no_new_file(client, repo):
    write(Path.home(), {".config/git/ignore": ".env\n"})
    write(repo, {".env": "SECRET=1"})
    ticket = client.submit(CommitFiles("All", all=True))
    shutil.rmtree(Path.home() / ".config")  # As a worker in a container sees it.
    with refused("io_error", "which new files to ignore"):
        ticket.result()
    assert changes(repo) == ["?? .env"]


def test_a_writer_that_cannot_read_the_senders_settings_says_so(client, repo):
    write(repo, {"a": "1"})
    ticket = client.submit(CommitFiles("A", ["a"]))
    (Path.home() / ".gitconfig").unlink()
    with pytest.warns(SodaWarning, match=r"cannot read .*\.gitconfig"):
        assert ticket.result().commit == tip(repo)


@plain
def test_a_filter_that_is_not_set_up_is_not_passed_over_in_silence(soda, repo):
    commit(repo, {".gitattributes": "*.bin filter=lfs\n*.txt filter=tidy\n"})
    write(repo, {"big.bin": "1", "a.txt": "1"})
    with refused("tool_missing", "Git LFS"):
        soda.call(CommitFiles("Big", ["big.bin"]))
    with pytest.warns(SodaWarning, match="clean filter 'tidy'"):
        soda.call(CommitFiles("Text", ["a.txt"]))
    with pytest.warns(SodaWarning, match="smudge filter 'tidy'"):
        soda.call(AddWorktree("agent"))


def test_a_hooks_folder_that_a_worktree_lacks_is_named_and_borrowed(soda, repo):
    write(repo, {".husky/_/.gitignore": "*"})
    git(repo, "config", "core.hooksPath", ".husky/_")
    hook(repo, "pre-commit", "echo Husky; exit 1")
    with pytest.warns(SodaWarning, match="Plain git runs no hook"):
        write(soda.call(AddWorktree("agent")).path, {"a": "1"})
    with refused("hook_refused", "Husky"):
        soda.call(CommitFiles("A", ["a"], worktree="agent"))


def test_a_caller_that_is_suspended_in_a_hook_blocks_no_queue(client, repo, gate):
    hook(repo, "pre-commit", gate.script)
    write(repo, {"a": "1", "b": "1"})
    with subprocess.Popen([*SODA, "git", "commit", "--message=A", "a"], cwd=repo) as caller:
        gate.wait()
        caller.send_signal(signal.SIGSTOP)
        try:
            client.call(ChangeSetting("child_timeout_seconds", 1))
            with refused("locked", "suspended"):
                client.submit(CommitFiles("B", ["b"])).result()
            client.call(ChangeSetting("child_timeout_seconds", 120))
        finally:
            gate.open()
            caller.send_signal(signal.SIGCONT)
    assert git(repo, "log", "--format=%s").split() == ["A", "Start"]
