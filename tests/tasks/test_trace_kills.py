"""`trc` dies or fails partway. The writer's own deaths are in tests/crashes."""

import os
import shutil
import subprocess

import pytest

from soda_state import Client
from soda_state.commands import (
    ClaimTask,
    CloseTask,
    CommentOnTask,
    CreateTask,
    ListTasks,
    PlannedTask,
    PlanTasks,
    ReadWorkState,
    ShowTask,
)
from soda_state.system import faults
from tests.support import json_lines, refused
from tests.tasks.fixtures import trc

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("double")]

MOMENTS = ["started", "stored", "truncated", "refilling", "written"]


@pytest.fixture
def fail_next(tmp_path, monkeypatch):
    """`fail_next(verb, moment)` kills the next such `trc`; with a status, it exits with that."""
    note = tmp_path / "fail_next"
    monkeypatch.setenv("TRC_DOUBLE_DIE", str(note))

    def fail_next(*words):
        assert not note.exists(), "the last one was never struck"
        note.write_text(" ".join(map(str, words)))

    yield fail_next
    assert not note.exists(), "it was never struck"


def on_file(repo):
    return json_lines((repo / ".trace/issues.jsonl").read_text())


@pytest.mark.parametrize("status", [(), (1,)], ids=["killed", "failing"])
def test_a_task_is_created_once_with_its_links(soda, new, repo, fail_next, status):
    parent, blocker = new("Parent"), new("Blocker")
    moments = ["unlinked", *MOMENTS[len(status) :]]
    for count, moment in enumerate(moments, 3):
        fail_next("create", moment, *status)
        task = soda.call(CreateTask("Duplicate", parent=parent, blocked_by=[blocker]))
        assert (task.parent, task.blocked_by) == (parent, [blocker]), moment
        assert len(on_file(repo)) == trc(repo, "list").count("\n") == count, moment


def test_a_comment_is_posted_once(soda, new, repo, fail_next):
    task, _ = new(), new()
    for count, moment in enumerate(MOMENTS, 1):
        fail_next("comment", moment)
        soda.call(CommentOnTask(task, "Duplicate"))
        assert sorted(len(record["comments"]) for record in on_file(repo)) == [0, count], moment
        assert trc(repo, "show", task).count("Duplicate") == count, moment


@pytest.mark.parametrize("moment", MOMENTS)
def test_one_task_is_claimed_and_closed_with_one_message(soda, new, repo, fail_next, moment):
    first, second = new(), new()
    fail_next("update", moment)
    assert soda.call(ClaimTask()).task.id == first
    fail_next("close", moment)
    soda.call(CloseTask(first, "Done"))
    assert {r["id"]: (r["status"], len(r["comments"])) for r in on_file(repo)} == {
        first: ("closed", 1),
        second: ("open", 0),
    }


def test_a_kill_during_an_import_or_a_repair_is_harmless(soda, new, repo, fail_next):
    task, _ = new("Old"), new()
    file = repo / ".trace/issues.jsonl"
    file.write_text(file.read_text().replace("Old", "New"))
    fail_next("list", "importing")
    soda.call(CommentOnTask(task, "One"))
    os.truncate(file, 0)
    fail_next("reparent", "refilling")
    soda.call(CommentOnTask(task, "Two"))
    shown = soda.call(ShowTask(task))
    assert (shown.title, len(shown.comments), len(on_file(repo))) == ("New", 2, 2)


def test_a_failure_that_changed_nothing_is_reported_and_hides_no_later_change(
    soda, new, repo, fail_next
):
    task = new()
    fail_next("comment", "stored", 1)
    with refused("trc_failed", "trc comment"):
        soda.call(CommentOnTask(task, "Lost"))
    trc(repo, "comment", task, "By hand")
    assert [comment.text for comment in soda.call(ShowTask(task)).comments] == ["By hand"]


def test_a_success_that_changed_nothing_is_reported_as_a_failure(soda, new, fail_next):
    task = new()
    fail_next("close", "started", 0)
    with refused("trc_failed", "reported success"):
        soda.call(CloseTask(task))


def test_a_lock_timeout_is_tried_again(soda, new, tmp_path):
    task = new()
    real = shutil.move(tmp_path / "trace-double/trc", tmp_path / "later")
    impatient = tmp_path / "trace-double/trc"
    impatient.write_text(f"#!/bin/sh\nmv {real} $0; echo 'LockError: within 5.0s' >&2; exit 1\n")
    impatient.chmod(0o755)
    soda.call(CommentOnTask(task, "Patient"))
    assert len(soda.call(ShowTask(task)).comments) == 1


def test_a_trc_killed_by_someone_else_hides_no_task(soda, new, repo, fail_next):
    task, _, _ = new(), new(), new()
    fail_next("comment", "refilling")
    assert subprocess.run(["trc", "comment", task, "By hand"], cwd=repo).returncode
    assert len(on_file(repo)) == 1
    assert soda.call(ListTasks()).total == 3


def test_readers_never_see_half_a_command(soda, new, repo, monkeypatch):
    task, seen = new(), []
    with Client.open(repo) as reader:

        def look(point):
            state = reader.call(ReadWorkState())
            seen.append((point, len(state.comments), len(state.closed)))

        monkeypatch.setattr(faults, "hook", look)
        soda.call(CloseTask(task, "Done"))
    assert ("trace.after_comment", 0, 0) in seen
    assert {tuple(counts) for _, *counts in seen} == {(0, 0), (1, 1)}


def test_a_write_takes_one_process_and_a_read_none(soda, new, tmp_path, monkeypatch):
    parent, blocker = new(), new()
    monkeypatch.setenv("TRC_DOUBLE_LOG", str(tmp_path / "log"))
    task = new(parent=parent, blocked_by=[blocker])
    soda.call(CommentOnTask(task, "Quick"))
    soda.call(ReadWorkState())
    soda.call(CloseTask(task))
    assert (tmp_path / "log").read_text().split() == ["create", "comment", "close"]


_PLAN = PlanTasks([PlannedTask("A", key="a", blocked_by=["b"]), PlannedTask("B", key="b")])


@pytest.mark.parametrize("status", [(), (1,)], ids=["killed", "failing"])
def test_a_plan_is_whole_though_trc_fails_to_import_it(soda, new, repo, fail_next, status):
    earlier = new()
    fail_next("list", "importing", *status)
    receipt = soda.send(_PLAN)
    ids = {task.title: task.id for task in soda.call(ListTasks()).tasks}
    assert receipt.error is None
    assert any("not imported yet" in warning for warning in receipt.warnings)
    assert [task.id for task in soda.call(ReadWorkState()).ready] == [earlier, ids["B"]]
    soda.call(CommentOnTask(ids["A"], "Now it is imported"))
    assert len(on_file(repo)) == trc(repo, "list").count("\n") == 3


def test_a_plan_leaves_nothing_if_trc_fails_before_it(soda, fail_next):
    fail_next("init", "started", 1)
    with refused("trc_failed"):
        soda.call(_PLAN)
    assert soda.call(ListTasks()).total == 0


def test_a_plan_of_any_size_takes_one_process(soda, new, tmp_path, monkeypatch):
    new()
    monkeypatch.setenv("TRC_DOUBLE_LOG", str(tmp_path / "log"))
    soda.call(PlanTasks([PlannedTask("Same", key=str(number)) for number in range(1000)]))
    assert soda.call(ListTasks()).total == 1001
    assert (tmp_path / "log").read_text().split() == ["list"]
