"""Sudocode writes each JSONL file whole from its `cache.db`, which may be older than the file."""

import pytest

from soda_state import commands as c
from tests.embedded.helpers import commit, create, issue, jsonl, records, show, titles, write
from tests.support import git

pytestmark = pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")


@pytest.fixture
def issues(folder):
    return folder / "issues.jsonl"


@pytest.fixture
def imported(soda, repo, folder, issues):
    """The one task in Sudocode's cache. It has been closed since, and a second one created."""
    first = create(soda, "First")
    write(folder / "cache.db", "")
    record = records(issues)[first]
    commit(repo)
    soda.call(c.CloseTask(first, "Done"))
    create(soda, "Second")
    commit(repo)
    return record


def test_writes_from_an_old_cache_take_nothing_back(soda, issues, imported):
    write(issues, jsonl(imported, issue("i-new1")))
    soda.call(c.SyncTracker())
    edited = {**imported, "title": "Edited", "updated_at": "2099-01-01 00:00:00"}
    write(issues, jsonl(edited, issue("i-new1")))
    assert titles(soda) == ["Edited", "Second", "Title of i-new1"]
    task = show(soda, imported["id"])
    assert (task.status, [comment.text for comment in task.comments]) == ("closed", ["Done"])


def test_nor_does_such_a_write_that_is_committed_before_we_look(soda, repo, issues, imported):
    write(issues, jsonl(imported, issue("i-new1")))
    commit(repo)
    assert titles(soda) == ["First", "Second", "Title of i-new1"]
    assert show(soda, imported["id"]).status == "closed"
    soda.call(c.SyncTracker())
    assert len(records(issues)) == 3


def test_an_erased_task_is_named_and_written_again(soda, issues, imported):
    (second,) = records(issues).keys() - {imported["id"]}
    write(issues, jsonl(records(issues)[second], issue("i-new1")))
    (warning,) = soda.send(c.CreateTask("Third")).warnings
    assert imported["id"] in warning and "sudocode import" in warning
    assert imported["id"] in records(issues)


def test_a_revert_still_takes_tasks_back(soda, repo, imported):
    assert titles(soda) == ["First", "Second"]
    git(repo, "revert", "--no-edit", "HEAD")
    assert (titles(soda), show(soda, imported["id"]).status) == (["First"], "open")


def test_a_load_still_deletes(soda, issues, imported):
    write(issues, jsonl(imported))
    soda.call(c.LoadTasks())
    assert titles(soda) == ["First"]
