import itertools
import os
import shutil
import signal
import threading
from pathlib import Path

import pytest

from soda_state import Client
from soda_state.admin.backup import back_up
from soda_state.commands import (
    AppendMemory,
    ChangeSetting,
    ListMessages,
    ListSettings,
    ListThreads,
    RecordOutput,
    SendMessage,
    WaitForQueue,
)
from soda_state.system import faults
from tests.crashes.writers import drain, dying_at, exit_status_of, points_passed
from tests.support import project_of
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


def restored_afresh(repo, backup):
    """A client of the backup alone, with all that waited in it applied."""
    shutil.rmtree(project_of(repo).folder)
    command_line(repo, "restore", backup)
    client = Client.open(repo)
    assert client.call(WaitForQueue()).depth == 0
    return client


def test_a_backup_holds_every_store_and_outlives_the_state_folder(client, repo):
    client.call(RecordOutput("executor", "applied"))
    client.call(AppendMemory("remembered"))
    client.call(ChangeSetting("retention_days", 7))
    client.call(save_checkpoint("chat"))
    client.call(SendMessage("asked", "human"))
    client.submit(RecordOutput("executor", "queued"))
    outputs = project_of(repo).folder / "outputs"
    odd = outputs / "run 1" / "é.jsonl"
    odd.parent.mkdir()
    odd.write_text("raw")
    (outputs / "latest").symlink_to("run 1")
    os.mkfifo(outputs / "pipe")

    backup = as_json(repo, "backup")

    assert backup["last_seq"] == 5
    assert Path(backup["path"]).stat().st_mode & 0o077 == 0
    with restored_afresh(repo, backup["path"]) as restored:
        assert summaries(restored) == ["applied", "queued"]
        assert notes(restored) == ["remembered"]
        assert [one.text for one in restored.call(ListMessages(open=True)).messages] == ["asked"]
        assert restored.call(ListSettings()).settings[0].value == 7
        assert [one.thread_id for one in restored.call(ListThreads()).threads] == ["chat"]
    assert (outputs / "latest" / odd.name).read_text() == "raw"
    assert (outputs / "latest").is_symlink()


def test_backups_made_while_commands_flow_lose_and_double_nothing(client, repo, worker, soda_home):
    accepted, is_over = [], threading.Event()

    def produce():
        for number in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()):
            client.submit(AppendMemory(str(number)))
            client.submit(save_checkpoint("chat", str(number)))
            send = client.submit if number % 5 else client.call
            send(RecordOutput("executor", str(number)))
            accepted.append(number)

    client.call(RecordOutput("executor", "first"))
    producer = threading.Thread(target=produce)
    producer.start()
    try:
        backups = [(len(accepted), back_up(repo, soda_home, None, 60)) for _ in range(6)]
    finally:
        is_over.set()
        producer.join()
    assert worker.stop() == 0 and not worker.logged("lane.paused")
    client.close()

    assert backups[-1][1].last_seq > backups[0][1].last_seq
    for accepted_before, backup in backups:
        with restored_afresh(repo, backup.path) as restored:
            remembered, recorded = notes(restored), summaries(restored)[1:]
            saved = sum(one.checkpoints for one in restored.call(ListThreads()).threads)
        assert remembered == [str(number) for number in range(len(remembered))]
        assert recorded == remembered[: len(recorded)]
        assert accepted_before <= len(recorded) <= saved <= len(remembered) <= len(recorded) + 1


@pytest.mark.parametrize("store", ["soda.db", "queue.db"])
def test_a_commit_while_snapshots_are_taken_makes_it_start_again(
    store, client, repo, soda_home, monkeypatch
):
    client.call(AppendMemory("one"))
    client.submit(AppendMemory("two"))

    def write_once(point):
        if point == f"backup.holds_{store}":
            drain(project_of(repo))

    monkeypatch.setattr(faults, "hook", write_once)
    backup = back_up(repo, soda_home, None, 60)
    assert backup.last_seq == 2
    with restored_afresh(repo, backup.path) as restored:
        assert notes(restored) == ["one", "two"]


def test_what_a_dead_writer_left_half_done_is_backed_up_once(client, repo):
    project = project_of(repo)
    client.call(AppendMemory("one"))
    client.submit(AppendMemory("two"))
    renamed = points_passed(drain, project).index("rewrite.renamed")
    client.submit(AppendMemory("three"))
    assert exit_status_of(drain, project, dying_at(renamed)) == -signal.SIGKILL
    with restored_afresh(repo, as_json(repo, "backup")["path"]) as restored:
        assert notes(restored) == ["one", "two", "three"]


def test_commands_that_no_writer_has_ever_seen_are_backed_up(client, repo):
    client.submit(AppendMemory("only queued"))
    with restored_afresh(repo, as_json(repo, "backup")["path"]) as restored:
        assert notes(restored) == ["only queued"]


def test_a_backup_that_was_interrupted_is_not_restorable(client, repo, tmp_path):
    client.call(AppendMemory("one"))

    def die_before_the_manifest(point):
        if point == "backup.copied":
            os.kill(os.getpid(), signal.SIGKILL)

    assert command_line(repo, "backup", tmp_path / "b", hook=die_before_the_manifest) is None
    assert "not a finished backup" in refusal(repo, "restore", tmp_path / "b").message


@pytest.mark.parametrize("page", [0, -1])
@pytest.mark.parametrize("name", ["soda.db", "queue.db", "data/checkpoints.sqlite"])
def test_a_damaged_store_is_named_and_leaves_no_backup(name, page, client, repo, tmp_path):
    client.call(save_checkpoint("chat"))
    client.close()
    damage(path := project_of(repo).folder / name, page)
    error = refusal(repo, "backup", tmp_path / "b")
    assert error.code == "store_damaged" and str(path) in error.message
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize("name", ["soda.db", "queue.db"])
@pytest.mark.parametrize("words", [["backup"], ["prune", "--timeout", "0"], ["doctor"]])
def test_a_database_from_a_newer_release_is_refused_untouched(name, words, client, repo):
    client.call(AppendMemory("one"))
    client.close()
    folder = project_of(repo).folder
    sql(folder / name, "PRAGMA user_version = 999")
    before = contents(folder)
    done = command_line(repo, *words, status=1)
    assert "Upgrade soda-state" in done.stdout + done.stderr
    assert contents(folder) == before


def test_a_backup_never_writes_among_other_files(client, repo):
    client.call(AppendMemory("one"))
    assert refusal(repo, "backup", repo).code == "conflict"
    assert refusal(repo, "backup", repo / "README.md").code == "conflict"
    assert refusal(repo, "backup", repo / "README.md" / "b").code == "io_error"
    assert refusal(repo, "backup", project_of(repo).folder / "outputs" / "b").code == "invalid"
    assert (repo / "README.md").exists()


def test_a_folder_with_no_state_is_not_made_a_project(repo):
    assert refusal(repo, "backup").code == "not_found"
    assert not (repo / ".soda-id").exists()


@pytest.mark.parametrize("words", [["doctor"], ["backup"], ["restore", "."]])
def test_upkeep_is_refused_on_a_remote_machine(words, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("SODA_BROKER_URL", f"unix://{tmp_path}/never-opened")
    error = refusal(repo, *words)
    assert error.code == "local_only" and "SODA_BROKER_URL" in error.message
