"""A worker writes a task's Markdown page a little after the change."""

import pytest

from soda_state import commands as c
from soda_state.log import HostLog
from soda_state.writer.writer import Writer
from tests.embedded.helpers import create, edit, page_of, show
from tests.support import project_of, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")


@pytest.fixture
def outdated(client, repo, folder):
    """A task whose priority was changed by a worker that died before it wrote the page."""
    id = create(client, "Title")
    client.submit(c.UpdateTask(id, priority=0))
    writer = Writer(project_of(repo), HostLog())
    writer.deferred_pages.enable()
    writer.step()
    writer.close()
    assert (show(client, id).priority, "priority: 2" in text_of(folder, id)) == (0, True)
    return id


def text_of(folder, id):
    return page_of(folder, id).read_text()


def test_pages_follow_by_themselves_and_before_the_worker_stops(client, worker, folder):
    id = create(client, "Title")
    client.call(c.UpdateTask(id, priority=0))
    wait_until(lambda: "priority: 0" in text_of(folder, id), "the page to follow")
    client.call(c.UpdateTask(id, priority=1))
    client.call(c.UpdateTask(id, title="Another"))
    client.call(c.UpdateTask(id, priority=4))
    assert worker.stop() == 0
    assert page_of(folder, id).name == f"{id}_another.md"
    assert "priority: 4" in text_of(folder, id)


def test_the_next_worker_writes_what_a_dead_one_left(outdated, start, folder):
    start("worker")
    wait_until(lambda: "priority: 0" in text_of(folder, outdated), "the page to follow")


def test_so_does_the_next_inline_writer_that_changes_a_task(outdated, client, folder):
    create(client, "Another")
    assert "priority: 0" in text_of(folder, outdated)


def test_an_edit_of_an_outdated_page_is_merged(outdated, client, folder):
    edit(page_of(folder, outdated), "title: Title", "title: Typed")
    create(client, "Another")
    client.call(c.SyncTracker())
    task = show(client, outdated)
    assert (task.title, task.priority) == ("Typed", 0)
    assert "priority: 0" in text_of(folder, outdated)
