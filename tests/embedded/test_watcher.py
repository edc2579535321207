"""A real worker, and files edited beside it."""

import os
import shutil
import sys
from pathlib import Path

from soda_state import Client
from soda_state.commands import CreateTask, UseTracker
from tests.embedded.helpers import create, edit, page_of, show, titles, write
from tests.support import make_repo, wait_until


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


def test_a_watcher_error_does_not_pause_the_project(client, start, folder):
    client.send(CreateTask("Title"))
    config = write(folder / "config.json", "{broken")
    worker = start("worker")
    assert "config.json, line 1" in worker.wait_for("watcher.paused")["reason"]
    config.write_text("{}")
    write(folder / "issues/note.md", "# Typed")
    wait_until(lambda: "Typed" in titles(client), "the watcher to recover")
    assert not worker.logged("lane.paused")


def test_projects_share_one_watcher_and_no_error(client, start, folder, tmp_path):
    client.send(CreateTask("Title"))
    write(folder / "config.json", "{broken")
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
