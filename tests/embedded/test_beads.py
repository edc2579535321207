"""Importing a Beads export."""

import json

import pytest

from soda_state import commands as c
from tests.support import cli, refused

THEN, LATER = "2026-02-02T12:40:14.129443186+09:00", "2026-02-03T00:00:00Z"


def issue(id, *dependencies, **fields):
    links = [{"issue_id": id, "depends_on_id": other, "type": type} for type, other in dependencies]
    times = {"created_at": THEN, "updated_at": THEN}
    return {"id": id, "title": f"Title of {id}", **times, "dependencies": links, **fields}


def export(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def load(soda, *records):
    return soda.call(c.ImportTasks(export(*records)))


def counts(report):
    return report.created, report.updated, report.unchanged, report.tombstones


def comment(text):
    return {"id": 1, "author": "pat", "text": text, "created_at": THEN}


PROJECT = [
    {"_schema": "beads-jsonl/1"},
    issue(
        "bd-2",
        ("parent_child", "bd-1"),
        ("blocks", "bd-1.1"),
        description="Why\u2028so",
        notes="Careful",
        labels=["ui", "api"],
        comments=[comment("First")],
        priority=3,
    ),
    issue("bd-1", issue_type="epic", owner="pat@example.com"),
    issue("bd-1.1", ("relates-to", "bd-3")),
    issue("bd-3", status="closed", closed_at=LATER, close_reason="Done"),
    issue("bd-4", status="tombstone"),
]


def test_it_keeps_ids_times_comments_labels_parents_and_blockers(soda):
    report = load(soda, *PROJECT)
    assert counts(report) == (4, 0, 0, 1)
    assert [(n.note, n.examples) for n in report.notes] == [("field owner: left out", ["bd-1"])]
    task, dotted, closed = (soda.call(c.ShowTask(id)) for id in ("bd-2", "bd-1.1", "bd-3"))
    assert (task.parent, task.blocked_by, task.tags) == ("bd-1", ["bd-1.1"], ["api", "ui"])
    assert task.description == "Why\u2028so\n\n## Notes\n\nCareful"
    assert task.created_at == task.updated_at == "2026-02-02T03:40:14.129Z"
    assert [(x.author, x.text, x.created_at) for x in task.comments] == [
        ("pat", "First", task.created_at)
    ]
    assert (dotted.parent, dotted.priority) == ("bd-1", 0)
    assert closed.closed_at == "2026-02-03T00:00:00.000Z"
    assert soda.call(c.ClaimTask()).task.id == "bd-1.1"


@pytest.mark.parametrize(
    "setup",
    [c.ShowTracker(), c.SetTrackerMode("markdown"), c.ChangeSetting("tracker_dialect", "early")],
)
def test_importing_again_changes_nothing(soda, repo, setup):
    soda.call(setup)
    load(soda, *PROJECT)
    before = {path: path.read_bytes() for path in repo.glob(".sudocode/**/*.jsonl")}
    again = cli(repo, "tracker", "import", "-", "--json", stdin=export(*PROJECT))
    assert json.loads(again.stdout)["result"]["unchanged"] == 4
    assert before and {path: path.read_bytes() for path in before} == before


def test_the_newer_side_wins_and_no_comment_is_lost(soda):
    load(soda, issue("a", ("blocks", "b")), issue("b"), issue("c"))
    soda.call(c.CloseTask("c", "Closed here"))
    report = load(
        soda,
        issue("b", ("blocks", "a"), updated_at=LATER),
        issue("a", updated_at=LATER, title="Renamed"),
        issue("a", title="An older line"),
        issue("c", comments=[comment("From Beads")]),
    )
    assert counts(report) == (0, 3, 0, 0)
    a, b, closed = (soda.call(c.ShowTask(id)) for id in "abc")
    assert (a.title, a.blocked_by, b.blocked_by, closed.status) == ("Renamed", [], ["a"], "closed")
    assert [x.text for x in closed.comments] == ["From Beads", "Closed here"]


def test_what_has_no_counterpart_is_reported_and_never_handed_out(soda):
    report = load(
        soda,
        {"_type": "memory", "key": "k", "value": "v"},
        issue("a", ("blocks", "b"), ("blocks", "gone"), ("supersedes", "b"), status="deferred"),
        issue("b", ("blocks", "a"), issue_type="gate"),
        issue("c", defer_until="2999-01-01T00:00:00Z"),
    )
    assert {note.note: note.examples for note in report.notes} == {
        "blocks link that would make a cycle: left out": ["b"],
        "deferred to a later date: blocked": ["c"],
        "link to an issue that is not in the file: left out": ["a"],
        "memory line: left out": ["line 1"],
        "never ready in Beads: archived": ["b"],
        "status deferred: blocked": ["a"],
        "supersedes link: left out": ["a"],
        "type gate: task": ["b"],
    }
    assert soda.call(c.ClaimTask()).task is None


def test_a_file_that_was_typed_by_hand_means_what_it_says(soda):
    report = load(
        soda,
        issue("unrated", ("BLOCKS", "urgent"), priority=None, issue_type="Bug"),
        issue("urgent", status="OPEN"),
        issue("log", issue_type="event"),
    )
    assert {note.note: note.examples for note in report.notes}["no priority: 2"] == ["unrated"]
    unrated = soda.call(c.ShowTask("unrated"))
    assert (unrated.priority, unrated.blocked_by) == (2, ["urgent"])
    assert soda.call(c.ClaimTask()).task.id == "urgent"
    assert soda.call(c.ClaimTask(), actor="other").task is None


@pytest.mark.parametrize(
    "line", ["<<<<<<< HEAD", "[]", '{"id": "b"}', '{"title": "B", "created_at": "yesterday"}']
)
def test_a_bad_line_is_named_and_nothing_is_imported(soda, line):
    with refused("bad_file", "Line 2"):
        soda.call(c.ImportTasks(export(issue("a")) + line))
    assert soda.call(c.ListTasks()).tasks == []


def test_a_task_of_our_own_is_not_overwritten(soda):
    own = soda.call(c.CreateTask("Ours"))
    with refused("conflict", own.id):
        load(soda, issue("a"), issue(own.id, updated_at="2999-01-01T00:00:00Z"))
    assert soda.call(c.ListTasks()).tasks == [own]


def test_the_snapshot_names_the_import_until_there_are_tasks(soda, repo):
    (repo / ".beads").mkdir()
    assert "bd export | soda-state tracker import" in soda.call(c.ReadSnapshot()).as_text()
    (repo / ".beads/issues.jsonl").write_text(export(issue("a")))
    text = soda.call(c.ReadSnapshot()).as_text()
    assert "soda-state tracker import .beads/issues.jsonl" in text and "0 open" not in text
    cli(repo, "tracker", "import", ".beads/issues.jsonl")
    assert soda.call(c.ReadSnapshot()).work.notice is None


def test_beginning_names_the_import_until_there_are_tasks(soda, repo):
    (repo / ".beads").mkdir()
    assert "bd export | soda-state tracker import" in cli(repo, "task", "begin", "--actor=a").stderr
    soda.call(c.CloseTask(soda.call(c.CreateTask("Done already")).id))
    assert cli(repo, "task", "begin", "--actor=a").stderr == ""
