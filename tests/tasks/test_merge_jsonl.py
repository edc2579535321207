import json

import pytest

from soda_state.trackers.merge_jsonl import merge_jsonl


def lines(**versions):
    return "".join(f'{{"id": "{id}", "v": {v}}}\n' for id, v in versions.items()).encode()


def test_records_are_combined_one_by_one():
    base = lines(ours=1, theirs=1, dropped=1)
    ours = lines(ours=2, theirs=1, dropped=1) + b"not json\n"
    theirs = lines(ours=1, theirs=3, new=3)
    combined = lines(ours=2, theirs=3) + b"not json\n" + lines(new=3)
    assert merge_jsonl(base, ours, theirs) == (combined, False)
    assert merge_jsonl(base, combined, theirs) == (combined, False)


def test_where_both_changed_a_record_the_live_one_wins():
    assert merge_jsonl(lines(a=1, b=1), lines(a=2, b=2), lines(a=3)) == (lines(a=2, b=2), True)


def test_base_and_theirs_may_hold_only_the_records_that_changed():
    ours = b"\xef\xbb\xbf" + lines(a=1, b=1, c=1).replace(b"\n", b"\r\n")
    assert merge_jsonl(lines(b=1), ours, lines(b=2)) == (
        ours.replace(b'b", "v": 1', b'b", "v": 2'),
        False,
    )
    assert merge_jsonl(lines(b=1), b"\n" + ours, lines(b=1)) == (b"\n" + ours, False)


def line(record, **changes):
    return json.dumps(record | changes).encode() + b"\n"


def at(second):
    return f"2026-01-01T00:00:0{second}.000Z"


ISSUE = {"id": "i-1", "title": "Old", "status": "open", "closed_at": None, "updated_at": at(0)}


@pytest.mark.parametrize(
    ("base", "field", "key"),
    [
        (ISSUE | {"uuid": "u"}, "feedback", "id"),
        (ISSUE | {"dependencies": [], "comments": []}, "comments", "source"),
    ],
    ids=["sudocode", "trace"],
)
def test_changes_to_different_fields_and_both_sides_comments_are_kept(base, field, key):
    one, two = ({key: text, "content": text, "created_at": at(1)} for text in "ab")
    ours = line(base, title="New", updated_at=at(1), **{field: [one]})
    theirs = line(base, status="blocked", updated_at=at(2), **{field: [two]})
    merged, has_conflict = merge_jsonl(line(base), ours, theirs)
    record = json.loads(merged)
    assert (record["title"], record["status"], record[field]) == ("New", "blocked", [one, two])
    assert record["updated_at"] >= at(2)
    assert not has_conflict
    assert merge_jsonl(line(base), merged, theirs) == (merged, False)


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ({"status": "blocked"}, {"status": "closed", "closed_at": at(1)}),
        ({"uuid": "one"}, {"uuid": "another", "title": "New"}),
        ({"feedback": [1]}, {"feedback": [2]}),
    ],
)
def test_our_line_is_untouched_where_their_change_conflicts(own, other):
    ours = line(ISSUE, **own)
    assert merge_jsonl(line(ISSUE), ours, line(ISSUE, **other)) == (ours, True)
