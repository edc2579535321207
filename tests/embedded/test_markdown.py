"""Markdown files as people edit them, in both modes."""

import os
import shutil
import time
from datetime import UTC, datetime

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from soda_state.commands import (
    CloseTask,
    CommentOnSpec,
    CommentOnTask,
    CreateSpec,
    LinkTasks,
    LoadTasks,
    ReadTaskHistory,
    SetTrackerMode,
    ShowSpec,
    SyncTracker,
    UpdateTask,
)
from soda_state.system import faults
from soda_state.testing import immediate_client
from soda_state.trackers.sudocode.entity import Entity, Feedback
from soda_state.trackers.sudocode.markdown import pages
from tests.embedded.helpers import (
    commit,
    create,
    edit,
    issue,
    jsonl,
    page_of,
    records,
    show,
    titles,
    write,
)
from tests.support import git

pytestmark = pytest.mark.filterwarnings("ignore::soda_state.errors.SodaWarning")

TYPED = """---
# My notes
Title: Fix: login #2
Status: In Progress  # since Monday
tags: b, a
Issue Type: Bug
created_at: 2025-10-16
due: Friday
---

Body
"""


def sync(soda):
    return soda.call(SyncTracker())


@pytest.mark.parametrize(
    "content",
    [
        TYPED.encode(),
        TYPED.replace("\n", "\r\n").encode("utf-8-sig"),
        TYPED.replace("\n", "\r").encode(),
    ],
)
def test_front_matter_as_people_type_it(soda, folder, content):
    path = write(folder / "issues/My note.md", content)
    (id,) = sync(soda).created
    task = show(soda, id)
    assert (task.title, task.status, task.tags) == ("Fix: login #2", "in_progress", ["a", "b"])
    assert (task.issue_type, task.description) == ("bug", "Body")
    assert task.created_at == "2025-10-16T00:00:00.000Z"
    soda.call(CloseTask(id))
    text = path.read_text()
    assert f"id: {id}\n# My notes\nTitle: Fix: login #2\nstatus: closed\ntags: b, a\n" in text
    assert "due: Friday" in text
    assert (b"\r\n" in path.read_bytes()) == (b"\r\n" in content)
    assert sync(soda).created == []


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"---\ntitle: A\nstatus: someday\n---\n", 3),
        (b"---\npriority: 9\n---\n", 2),
        (b"---\ntitle: A\ntags: [a, b\n---\n", 3),
        (b"---\ntitle: A\njust words\n---\n", 3),
        (b"---\ntitle: A\nTitle: B\n---\n", 3),
        (b"---\ntitle: A\nparent: i-none\n---\n", 3),
        (b"---\nid: ../../x\n---\n", 2),
        (b"---\nid: i-self\nblocks: i-self\n---\n", 3),
        (b"---\ntitle: A\n", 1),
        (b"", 1),
        (b"---\nrelationships: [&a [x], [*a, *a]]\n---\n", 2),
        pytest.param(b"---\ntags: " + b"[" * 5000 + b"]" * 5000 + b"\n---\n", 2, id="deep"),
        (b"# A\n\ncaf\xe9\n", 3),
        (b"---\n---\nA\n<<<<<<< HEAD\nB\n=======\n>>>>>>> side\n", 4),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_the_rest_sync(soda, folder, content, line):
    bad = write(folder / "issues/bad.md", content)
    write(folder / "issues/good.md", "Intro\n\n# From the heading\n")
    (problem,) = sync(soda).problems
    assert problem.startswith(f"{bad}, line {line}:")
    assert titles(soda) == ["From the heading"]
    assert bad.read_bytes() == content


def test_new_files_may_point_to_each_other(soda, folder):
    write(folder / "issues/a.md", "---\nid: i-a\nparent: i-b\nblocked_by: i-c\n---\n[[s-d]]")
    for name in ("issues/i-b", "issues/i-c", "specs/s-d"):
        write(folder / f"{name}.md", f"---\nid: {name[-3:]}\n---\n")
    assert sync(soda).problems == []
    task = show(soda, "i-a")
    assert (task.parent, task.blocked_by, len(task.links)) == ("i-b", ["i-c"], 2)


def test_a_copied_file_does_not_take_over_its_original(soda, folder):
    id = create(soda, "Original")
    copy = write(folder / "issues/a copy.md", page_of(folder, id).read_bytes())
    edit(copy, "Original", "Copy")
    assert "has the same id" in sync(soda).problems[0]
    assert titles(soda) == ["Original"]
    edit(copy, f"id: {id}\n", "")
    sync(soda)
    assert titles(soda) == ["Copy", "Original"]
    assert len({line["uuid"] for line in records(folder / "issues.jsonl").values()}) == 2


def test_changes_on_both_sides_merge_by_field(soda, folder):
    id = create(soda, description="one\ntwo\nthree", tags=["old", "stays"])
    page = page_of(folder, id)
    edit(page, "priority: 2", "priority: 0")
    edit(page, "  - old\n", "  - typed\n")
    edit(page, "one\n", "ONE\n")
    typed = page.read_bytes()
    soda.call(UpdateTask(id, description="one\ntwo\nTHREE", tags=["old", "stays", "sent"]))
    assert page.read_bytes() == typed
    report = sync(soda)
    task = show(soda, id)
    assert (report.updated, report.clashes) == ([id], [])
    assert (task.priority, task.tags) == (0, ["sent", "stays", "typed"])
    assert task.description == "ONE\ntwo\nTHREE"
    assert page.read_text().endswith("ONE\ntwo\nTHREE\n")


@pytest.mark.parametrize(("age", "kept", "lost"), [(-60, "Typed", "Sent"), (60, "Sent", "Typed")])
def test_in_a_conflict_the_newer_wins_and_the_loser_is_kept(soda, folder, age, kept, lost):
    id = create(soda, "Title")
    page = page_of(folder, id)
    edit(page, "title: Title", "title: Typed")
    soda.call(UpdateTask(id, title="Sent"))
    os.utime(page, (time.time() - age,) * 2)
    (conflict,) = sync(soda).clashes
    assert (conflict.field, conflict.kept, conflict.lost, show(soda, id).title) == (
        "title",
        kept,
        lost,
        kept,
    )
    assert f"title: {kept}" in page_of(folder, id).read_text()
    event = soda.call(ReadTaskHistory(id)).events[-1]
    assert (event.action, event.old) == ("overruled", {"title": lost})


def test_a_page_from_the_same_second_does_not_overrule_sudocodes_line(soda, folder):
    write(folder / "issues.jsonl", jsonl(issue("i-a", updated_at="2026-01-01 00:00:00")))
    stale = write(folder / "issues/i-a.md", "---\nid: i-a\nstatus: blocked\n---\n")
    os.utime(stale, (datetime(2026, 1, 1, tzinfo=UTC).timestamp() + 0.5,) * 2)
    assert [conflict.lost for conflict in sync(soda).clashes] == ["blocked"]


def test_an_edit_made_while_we_write_undoes_nothing_of_ours(soda, folder, monkeypatch):
    id = create(soda)
    page = page_of(folder, id)

    def interfere(point):
        if point == "batch.committed":
            edit(page, "---\nid", "---\ntags: late\nid")
            os.utime(page, (time.time() + 60,) * 2)

    with monkeypatch.context() as patch:
        patch.setattr(faults, "hook", interfere)
        soda.call(CloseTask(id))
    sync(soda)
    assert (show(soda, id).status, show(soda, id).tags) == ("closed", ["late"])
    assert os.listdir(page.parent) == [page.name]


def test_a_hand_written_file_is_never_deleted(soda, repo, folder):
    create(soda, "Committed")
    commit(repo)
    note = write(folder / "issues/idea.md", "Some words")
    sync(soda)
    soda.call(LoadTasks("HEAD"))
    sync(soda)
    assert titles(soda) == ["Committed"]
    edit(note, "Some words", "More words")
    sync(soda)
    assert titles(soda) == ["Committed", "idea"]


def test_a_page_that_sudocode_rewrote_clears_nothing_that_it_cannot_hold(soda, folder):
    id = create(soda, issue_type="bug", assignee="ada")
    soda.call(CommentOnTask(id, "Kept"))
    write(page_of(folder, id), f"---\nid: {id}\ntitle: Theirs\nstatus: open\n---\n")
    sync(soda)
    task = show(soda, id)
    assert (task.title, task.assignee) == ("Theirs", None)
    assert (task.issue_type, len(task.comments)) == ("bug", 1)


def test_switching_modes_loses_nothing_and_markdown_alone_suffices(soda, repo, folder, tmp_path):
    spec = soda.call(CreateSpec("Auth", "Text", "api")).id
    first = create(soda, "First", description="A\n\nB", estimated_minutes=5, tags=["x, y"])
    second = create(soda, "Second", parent=first, issue_type="bug")
    soda.call(LinkTasks(second, "implements", spec))
    soda.call(CommentOnSpec(spec, "Unclear"))
    soda.call(CloseTask(second, "Done:\n- it"))
    soda.call(UpdateTask(second, archived=True))

    def everything(client):
        found = [show(client, first), show(client, second), client.call(ShowSpec(spec))]
        for entity in (*found, *found[0].children):
            entity.updated_at = None
        return found

    before, lines = everything(soda), (folder / "issues.jsonl").read_bytes()
    soda.call(SetTrackerMode("markdown"))
    commit(repo)
    assert len(git(repo, "ls-files", ".sudocode/*.md").split()) == 3
    git(tmp_path, "clone", "--quiet", repo, "clone")
    for path in (tmp_path / "clone/.sudocode").glob("*.jsonl"):
        path.unlink()
    with immediate_client(tmp_path / "clone") as clone:
        assert everything(clone) == before
        sync(clone)
        assert everything(clone) == before
    assert soda.call(SetTrackerMode("jsonl")).mode == "jsonl"
    assert (folder / "issues.jsonl").read_bytes() == lines


def test_markdown_first_reads_need_no_sync_and_change_nothing(soda, repo, folder):
    id = create(soda, "Old")
    soda.call(SetTrackerMode("markdown"))
    edit(page_of(folder, id), "title: Old", "title: New")
    write(folder / "issues/note.md", "# Note")
    commit(repo)
    assert titles(soda) == ["New", "Note"]
    assert git(repo, "status", "--porcelain") == ""
    create(soda, "Third")
    assert len(records(folder / "issues.jsonl")) == 3
    git(repo, "checkout", ".sudocode/issues.jsonl")
    assert titles(soda) == ["New", "Note", "Third"]


def test_deleting_a_committed_file_deletes_its_entity_where_markdown_is_first(soda, repo, folder):
    parent = create(soda, "Parent")
    child = create(soda, "Child", parent=parent)
    shutil.rmtree(folder / "issues")
    assert soda.call(SetTrackerMode("markdown")).deleted == []
    page_of(folder, parent).unlink()
    assert sync(soda).deleted == []
    commit(repo)
    page_of(folder, parent).unlink()
    assert sync(soda).deleted == [parent]
    assert records(folder / "issues.jsonl")[child]["parent_id"] is None
    assert soda.call(ReadTaskHistory(parent)).events[-1].old["title"] == "Parent"


def test_a_change_to_a_task_whose_file_is_broken_is_merged_once_that_is_mended(soda, folder):
    id = create(soda)
    soda.call(SetTrackerMode("markdown"))
    moved = page_of(folder, id).rename(folder / "issues/moved.md")
    edit(moved, "priority: 2", "<<<<<<< HEAD")
    assert "line 4" in soda.send(CloseTask(id)).warnings[0]
    edit(moved, "<<<<<<< HEAD", "priority: 0")
    sync(soda)
    assert (show(soda, id).status, show(soda, id).priority) == ("closed", 0)
    assert os.listdir(moved.parent) == [moved.name]


def test_a_page_saved_from_an_old_copy_changes_only_what_was_typed(soda, folder):
    id = create(soda, "Title")
    opened = page_of(folder, id).read_text()
    soda.call(CloseTask(id))
    write(page_of(folder, id), opened.replace("priority: 2", "priority: 0"))
    sync(soda)
    assert (show(soda, id).status, show(soda, id).priority) == ("closed", 0)


WORDS = st.text(min_size=1, max_size=12) | st.sampled_from(["null", "no", "1e3", "a: b", "#", "~"])


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(WORDS, WORDS, st.lists(WORDS, unique=True, max_size=3), st.text(), st.booleans())
def test_any_text_survives_a_page_which_is_valid_yaml(title, name, tags, text, is_early):
    entity = Entity("i-a", "issue", "u", title, text, text, assignee=name, tags=tuple(tags))
    entity = entity.replace(feedback=(Feedback("f", "i-a", content=text, agent=name),))
    content = pages.render(entity, None, None, is_early=is_early)
    read = pages.Page(content, "issue").as_new(Entity("", "issue"), "a.md")
    assert read == entity.replace(content=text.strip("\n") if text.strip() else "")
    head = yaml.safe_load(content.decode().split("\n---\n")[0])
    assert (head["title"], head["assignee"], head.get("tags", [])) == (title, name, tags)
