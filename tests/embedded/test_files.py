"""The JSONL files, in either dialect."""

import json
import os
import re
import sqlite3
from contextlib import closing

import pytest

from soda_state.commands import (
    ChangeSetting,
    CloseTask,
    CommentOnTask,
    CommitTasks,
    CreateSpec,
    CreateTask,
    LinkTasks,
    ReadTaskHistory,
    ReadWorkState,
    SyncTracker,
    UnlinkTasks,
    UpdateTask,
)
from soda_state.errors import SodaWarning
from soda_state.system import faults
from soda_state.trackers.sudocode import ids
from soda_state.trackers.sudocode.entity import collated
from tests.embedded.helpers import (
    commit,
    copy_data,
    create,
    edge,
    edit,
    issue,
    jsonl,
    page_of,
    records,
    show,
    titles,
    write,
)
from tests.support import git, json_lines, project_of, refused, shared_data


@pytest.mark.parametrize("name", ["early", "pipeline-ops"])
def test_real_folders_give_sudocodes_lists(soda, repo, folder, name):
    copy_data(name, folder)
    commit(repo)
    expected = json.loads(shared_data(f"sudocode/{name}/expected.json").read_text())
    lines = records(folder / "issues.jsonl").values()
    marked = {r["id"] for r in lines if r["status"] == "blocked" and not r.get("archived")}
    state = soda.call(ReadWorkState())
    assert {task.id for task in state.ready} == set(expected["ready"])
    assert {task.id for task in state.blocked} == {*expected["blocked"], *marked}
    waits = {task.id: sorted(task.blocked_by) for task in state.blocked if task.blocked_by}
    assert waits == {id: sorted(ids) for id, ids in expected["blocked_by"].items()}
    assert git(repo, "status", "--porcelain", "--ignored", ".sudocode") == ""

    closed = expected["ready"][1]
    before = (folder / "issues.jsonl").read_bytes().split(b"\n")
    soda.call(CloseTask(closed))
    after = (folder / "issues.jsonl").read_bytes().split(b"\n")
    changed = {json.loads(new)["id"] for old, new in zip(before, after, strict=True) if old != new}
    assert changed == {closed, *(id for id in marked if waits.get(id) == [closed])}
    assert git(repo, "status", "--porcelain") == "M .sudocode/issues.jsonl"


@pytest.mark.parametrize("name", ["early", "pipeline-ops"])
def test_real_folders_survive_a_trip_through_markdown(soda, folder, name):
    copy_data(name, folder)
    before = {path: path.read_bytes() for path in folder.glob("*.jsonl")}
    soda.call(SyncTracker())
    for page in folder.glob("*/*.md"):
        page.write_bytes(page.read_bytes() + b"\n")
    report = soda.call(SyncTracker())
    assert (report.updated, report.problems) == ([], [])
    assert {path: path.read_bytes() for path in before} == before


def test_a_new_line_has_sudocodes_keys_and_keeps_ours_where_they_survive(soda, repo, folder):
    id = create(soda, "Fix ü/ö", issue_type="bug", estimated_minutes=0, tags=["b", "A", "_x"])
    line = records(folder / "issues.jsonl")[id]
    assert " ".join(line) == (
        "id uuid title content status priority assignee archived archived_at created_at "
        "updated_at closed_at parent_id parent_uuid external_links relationships tags"
    )
    assert '"title":"Fix ü/ö"' in (folder / "issues.jsonl").read_text()
    assert line["tags"] == ["_x", "A", "b"]
    extras = {"issue_type": "bug", "estimated_minutes": 0, "created_by": "agent"}
    assert line["external_links"][0]["metadata"] == extras
    soda.call(SyncTracker())
    in_git = git(repo, "ls-files", "--others", "--exclude-standard").split()
    names = [".gitignore", "config.json", "issues.jsonl", "specs.jsonl"]
    assert in_git == [f".sudocode/{name}" for name in names]
    assert all((folder / name).read_bytes()[-1:] in b"\n" for name in names)


def test_ids_and_order_are_sudocodes(folder):
    copy_data("pipeline-ops", folder)
    real = records(folder / "issues.jsonl")
    assert all(ids.hashed("issue", line["uuid"], 97, ()) == id for id, line in real.items())
    uuid = real["i-5swp"]["uuid"]
    assert len(ids.hashed("issue", uuid, 980, ())) == len(ids.hashed("issue", uuid, 0, real)) == 7
    order = ["_x", "1", "a", "A", "a_b", "a-b", "ab", "b", "B"]
    assert sorted(sorted(order), key=collated) == order


@pytest.mark.parametrize(("start", "ending"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_untouched_lines_and_unknown_keys_stay(soda, folder, start, ending):
    odd = b'{ "id": "i-odd", "title": "a\\u2028b \\ud800 \xe2\x80\xa8",  "n": 1.50 }'
    mine = jsonl(issue("i-mine", future={"a": [1]}, content="\ud83d")).strip()
    path = write(folder / "issues.jsonl", start + ending.join([odd, b"", mine, b""]))
    soda.call(UpdateTask("i-mine", priority=0))
    create(soda)
    first, blank, changed, new, end = path.read_bytes().split(ending)
    assert (first, blank, end) == (start + odd, b"", b"")
    assert json.loads(changed)["future"] == {"a": [1]}
    assert json.loads(changed)["content"] == "\ud83d"
    assert json.loads(new)["title"] == "A task"


def test_an_outside_change_is_noticed_though_size_and_time_are_the_same(soda, folder):
    id = create(soda, "Before")
    path = folder / "issues.jsonl"
    times = path.stat()
    edit(path, "Before", "Behind")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert show(soda, id).title == "Behind"
    create(soda, "Next")
    assert titles(soda) == ["Behind", "Next"]


def test_tasks_can_follow_the_branch(soda, repo, folder):
    soda.call(ChangeSetting("tasks_follow_branch", "true"))
    first = create(soda, "First")
    commit(repo)
    git(repo, "checkout", "--quiet", "-b", "side")
    second = create(soda, "Second")
    soda.call(CloseTask(first))
    commit(repo)
    git(repo, "checkout", "--quiet", "main")
    assert soda.call(SyncTracker()).deleted == [second]
    assert (titles(soda), show(soda, first).status) == (["First"], "open")
    assert "status: open" in page_of(folder, first).read_text()
    assert not list(folder.glob(f"issues/{second}*"))
    assert git(repo, "status", "--porcelain") == ""
    create(soda, "In no commit")
    git(repo, "checkout", "--quiet", "--force", "side")
    assert (titles(soda), show(soda, first).status) == (
        ["First", "In no commit", "Second"],
        "closed",
    )


@pytest.mark.parametrize(
    "line", [b"<<<<<<< HEAD", b'{"id": "i-b", "tit', b"[1]", b'{"id":"i-b","tags":7}', b"\xff"]
)
def test_a_broken_line_is_named_and_stops_only_the_export(soda, folder, line):
    content = jsonl(issue("i-a")) + line + b"\n" + jsonl(issue("i-c"))
    path = write(folder / "issues.jsonl", content)
    with pytest.warns(SodaWarning, match=r"issues\.jsonl, line 2,"):
        create(soda)
    with pytest.warns(SodaWarning, match="line 2"):
        assert len(titles(soda)) == 3
    assert soda.send(CommitTasks()).error.code in ("bad_file", "conflict")
    assert path.read_bytes() == content
    write(path, content.replace(line + b"\n", b""))
    soda.call(SyncTracker())
    assert len(records(path)) == 3


def test_a_refused_command_leaves_no_trace_in_its_batch(client, folder):
    commands = [CreateTask("One"), CreateTask("x" * 501), CreateTask("Two")]
    tickets = [client.submit(command) for command in commands]
    assert [ticket.receipt().status for ticket in tickets] == ["applied", "rejected", "applied"]
    assert [line["title"] for line in records(folder / "issues.jsonl").values()] == ["One", "Two"]
    assert len(list(folder.glob("issues/*.md"))) == 2


def test_a_burst_shares_one_rewrite_and_leaves_its_pages_to_a_sync(client, folder, monkeypatch):
    client.send(CreateTask("First"))
    points = []
    monkeypatch.setattr(faults, "hook", points.append)
    tickets = [client.submit(CreateTask(f"Task {n}")) for n in range(40)]
    created = [ticket.result().id for ticket in reversed(tickets)]
    assert list(records(folder / "issues.jsonl"))[1:] == created[::-1]
    assert points.count("export.written") == len(list(folder.glob("issues/*.md"))) == 1
    client.call(SyncTracker())
    assert len(list(folder.glob("issues/*.md"))) == 41


def test_a_marked_issue_opens_when_its_last_blocker_goes(soda, folder):
    waits = [edge("i-w", "depends-on", "i-a"), edge("i-w", "depends-on", "i-b")]
    waiter = issue("i-w", status="blocked", relationships=waits)
    write(folder / "issues.jsonl", jsonl(issue("i-a"), issue("i-b"), waiter))
    soda.call(CloseTask("i-a"))
    assert show(soda, "i-w").status == "blocked"
    soda.call(UnlinkTasks("i-w", "depends_on", "i-b"))
    assert show(soda, "i-w").status == "open"


def test_every_change_moves_updated_at_or_sudocode_would_not_import_it(client, folder):
    id = client.send(CreateTask("Busy")).result["id"]
    tickets = [client.submit(UpdateTask(id, priority=n % 2)) for n in range(20)]
    times = [ticket.result().updated_at for ticket in tickets]
    assert times == sorted(set(times))


def test_the_early_dialect_on_request(soda, repo, folder):
    project_of(repo).settings_file.write_text('{"tracker_dialect": "early"}')
    spec = soda.call(CreateSpec("Auth")).id
    first = create(soda, "Endpoint", description="Exchange tokens", tags=["auth", "api"])
    project_of(repo).settings_file.unlink()
    second = create(soda, "Client", issue_type="task")
    soda.call(LinkTasks(first, "blocks", second))
    soda.call(LinkTasks(first, "implements", spec))
    soda.call(CommentOnTask(first, "Started"))
    assert (spec, first, second) == ("spec-001", "issue-001", "issue-002")
    meta = json.loads((folder / "meta.json").read_text())
    assert (meta["next_issue_id"], meta["next_spec_id"]) == (3, 2)
    page = (folder / "issues/issue-001.md").read_text()
    for line in ("description: Exchange tokens", "spec_refs: [spec-001]", "blocks: [issue-002]"):
        assert f"\n{line}\n" in page
    assert "\nblocked_by: [issue-001]\n" in (folder / "issues/issue-002.md").read_text()
    assert [comment.text for comment in show(soda, first).comments] == ["Started"]
    assert "feedback" not in records(folder / "issues.jsonl")[first]  # Sudocode would refuse it.


def test_a_folder_with_counters_keeps_them_and_its_prefix(soda, folder):
    copy_data("first", folder)
    assert create(soda) == "ISSUE-001"
    write(folder / "issues.jsonl", jsonl(issue("ISSUE-041")))
    assert create(soda) == "ISSUE-042"


def test_both_places_are_read_and_each_line_stays_in_its_own(soda, folder):
    early = {"id": "issue-002", "title": "Nested", "parent": "issue-001", "blocks": ["issue-003"]}
    nested = write(folder / "issues/issues.jsonl", jsonl(issue("issue-001"), early))
    assert create(soda) == "issue-003"
    assert not (folder / "issues.jsonl").exists()
    assert show(soda, "issue-003").blocked_by == ["issue-002"]
    top = write(folder / "issues.jsonl", jsonl(issue("issue-009")))
    soda.call(UpdateTask("issue-002", priority=0))
    assert show(soda, "issue-002").parent == "issue-001"
    assert records(nested)["issue-002"]["priority"] == 0
    assert len(json_lines(top.read_text())) == 1
    assert len(titles(soda)) == 4


def test_the_cache_is_rebuilt_and_the_audit_trail_outlives_it(soda, folder):
    theirs = write(folder / "cache.db", b"Sudocode's own")
    id = create(soda, "Old", tags=["x"])
    soda.call(UpdateTask(id, title="New", priority=0), actor="editor")
    write(folder / "cache.db.soda", b"damaged")
    soda.call(SyncTracker())
    with closing(sqlite3.connect(folder / "cache.db.soda")) as db:
        rows = db.execute("SELECT title, tag FROM issues JOIN tags ON entity_id = id").fetchall()
    assert rows == [("New", "x")]
    assert theirs.read_bytes() == b"Sudocode's own"
    created, updated = soda.call(ReadTaskHistory(id)).events
    assert (created.action, created.new["title"], updated.actor) == ("created", "Old", "editor")
    assert updated.old == {"title": "Old", "priority": 2}
    assert updated.new == {"title": "New", "priority": 0}
    assert re.fullmatch(rf"{id}_new\.md", page_of(folder, id).name)
    with refused("not_found"):
        soda.call(ReadTaskHistory("i-none"))


def test_pages_that_a_busy_writer_put_off_are_written_before_it_exits(client, folder, monkeypatch):
    monkeypatch.setattr("soda_state.trackers.sudocode.markdown.exporter.MAX_HURRIED_PAGES", 1)
    monkeypatch.setattr("soda_state.writer.exporter.DELAY_SECONDS", 0)
    ids, points = [client.send(CreateTask(f"Task {n}")).result["id"] for n in range(3)], []
    monkeypatch.setattr(faults, "hook", points.append)
    tickets = [client.submit(UpdateTask(id, priority=0)) for id in ids]
    assert tickets[-1].result().priority == 0
    assert points.count("export.written") == 2
    assert all("priority: 0" in page_of(folder, id).read_text() for id in ids)
