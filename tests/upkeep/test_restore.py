import json
import os
import shutil
import signal
import threading
from hashlib import sha256
from pathlib import Path

import pytest

from soda_state import Client
from soda_state.commands import (
    AddInput,
    AppendMemory,
    ChangeSetting,
    CommitFiles,
    CreateBranch,
    FollowJournal,
    ListFailed,
    ListThreads,
    RecordOutput,
    RetryCommand,
    SendMessage,
    ShowStatus,
    WaitForQueue,
)
from soda_state.commands.parsing import parse
from tests.core.locks import writer_lock_held
from tests.crashes.writers import drain, dying_at, exit_status_of, killed_at
from tests.git.helpers import hook
from tests.support import cli, git, make_repo, project_of, refused, wait_until
from tests.upkeep.support import (
    as_json,
    command_line,
    contents,
    damage,
    notes,
    refusal,
    save_checkpoint,
    sql,
    summaries,
)


def say(client, word):
    client.call(AppendMemory(word))
    client.call(RecordOutput("executor", word))
    client.call(save_checkpoint(word))


def said(client):
    """The words, which all three stores must agree on."""
    client.call(WaitForQueue())
    threads = [one.thread_id for one in client.call(ListThreads()).threads]
    assert notes(client) == summaries(client) == threads[::-1]
    return notes(client)


def branches(repo):
    return git(repo, "branch", "--format=%(refname:short)").split()


@pytest.fixture
def backup(client, repo):
    """A backup that says "old", of a project that has since said "new"."""
    say(client, "old")
    path = as_json(repo, "backup")["path"]
    say(client, "new")
    return Path(path)


def test_a_restore_can_be_undone_from_what_it_kept(client, repo, backup):
    replaced = as_json(repo, "restore", backup)["replaced"]
    assert said(client) == ["old"]
    assert "Restored the backup" in command_line(repo, "restore", replaced).stdout
    assert said(client) == ["old", "new"]


def test_a_worker_and_an_open_client_carry_on(client, repo, worker, backup, start):
    start("worker").wait_for("lane.standing_by")
    assert said(client) == ["old", "new"]
    cli(repo, "restore", backup)
    assert said(client) == ["old"]
    wait_until(lambda: (found := client.call(ShowStatus()).worker) and not found.paused)
    say(client, "later")
    with Client.open(repo) as other:
        assert said(other) == said(client) == ["old", "later"]
    assert as_json(repo, "doctor")["healthy"]


def test_what_is_accepted_during_a_restore_is_applied_on_one_side_of_it(
    client, repo, worker, backup
):
    accepted, is_over = [], threading.Event()

    def produce():
        while not is_over.wait(0.002):
            client.submit(RecordOutput("executor", str(len(accepted))))
            accepted.append(str(len(accepted)))

    producer = threading.Thread(target=produce)
    producer.start()
    try:
        replaced = json.loads(cli(repo, "restore", backup, "--json").stdout)["replaced"]
    finally:
        is_over.set()
        producer.join()
    before = [row[0] for row in sql(f"{replaced}/soda.db", "SELECT summary FROM agent_outputs")]
    assert before[2:] + summaries(client)[1:] == accepted


def test_the_backups_queue_goes_before_the_commands_that_wait_now(client, repo):
    client.call(AppendMemory("one"))
    client.submit(AppendMemory("two"))
    backup = as_json(repo, "backup")["path"]
    client.call(AppendMemory("undone"))
    ticket = client.submit(AppendMemory("three"))
    command_line(repo, "restore", backup)
    ticket.result()
    assert notes(client) == ["one", "two", "three"]


def test_a_queued_command_that_has_since_changed_git_is_not_applied_again(client, repo):
    client.call(AppendMemory("one"))
    client.submit(CreateBranch("feature"), id="branch")
    backup = as_json(repo, "backup")["path"]
    client.call(WaitForQueue())

    assert as_json(repo, "restore", backup)["set_aside"] == ["branch"]

    client.call(WaitForQueue())
    assert branches(repo) == ["feature", "main"]
    assert [entry.error.code for entry in client.call(ListFailed()).entries] == ["restored"]
    git(repo, "branch", "--delete", "feature")
    client.call(RetryCommand("branch"))
    client.call(WaitForQueue())
    assert branches(repo) == ["feature", "main"]


def test_a_git_command_that_is_known_not_to_have_begun_stays_queued(client, repo):
    client.call(AppendMemory("one"))
    ticket = client.submit(CreateBranch("feature"))
    backup = as_json(repo, "backup")["path"]
    assert as_json(repo, "restore", backup)["set_aside"] == []
    assert ticket.result().branch == "feature"
    client.call(WaitForQueue())
    assert branches(repo) == ["feature", "main"]


def test_sequence_numbers_do_not_go_back(client, repo, backup):
    last = client.call(ShowStatus()).last_seq
    command_line(repo, "restore", backup)
    client.call(AppendMemory("later"))
    entries = client.call(FollowJournal(after=last, wait_seconds=0)).entries
    assert [entry.kind for entry in entries] == ["project.restore", "memory.append"]


def test_search_forgets_what_was_undone(client, repo, backup):
    def hits(word):
        return json.dumps(client.send(parse("project.search", {"text": word})).result)

    assert "new" in hits("new")
    command_line(repo, "restore", backup)
    say(client, "later")
    assert "later" in hits("later") and "new" not in hits("new")


@pytest.mark.parametrize("name", ["soda.db", "queue.db", "data/checkpoints.sqlite"])
def test_a_damaged_store_is_replaced_and_kept(name, client, repo, backup):
    client.close()
    damage(path := project_of(repo).folder / name)
    damaged = path.read_bytes()
    restored = as_json(repo, "restore", backup)
    assert Path(restored["replaced"], path.name).read_bytes() == damaged
    assert bool(restored["warnings"]) == (name == "queue.db")
    with Client.open(repo) as again:
        assert said(again) == ["old"]


def test_broken_settings_are_replaced(client, repo, backup):
    project_of(repo).settings_file.write_text("{")
    replaced = as_json(repo, "restore", backup)["replaced"]
    assert said(client) == ["old"]
    assert sql(f"{replaced}/other-checkpoints.sqlite", "SELECT count(*) FROM checkpoints") == [(2,)]


def test_checkpoints_go_back_to_where_the_backups_settings_put_them(client, repo):
    client.call(ChangeSetting("checkpoints_path", "chats/all.sqlite"))
    say(client, "old")
    backup = as_json(repo, "backup")["path"]
    say(client, "new")
    client.call(ChangeSetting("checkpoints_path"))
    command_line(repo, "restore", backup)
    assert said(client) == ["old"]
    assert [path.name for path in (repo / "chats").glob("*.sqlite")] == ["all.sqlite"]


def test_a_linked_memory_stays_linked_and_newer_outputs_stay(client, repo, backup, tmp_path):
    project = project_of(repo)
    project.memory.symlink_to(project.memory.rename(tmp_path / "notes.md"))
    (project.folder / "outputs" / "newer.jsonl").write_text("raw")
    command_line(repo, "restore", backup)
    assert project.memory.is_symlink() and (tmp_path / "notes.md").read_text() == "old\n"
    assert (project.folder / "outputs" / "newer.jsonl").read_text() == "raw"


def test_a_fresh_clone_on_another_machine_becomes_the_project(
    client, backup, tmp_path, monkeypatch
):
    monkeypatch.setenv("SODA_HOME", str(tmp_path / "another home"))
    clone = make_repo(tmp_path / "clone")
    assert as_json(clone, "restore", backup)["replaced"] is None
    with Client.open(clone) as there:
        assert there.project_id == client.project_id and said(there) == ["old"]
    assert git(clone, "status", "--short") == ""


def test_a_backup_is_not_restored_from_the_wrong_folder(client, repo, backup, tmp_path):
    other = make_repo(tmp_path / "other")
    assert f"project in {repo}" in refusal(other, "restore", backup).message
    project_of(other)
    assert "delete" in refusal(other, "restore", backup).message
    assert said(client) == ["old", "new"]


def vouched_for(spoil):
    """Damage that the manifest's checksums do not reveal."""

    def spoil_and_vouch(backup):
        spoil(backup / "soda.db")
        manifest = json.loads((backup / "backup.json").read_text())
        manifest["sha256"]["soda.db"] = sha256((backup / "soda.db").read_bytes()).hexdigest()
        (backup / "backup.json").write_text(json.dumps(manifest))

    return spoil_and_vouch


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (shutil.rmtree, "not_found"),
        (lambda backup: (backup / "backup.json").write_bytes(b"\xff"), "bad_file"),
        (lambda backup: (backup / "queue.db").unlink(), "bad_file"),
        (lambda backup: (backup / "memory.md").write_text("olf\n"), "bad_file"),
        (vouched_for(lambda path: damage(path, -1)), "store_damaged"),
        (vouched_for(lambda path: sql(path, "PRAGMA user_version = 999")), "store_too_new"),
    ],
)
def test_a_bad_backup_changes_nothing(spoil, code, client, repo, backup):
    client.close()
    spoil(backup)
    before = contents(project_of(repo).folder)
    error = refusal(repo, "restore", backup)
    assert error.code == code and str(backup) in error.message
    assert contents(project_of(repo).folder) == before
    assert not project_of(repo).restore_marker.exists()


def test_a_writer_that_will_not_stop_leaves_all_as_it_was(client, repo, backup):
    with writer_lock_held(repo):
        assert refusal(repo, "restore", backup, "--timeout", "0").code == "locked"
    say(client, "later")
    assert said(client) == ["old", "new", "later"]


def test_a_restore_killed_at_any_point_stops_writers_until_it_is_repeated(client, repo, backup):
    command_line(repo, "restore", as_json(repo, "backup")["path"])
    for number in range(100):
        client.submit(AppendMemory("waiting"))
        if command_line(repo, "restore", backup, hook=dying_at(number)):
            break
        first_kept = max(backup.parent.glob("*-replaced"))
        assert "cut short" in command_line(repo, "doctor", status=1).stdout
        with refused("still_queued", "cut short"):
            client.call(AppendMemory("meanwhile"), timeout=0)
        command_line(repo, "restore", backup)
        client.call(WaitForQueue())
        assert notes(client) == ["old", "waiting", "meanwhile"] and summaries(client) == ["old"]
        command_line(repo, "restore", first_kept)
        client.call(WaitForQueue())
        assert notes(client) == ["old", "new", *["waiting"] * (number + 1)]
    assert number >= 7


def test_a_commit_whose_caller_died_after_it_is_not_made_again(client, repo, backup):
    hook(repo, "post-commit", 'kill -KILL "$(cat caller)"')

    def commit():
        (repo / "caller").write_text(str(os.getpid()))
        client.call(CommitFiles("Once", ["README.md"], allow_empty=True), id="once")

    assert exit_status_of(commit) == -signal.SIGKILL
    assert as_json(repo, "restore", backup)["set_aside"] == ["once"]
    client.call(WaitForQueue())
    assert git(repo, "log", "--format=%s").split() == ["Once", "Start"]


def test_what_it_keeps_has_the_files_of_a_writer_that_died_after_its_commit(client, repo, backup):
    client.submit(AppendMemory("last"))
    assert exit_status_of(drain, project_of(repo), killed_at("batch.committed")) == -signal.SIGKILL
    replaced = as_json(repo, "restore", backup)["replaced"]
    assert Path(replaced, "memory.md").read_text().split() == ["old", "new", "last"]


def test_the_paths_of_the_machine_that_made_a_backup_are_forgotten(
    client, repo, backup, tmp_path, monkeypatch
):
    client.close()
    folder = project_of(repo).folder
    shutil.copytree(backup, tmp_path / "carried")
    shutil.rmtree(folder)
    folder.symlink_to(folder)  # It cannot be read, even by root, as if it were another user's.
    monkeypatch.setenv("SODA_HOME", str(tmp_path / "another home"))
    clone = make_repo(tmp_path / "clone")
    as_json(clone, "restore", tmp_path / "carried")
    with Client.open(clone) as there:
        say(there, "more")
        assert said(there) == ["old", "more"]


def test_the_ids_of_what_was_undone_are_not_given_out_again(client, repo, backup):
    def ids():
        commands = SendMessage("Hello", "ann"), AddInput("Hello"), RecordOutput("executor", "Hello")
        return [client.call(command).id for command in commands]

    undone = ids()
    as_json(repo, "restore", backup)
    assert ids() == [id + 1 for id in undone]
