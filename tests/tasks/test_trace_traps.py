"""The ways in which `trc` loses or garbles data, most of them with exit status 0."""

import codecs
import json
import os
import shutil
import time
from contextlib import closing

import pytest

from soda_state.commands import (
    ClaimTask,
    CloseTask,
    CommentOnTask,
    CommitTasks,
    CreateTask,
    LinkTasks,
    ListTasks,
    ReadWorkState,
    ShowTask,
    ShowTaskTree,
    UnlinkTasks,
    UpdateTask,
    UseTracker,
)
from soda_state.errors import Failed, Rejected, SodaWarning
from soda_state.system import faults
from soda_state.system.files import FileLock
from soda_state.testing import immediate_client
from soda_state.trackers.trace.tracker import MAX_TEXT_BYTES
from tests.layouts import plain
from tests.support import git, json_lines, make_repo, refused
from tests.tasks.fixtures import hide_trc, trc

pytestmark = pytest.mark.usefixtures("trace")


@pytest.fixture
def file(repo):
    (repo / ".trace").mkdir()
    return repo / ".trace" / "issues.jsonl"


def line(id, *links, **fields):
    times = dict.fromkeys(("created_at", "updated_at"), "2026-01-02T03:04:05.123456Z")
    links = [{"depends_on_id": other, "type": type} for type, other in links]
    return json.dumps({"id": id, "title": id, **times, "dependencies": links, **fields}) + "\n"


def stored(file):
    return {record["id"]: record for record in json_lines(file.read_text())}


def said(file, task):
    return [comment["content"] for comment in stored(file)[task]["comments"]]


def commit(repo):
    git(repo, "add", "--all")
    git(repo, "commit", "--message=Tasks")


def test_text_that_trc_cannot_take_is_refused_before_anything_is_written(soda, new, file):
    longest = "é" * (MAX_TEXT_BYTES // 2) + "." * (MAX_TEXT_BYTES % 2)
    task = new(description=longest)
    assert stored(file)[task]["description"] == longest
    before = file.read_bytes()
    for code, command in (
        ("too_large", CreateTask("Long", longest + ".")),
        ("too_large", CloseTask(task, longest + ".")),
        ("invalid", CommentOnTask(task, "a\0b")),
        ("invalid", UpdateTask(task, title="a\0b", status="closed")),
        ("unsupported", CreateTask("Tagged", tags=["x"])),
        ("unsupported", CreateTask("Quick", estimated_minutes=0)),
        ("unsupported", UpdateTask(task, title="Half", archived=True)),
        ("unsupported", UpdateTask(task, status="needs_review")),
        ("unsupported", LinkTasks(task, "implements", "spec")),
    ):
        with refused(code, kind=Rejected):
            soda.call(command)
    assert file.read_bytes() == before


def test_the_writers_locale_and_colours_do_not_matter(new, file, monkeypatch):
    for name, value in {"PYTHONIOENCODING": "ascii", "LC_ALL": "C", "FORCE_COLOR": "1"}.items():
        monkeypatch.setenv(name, value)
    task = new("日本語")
    assert [(record["id"], record["title"]) for record in stored(file).values()] == [
        (task, "日本語")
    ]


def test_a_second_link_between_two_issues_is_not_dropped_in_silence(soda, new, repo):
    first, second = new(), new()
    soda.call(LinkTasks(first, "related", second))
    for command in LinkTasks(second, "blocks", first), UpdateTask(first, title="x", parent=second):
        with refused("conflict", "related link"):
            soda.call(command)
    soda.call(UnlinkTasks(second, "related", first))
    assert "Dependencies:" not in trc(repo, "show", first)
    assert soda.call(UpdateTask(first, parent=second)).title == "A task"


def test_a_fresh_clone_works_at_once(soda, file):
    file.write_text(line("demo-aaaaaa", description="x" * 1_000_000) + line("demo-bbbbbb"))
    soda.call(CommentOnTask("demo-bbbbbb", "Found"))
    assert said(file, "demo-bbbbbb") == ["Found"]
    assert len(stored(file)["demo-aaaaaa"]["description"]) == 1_000_000


def test_an_edit_is_noticed_whatever_its_time(soda, new, repo, file):
    task = new("Before")
    os.utime(file, (time.time() + 86400,) * 2)
    trc(repo, "list")
    file.write_text(file.read_text().replace("Before", "Edited").replace("\n", "\r\n\r\n"))
    os.utime(file, (1, 1))
    soda.call(CommentOnTask(task, "After"))
    assert (stored(file)[task]["title"], said(file, task)) == ("Edited", ["After"])


@pytest.mark.parametrize(
    ("extra", "complaint", "is_readable"),
    [
        ("<<<<<<< HEAD\n", "Line 2 .* conflict marker", False),
        ('{"id": "demo-bb\n', "Line 2 .* not an issue", False),
        (line("demo-bbbbbb", status="done"), "Line 2 .* not an issue", False),
        (line("demo-bbbbbb", owner="me"), "Line 2 .* key 'owner'", True),
        (line("demo-aaaaaa", title="Theirs"), "Line 2 .* second demo-aaaaaa", True),
        (line("other-bbbbbb"), "erase 'other-bbbbbb', on line 2", True),
        (line("demo-bbbbbb", ("blocks", "other-cccccc")), "Line 2 .* 'other-cccccc'", True),
    ],
    ids=["marker", "broken", "status", "key", "twice", "foreign", "link"],
)
def test_a_line_that_trc_would_erase_stops_writes(soda, file, extra, complaint, is_readable):
    file.write_text(line("demo-aaaaaa") + extra)
    with pytest.raises(Failed, match=complaint):
        soda.call(CreateTask("Destructive"))
    assert file.read_text() == line("demo-aaaaaa") + extra
    if is_readable:
        assert soda.call(ListTasks()).total
    else:
        with refused("bad_file", complaint):
            soda.call(ListTasks())


def test_links_that_stop_writes_can_be_removed_one_by_one(soda, file):
    task, ghosts = "demo-aaaaaa", ["other-bbbbbb", "other-cccccc"]
    file.write_text(line(task, *(("blocks", ghost) for ghost in ghosts), owner="me"))
    for ghost in ghosts:
        soda.call(UnlinkTasks(ghost, "blocks", task))
    assert file.read_text() == line(task, owner="me")


def test_a_byte_order_mark_does_not_cost_the_first_issue(soda, file):
    file.write_bytes(codecs.BOM_UTF8 + line("demo-aaaaaa").encode())
    assert soda.call(ListTasks()).total == 1
    task = soda.call(CreateTask("Second")).id
    assert stored(file).keys() == {"demo-aaaaaa", task}


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("https://example.com/team/renamed.git", "calls this project 'renamed'"),
        ("ssh://git@example.com/team/renamed.git", "both 'renamed'.* and 'demo'"),
    ],
)
@plain
def test_a_remote_with_another_name_erases_nothing(new, repo, file, url, complaint):
    task = new()
    git(repo, "remote", "add", "upstream", url)
    with refused("bad_checkout", complaint):
        new()
    assert list(stored(file)) == [task]


@pytest.mark.parametrize("url", ["https://me:pw@example.com/t/Demo.git", "git@example.com:t/demo"])
def test_a_remote_with_the_same_name_may_be_added(soda, new, repo, file, url):
    task = new()
    git(repo, "remote", "add", "origin", url)
    soda.call(CommentOnTask(task, "Hosted"))
    assert said(file, task) == ["Hosted"]


def test_a_folder_that_trace_cannot_name_is_refused(tmp_path, soda_home):
    with immediate_client(make_repo(tmp_path / "日本"), home=soda_home) as soda:
        with refused("bad_checkout", "cannot name"):
            soda.call(CreateTask("Lost"))
        assert not (tmp_path / "日本" / ".trace").exists()


def test_a_copy_that_shares_a_trace_home_is_told_the_fix(new, repo, tmp_path, soda_home):
    task = new()
    commit(repo)
    git(tmp_path, "clone", repo, "copy/demo")
    with immediate_client(tmp_path / "copy/demo", home=soda_home) as copy:
        with refused("bad_checkout", "--trace-home"):
            copy.call(CreateTask("Destructive"))
        copy.call(UseTracker("trace", str(tmp_path / "own")))
        added = copy.call(CreateTask("Harmless")).id
    assert stored(tmp_path / "copy/demo/.trace/issues.jsonl").keys() == {task, added}


def test_a_write_goes_to_this_clone_though_init_last_ran_in_another(soda, new, repo, file):
    git(repo, "remote", "add", "origin", "https://example.com/team/demo")
    task = new()
    other = shutil.copytree(repo, repo.with_name("other"))
    trc(other, "init")
    soda.call(CommentOnTask(task, "Here"))
    assert (said(file, task), said(other / ".trace/issues.jsonl", task)) == (["Here"], [])


def test_the_damage_of_a_list_in_a_worktree_is_undone(soda, new, repo, file):
    task = new()
    commit(repo)
    soda.call(CommentOnTask(task, "Precious"))
    git(repo, "worktree", "add", "../elsewhere")
    trc(repo.parent / "elsewhere", "list")
    assert "Precious" not in trc(repo, "show", task)
    soda.call(CommentOnTask(task, "Later"))
    assert said(file, task) == ["Precious", "Later"]


def test_a_list_in_a_worktree_at_the_last_moment_does_no_damage(soda, new, repo, file, monkeypatch):
    task = new()
    commit(repo)
    soda.call(CommentOnTask(task, "Precious"))
    git(repo, "worktree", "add", "../elsewhere")
    listed = []

    def meddle(point):
        if point == "trace.before_comment":
            listed.append(trc(repo.parent / "elsewhere", "list"))

    monkeypatch.setattr(faults, "hook", meddle)
    soda.call(CommentOnTask(task, "Later"))
    assert (len(listed), said(file, task)) == (1, ["Precious", "Later"])


def test_a_truncated_file_is_not_committed(soda, new, repo, file):
    new(), new()
    whole = file.read_text()
    os.truncate(file, whole.index("\n") + 1)
    soda.call(CommitTasks())
    assert git(repo, "show", "HEAD:.trace/issues.jsonl") == whole.strip()


def test_a_branch_with_fewer_issues_is_read_as_it_is(soda, repo, file):
    file.write_text(line("demo-aaaaaa"))
    soda.call(CommentOnTask("demo-aaaaaa", "On main"))
    commit(repo)
    git(repo, "switch", "--create", "side")
    file.write_text(file.read_text() + line("demo-zzzzzy"))
    soda.call(CommentOnTask("demo-zzzzzy", "On the side"))
    commit(repo)
    git(repo, "switch", "main")
    assert soda.call(ListTasks()).total == 1
    with pytest.warns(SodaWarning, match="demo-zzzzzy, perhaps from another branch"):
        soda.call(CloseTask("demo-aaaaaa"))
    assert said(file, "demo-zzzzzy") == ["On the side"]


@pytest.mark.parametrize("left", ["a line", "half a line", "nothing", "no file"])
def test_a_truncated_file_is_never_served_and_is_repaired(soda, file, left):
    file.write_text(line("demo-aaaaaa") + line("demo-bbbbbb", ("parent", "demo-aaaaaa")))
    soda.call(CommentOnTask("demo-bbbbbb", "Naïve"))
    whole, state = file.read_text(), soda.call(ReadWorkState())
    first_line = whole.index("\n") + 1
    os.truncate(file, {"a line": first_line, "half a line": first_line + 40}.get(left, 0))
    if left == "no file":
        file.unlink()
    assert soda.call(ReadWorkState()) == state
    added = soda.call(CreateTask("Third")).id
    assert [r for r in stored(file).values() if r["id"] != added] == json_lines(whole)


def test_a_blocker_in_another_project_counts(soda, new, repo, tmp_path):
    other = make_repo(tmp_path / "other")
    trc(other, "init")
    blocker = trc(other, "create", "--description=", "Upstream").split()[1].rstrip(":")
    task = new()
    trc(repo, "add-dependency", task, blocker)
    assert soda.call(ShowTask(task)).blocked_by == [blocker]
    assert soda.call(ClaimTask()).task is None
    trc(other, "close", blocker)
    assert soda.call(ClaimTask()).task.id == task
    soda.call(UnlinkTasks(blocker, "blocks", task))
    assert soda.call(ShowTask(task)).links == []


def test_deep_trees_and_cycles_are_read_whole_without_trc(soda, file, monkeypatch):
    hide_trc(monkeypatch)
    ids = [f"demo-{number:06}" for number in range(1200)]
    file.write_text("".join(line(id, ("parent", ids[n - 1])) for n, id in enumerate(ids)))
    assert len(soda.call(ReadWorkState(ids[0])).open) == 1199
    assert [node.depth for node in soda.call(ShowTaskTree()).nodes] == list(range(1200))


def test_a_read_does_not_pass_a_held_lock(soda, new, soda_home, monkeypatch):
    new()
    monkeypatch.setattr("soda_state.trackers.trace.paths.LOCK_TIMEOUT_SECONDS", 0.02)
    with closing(FileLock(soda_home / "trace" / ".lock")) as lock:
        with lock, refused("locked", "Trace's lock"):
            soda.call(ListTasks())
        assert soda.call(ListTasks()).total == 1
