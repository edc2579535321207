"""Whether a worker's reply comes before or after the export that its command causes."""

import threading

import pytest

from soda_state.client.queries import Queries
from soda_state.commands import CreateTask, ShowStatus, SyncTracker, UseTracker
from soda_state.log import HostLog
from soda_state.system import faults
from soda_state.worker.project_thread import ProjectThread
from tests.support import TIMEOUT_SECONDS, project_of, wait_until


@pytest.fixture
def may_export(client, repo, monkeypatch):
    """The project has a worker, whose exports wait for this event."""
    client.call(UseTracker("sudocode"))
    event, stop = threading.Event(), threading.Event()

    def hold(point):
        if point == "export.before_file":
            event.wait(TIMEOUT_SECONDS)

    monkeypatch.setattr(faults, "hook", hold)
    thread = ProjectThread(project_of(repo), HostLog(), stop)
    thread.start()
    wait_until(lambda: client.call(ShowStatus()).worker)
    yield event
    event.set()
    stop.set()
    thread.wake()
    thread.join()


def test_a_change_is_answered_before_it_is_exported(may_export, client, repo):
    issues = repo / ".sudocode/issues.jsonl"
    client.call(CreateTask("First"))
    assert not issues.exists()
    may_export.set()
    wait_until(lambda: issues.exists() and "First" in issues.read_text())


def test_a_sync_waits_for_its_files_though_its_receipt_is_in_the_journal(
    may_export, client, repo, monkeypatch
):
    may_export.set()
    client.call(CreateTask("First"))
    client.call(SyncTracker())
    (copy := repo / ".sudocode/cache.db.soda").unlink()
    may_export.clear()
    find, found = Queries.receipt, []

    def let_export_go_on_at_the_second_look(queries, key):
        found.extend(filter(None, [receipt := find(queries, key)]))
        if len(found) > 1:
            may_export.set()
        return receipt

    monkeypatch.setattr(Queries, "receipt", let_export_go_on_at_the_second_look)
    client.call(SyncTracker())
    assert copy.exists()
