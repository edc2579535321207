"""Pinning, editing and rewriting the memory while others append to it."""

import pytest

from soda_state.commands import (
    AppendMemory,
    EditMemory,
    ListMemoryVersions,
    ReadMemory,
    ReadSnapshot,
    ReplaceMemory,
)
from soda_state.render.pinned import split_pinned
from tests.support import cli, project_of, refused


@pytest.fixture
def file(soda, repo):
    soda.call(ReadMemory())
    return project_of(repo).memory


@pytest.mark.parametrize(
    ("text", "pinned"),
    [
        ("a\n## Pinned\nb\n### More\nc\n## Other\nd\n# PINNED:\ne", "b\n### More\nc\ne"),
        ("## 📌 Pinned\r\n```sh\r\n# a comment\r\n```\r\n## B\r\n", "```sh\r\n# a comment\r\n```"),
        ("```\n# Pinned\n```\n## Pinned versions\na\n", ""),
        ("a\r## Pinned\rb\r## Other\rc\r", "b"),
        ("```never closed\n## Pinned\na\n", "a"),
    ],
)
def test_what_is_pinned(text, pinned):
    assert split_pinned(text)[0] == pinned


def test_only_pinned_notes_go_to_the_pinned_section(soda, file):
    for text, pin in ("- a", False), ("- b", True), ("- c", False), ("# d", True), ("- e", False):
        soda.call(AppendMemory(text, pin))
    assert file.read_text() == "- a\n\n## Pinned\n\n- b\n### d\n\n## Notes\n\n- c\n- e\n"


@pytest.mark.parametrize("max_bytes", [1500, 16_000])
def test_a_snapshot_cuts_pinned_notes_last(soda, file, max_bytes):
    rules = [f"- never do thing {number:04}" for number in range(max_bytes // 40)]
    notes = "".join(f"- note {number} {'x' * 90}\n" for number in range(300))
    file.write_text(notes + "\n".join(["## Pinned", *rules, "## Later\n"]) + notes)
    text = soda.call(ReadSnapshot(max_bytes=max_bytes)).markdown
    assert [rule for rule in rules if f"> {rule}\n" not in text] == []
    assert "- Memory, " in text and "## Overview" in text and len(text.encode()) <= max_bytes


def test_an_edit_needs_exactly_one_occurrence(soda, file):
    before = soda.call(AppendMemory("aaa (b)"))
    with refused("invalid", "more than once"):
        soda.call(EditMemory("aa", "x"))
    with refused("not_found"):
        soda.call(EditMemory("a.a", "x"))
    assert soda.call(EditMemory(" (b)", r"\1")).version == soda.call(ReadMemory()).version
    assert file.read_text() == "aaa\\1\n"
    assert soda.call(ReadMemory(before.version)).text == "aaa (b)\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_edits_and_pins_keep_the_rest_byte_for_byte(soda, file, encoding):
    file.write_bytes("# Pinned\r\none\r\ntwo\r\n\r\n# Café\r\n".encode(encoding))
    soda.call(EditMemory("\none\ntwo", "\n1\n2"))
    soda.call(AppendMemory("3", pin=True))
    assert file.read_bytes() == "# Pinned\r\n1\r\n2\r\n3\r\n\r\n# Café\r\n".encode(encoding)


def test_lone_carriage_returns_are_line_breaks(soda, file):
    file.write_bytes(b"# Pinned\rone\rtwo\r\r# Notes\r")
    soda.call(EditMemory("one\ntwo", "1\n2"))
    soda.call(AppendMemory("3", pin=True))
    soda.call(AppendMemory("note"))
    assert file.read_bytes() == b"# Pinned\r1\r2\r3\r\r# Notes\rnote\r"


def test_a_replacement_keeps_what_was_appended_since_its_version(soda, file):
    read = soda.call(ReplaceMemory("## Pinned\n- rule\n## Notes\n- long-winded\n"))
    soda.call(AppendMemory("- late"))
    soda.call(AppendMemory("- late rule", pin=True))
    short = "## Pinned\n- rule\n## Notes\n- short"
    with refused("stale_version", "keep_appended"):
        soda.call(ReplaceMemory(short, read.version))
    soda.call(ReplaceMemory(short, read.version, keep_appended=True))
    assert file.read_text() == "## Pinned\n- rule\n- late rule\n## Notes\n- short\n- late\n"


def test_it_keeps_lines_appended_by_hand_and_refuses_other_changes(soda, file):
    read = soda.call(ReplaceMemory("- long"))
    file.write_text("- long\n- by hand\n")
    soda.call(AppendMemory("- late"))
    read = soda.call(ReplaceMemory("- short\n", read.version, keep_appended=True))
    assert file.read_text() == "- short\n- by hand\n- late\n"
    soda.call(EditMemory("hand", "foot"))
    soda.call(AppendMemory("- later"))
    with refused("stale_version"):
        soda.call(ReplaceMemory("- mine", read.version, keep_appended=True))


def test_history_says_who_added_which_note(soda):
    soda.call(AppendMemory("Use tabs", pin=True), actor="ann")
    soda.call(EditMemory("tabs", "spaces"), actor="bob")
    notes = soda.call(ListMemoryVersions()).notes
    assert [(n.added_by, n.text, n.is_pinned, n.replaced_text) for n in notes] == [
        ("bob", "spaces", False, "tabs"),
        ("ann", "Use tabs", True, None),
    ]


def test_the_command_line_takes_bullets_and_shows_the_version(soda, repo):
    cli(repo, "memory", "append", "- a bullet", "--actor", "ann")
    cli(repo, "memory", "append", "--text", "- another")
    cli(repo, "memory", "edit", "- a bullet", "--force is banned")
    assert "No such option" in cli(repo, "memory", "append", "--pinn", status=2).stderr
    read = cli(repo, "memory", "read")
    assert read.stdout == "--force is banned\n- another\n"
    assert read.stderr == f"version {soda.call(ReadMemory()).version}\n"


def test_only_the_latest_edits_keep_a_copy_of_the_whole_memory(soda, monkeypatch):
    monkeypatch.setattr("soda_state.handlers.memory.RESTORABLE_EDITS", 2)
    for text in ("Replaced", "0"):
        soda.call(ReplaceMemory(text))
    for number in range(5):
        soda.call(EditMemory(str(number), str(number + 1)))
    history = soda.call(ListMemoryVersions())
    kept = [soda.call(ReadMemory(one.version)).text for one in history.versions]
    assert (kept, len(history.notes)) == (["4", "3", "Replaced"], 5)
