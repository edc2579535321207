"""A real worker, and files edited beside it."""

from soda_state import Client
from soda_state.commands import CreateTask
from tests.embedded.helpers import create, edit, page_of, show, titles, write
from tests.support import wait_until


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
