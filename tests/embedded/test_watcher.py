"""A real worker, and files edited beside it."""

import os
import shutil
import sys
from pathlib import Path
from signal import SIGKILL

from soda_state import Client
from soda_state.commands import CreateTask, UpdateTask, UseTracker
from tests.crashes.writers import drain, exit_status_of, killed_at
from tests.embedded.helpers import create, edit, page_of, records, show, titles, write
from tests.support import make_repo, project_of, wait_until


def test_edits_become_commands_and_our_own_writes_do_not(client, start, repo, folder):
    id = client.send(CreateTask("Title")).result["id"]
    edit(page_of(folder, id), "priority: 2", "priority: 1")
    worker = start("worker")
    wait_until(lambda: show(client, id).priority == 1, "the edit made before the worker started")

    create(client, "Ours")
    write(folder / "issues/note.md", "# Typed")
    wait_until(lambda: "Typed" in titles(client), "the new file")
    edit(folder / "issues.jsonl", '"priority":1', '"priority":3')
    wait_until(lambda: "priority: 3" in page_of(folder, id).read_text(), "the page to follow")
    wait_until(lambda: len(worker.logged("command.applied", actor="watcher")) >= 3)

    moved = repo.rename(repo.with_name("moved"))
    with Client.open(moved) as there:
        edit(page_of(moved / ".sudocode", id), "priority: 3", "priority: 4")
        wait_until(lambda: show(there, id).priority == 4, "the edit after the move")
    assert worker.stop() == 0
    assert len(worker.logged("command.applied", actor="watcher")) <= 5


def test_the_files_follow_by_themselves_and_before_the_worker_stops(client, worker, folder):
    id = create(client, "Title")
    wait_until(lambda: list(folder.glob("issues/*.md")), "the files to follow")
    client.call(UpdateTask(id, title="Another", priority=4))
    assert worker.stop() == 0
    assert page_of(folder, id).name == f"{id}_another.md"
    assert records(folder / "issues.jsonl")[id]["priority"] == 4


def test_the_next_writer_exports_what_a_dead_one_left(client, repo, start, folder):
    client.submit(CreateTask("Title"))
    assert exit_status_of(drain, project_of(repo), killed_at("export.before_file")) == -SIGKILL
    assert not (folder / "issues.jsonl").exists()
    start("worker")
    wait_until(lambda: list(folder.glob("issues/*.md")), "the files to follow")


def break_folder(folder):
    (folder / "specs.jsonl").unlink()
    (folder / "specs.jsonl").mkdir()
    return folder / "specs.jsonl"


def test_a_watcher_error_does_not_pause_the_project(client, start, folder):
    client.send(CreateTask("Title"))
    unreadable = break_folder(folder)
    worker = start("worker")
    assert "specs.jsonl" in worker.wait_for("watcher.paused")["reason"]
    unreadable.rmdir()
    write(folder / "issues/note.md", "# Typed")
    wait_until(lambda: "Typed" in titles(client), "the watcher to recover")
    assert not worker.logged("lane.paused")


def test_projects_share_one_watcher_and_no_error(client, start, folder, tmp_path):
    client.send(CreateTask("Title"))
    break_folder(folder)
    worker = start("worker")
    worker.wait_for("watcher.paused", project=client.project_id)
    with Client.open(make_repo(tmp_path / "later")) as later:
        later.send(UseTracker("sudocode"))
        later.send(CreateTask("Title"))
        worker.wait_for("watcher.started", project=later.project_id)
        issues = tmp_path / "later/.sudocode/issues"
        write(issues / "note.md", "# Typed")
        wait_until(lambda: "Typed" in titles(later), "the edit in the other project")

        starts = len(worker.logged("watcher.started"))
        shutil.copytree(issues, tmp_path / "copy")
        shutil.rmtree(issues)
        shutil.copytree(tmp_path / "copy", issues, dirs_exist_ok=True)
        wait_until(lambda: len(worker.logged("watcher.started")) > starts, "the new folder")
        write(issues / "again.md", "# Again")
        wait_until(lambda: "Again" in titles(later), "the edit in a folder that was made again")

    if sys.platform == "linux":
        fds = Path(f"/proc/{worker.process.pid}/fd")
        wait_until(lambda: sum("inotify" in os.path.realpath(fd) for fd in fds.iterdir()) == 1)
