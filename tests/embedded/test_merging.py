"""The merge driver: its laws, and through git."""

import json
from copy import deepcopy
from functools import partial
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from soda_state.commands import (
    CommentOnTask,
    CreateSpec,
    InstallMergeDriver,
    ReadTaskHistory,
    SetTrackerMode,
    ShowSpec,
    UpdateTask,
)
from soda_state.testing import immediate_client
from soda_state.trackers.sudocode.merge.git_driver import merge_file
from tests.embedded.helpers import commit, create, edge, issue, jsonl, show, titles, write
from tests.support import cli, git, json_lines, project_of

BASE = [issue(f"i-{n}", content="0\n1\n2\n3", tags=["a", "b"], unknown=n) for n in range(3)]
ACTIONS = st.sampled_from(["title", "line", "tag", "untag", "comment", "delete", "create"])
EDITS = st.lists(st.tuples(ACTIONS, st.integers(0, 2), st.integers(0, 3)), max_size=6)
laws = settings(max_examples=200, deadline=None, derandomize=True, database=None)


def merge(base, ours, theirs):
    merged = merge_file(Path("issues.jsonl"), jsonl(*base), jsonl(*ours), jsonl(*theirs))
    return {line["uuid"]: line for line in json_lines(merged.content.decode())}, merged.notes


def edited(side, edits):
    """The base after these edits. Whatever a side writes holds its name, and is unique."""
    lines = {line["id"]: line for line in deepcopy(BASE)}
    for count, (action, which, place) in enumerate(edits):
        word, line = f"<{side}{count}>", lines.get(f"i-{which}")
        if action == "create":
            id = f"i-new{place}"
            lines[id] = issue(id, uuid=word, title=word, content=f"[[{id}]]")
        elif line and action == "delete":
            del lines[line["id"]]
        elif line:
            line["updated_at"] = f"2026-01-01 00:00:0{place}"
            text = line["content"].split("\n")
            feedback = {"id": word, "to_id": line["id"], "content": word}
            line |= {
                "title": {"title": word},
                "line": {"content": "\n".join([*text[:place], word, *text[place + 1 :]])},
                "tag": {"tags": [*line["tags"], word]},
                "untag": {"tags": [tag for tag in line["tags"] if tag != "ab"[place % 2]]},
                "comment": {"feedback": [*line.get("feedback", []), feedback]},
            }[action]
    return list(lines.values())


@laws
@given(EDITS)
def test_a_change_on_one_side_is_taken_as_it_is(edits):
    side = edited("x", edits)
    expected = {line["uuid"]: line for line in side}, []
    assert merge(BASE, side, BASE) == merge(BASE, BASE, side) == merge(BASE, side, side) == expected


@laws
@given(EDITS, EDITS)
def test_nothing_written_is_lost_and_nothing_removed_returns(mine, yours):
    ours, theirs = edited("x", mine), edited("y", yours)
    merged, notes = merge(BASE, ours, theirs)
    assert merged == merge(BASE, theirs, ours)[0]
    for word in (f"<{side}{count}>" for side in "xy" for count in range(6)):
        assert (word in json.dumps(merged)) == (word in json.dumps([ours, theirs]))
    assert len({line["id"] for line in merged.values()}) == len(merged)
    for uuid, line in merged.items():
        if line["id"].startswith("i-new"):
            assert line["content"] == f"[[{line['id']}]]"
        for side in (ours, theirs):
            for version in (each for each in side if each["uuid"] == uuid):
                assert {"a", "b"} & set(line["tags"]) <= set(version["tags"])
        if any(item.get("agent") == "merge-driver" for item in line.get("feedback", ())):
            assert any(note.startswith(line["id"]) for note in notes)
    for original in BASE:
        versions = [line for line in (*ours, *theirs) if line["uuid"] == original["uuid"]]
        assert (original["uuid"] not in merged) == (versions in ([], [original]))


def test_a_conflict_goes_to_the_newer_side_and_moves_updated_at():
    ours = issue("i-a", status="closed", closed_at="2026-01-01", updated_at="2026-01-01T09:00:00Z")
    theirs = issue("i-a", status="in_progress", updated_at="2026-01-01 10:00:00")
    merged, (note,) = merge([issue("i-a")], [ours], [theirs])
    (line,) = merged.values()
    assert (line["status"], line["closed_at"]) == ("in_progress", None)
    assert line["updated_at"] == "2026-01-01T10:00:00.001Z"
    assert line["feedback"][0]["content"].endswith("closed")
    assert "status" in note


def test_nothing_is_left_pointing_to_a_deleted_issue():
    child = issue("i-b", parent_id="i-a", relationships=[edge("i-b", "blocks", "i-a")])
    merged, notes = merge([issue("i-a")], [], [issue("i-a"), child])
    assert list(merged.values()) == [issue("i-b")]
    assert notes == ["i-b no longer points to i-a, which was deleted."]


def test_a_branch_that_still_has_the_old_id_can_be_merged_again():
    mine, yours = issue("i-a", uuid="1"), issue("i-a", uuid="2")
    first, _ = merge([], [mine], [yours])
    second, _ = merge([yours], first.values(), [yours, issue("i-b", uuid="3", parent_id="i-a")])
    assert [second[uuid]["id"] for uuid in "123"] == ["i-a", "i-a.1", "i-b"]
    assert second["3"]["parent_id"] == "i-a.1"


def diverge_and_merge(soda, repo, theirs, ours):
    """A teammate works in a clone, and we pull that."""
    commit(repo)
    clone = repo.with_name("clone")
    git(repo, "clone", "--quiet", repo, clone)
    with immediate_client(clone) as teammate:
        theirs(teammate)
    commit(clone)
    ours(soda)
    commit(repo)
    git(repo, "pull", "--no-rebase", "--no-edit", clone, "main")


def test_git_renames_one_of_two_entities_with_the_same_id(soda, repo):
    project_of(repo).settings_file.write_text('{"tracker_dialect": "early"}')
    create(soda, "Shared")
    soda.call(InstallMergeDriver())

    def work(soda, name):
        spec = soda.call(CreateSpec(f"{name} spec")).id
        task = create(soda, f"{name} task", description=f"Per [[{spec}]]")
        if name == "Side":
            create(soda, "Side part", parent=task)
        soda.call(CommentOnTask("issue-001", name))

    diverge_and_merge(soda, repo, partial(work, name="Side"), partial(work, name="Main"))
    assert titles(soda) == ["Main task", "Shared", "Side part", "Side task"]
    assert [comment.text for comment in show(soda, "issue-001").comments] == ["Side", "Main"]
    assert show(soda, "issue-003").parent == "issue-002"
    renamed = show(soda, "issue-002.1")
    assert (renamed.title, renamed.description) == ("Main task", "Per [[spec-001.1]]")
    assert soda.call(ShowSpec(renamed.links[0].target)).title == "Main spec"
    assert create(soda) == "issue-004"
    assert soda.call(ReadTaskHistory("issue-002.1")).events[0].new["title"] == "Main task"


def test_git_merges_markdown_files_by_field_too(soda, repo):
    id = create(soda)
    soda.call(SetTrackerMode("markdown"))
    soda.call(InstallMergeDriver())

    def work(soda, name, **changes):
        soda.call(CommentOnTask(id, name))
        soda.call(UpdateTask(id, tags=[name], **changes))

    theirs, ours = partial(work, name="a", priority=0), partial(work, name="b", assignee="ada")
    diverge_and_merge(soda, repo, theirs, ours)
    task = show(soda, id)
    assert (task.priority, task.assignee, task.tags) == (0, "ada", ["a", "b"])
    assert len(task.comments) == 2


def test_a_broken_line_leaves_the_merge_to_a_person(repo):
    write(repo / "base", b"")
    ours = write(repo / "ours", jsonl(issue("i-a")))
    write(repo / "theirs", jsonl(issue("i-b")) + b"{broken\n")
    done = cli(repo, "tracker", "merge-driver", "base", "ours", "theirs", status=1)
    assert "line 2" in done.stderr
    assert all(part in ours.read_text() for part in ("<<<<<<<", "i-a", "i-b", "{broken"))
