import logging

import pytest

from soda_state import SodaWarning
from soda_state.commands import (
    AppendMemory,
    ListMemoryVersions,
    ReadMemory,
    ReplaceMemory,
    RestoreMemory,
)
from soda_state.system import faults
from tests.core.crowd import in_processes
from tests.support import cli, project_of, refused


@pytest.fixture
def file(repo):
    return project_of(repo).memory


def test_reading_memory_gives_the_file_or_an_empty_string(soda, file):
    assert soda.call(ReadMemory()).text == ""
    file.write_text("# By hand\n")
    assert soda.call(ReadMemory()).text == "# By hand\n"


def test_written_memory_is_plain_markdown_in_the_project_directory(soda, soda_home):
    written = soda.call(ReplaceMemory("# Notes ✓"))
    assert (soda_home / "projects" / soda.project_id / "memory.md").read_text() == "# Notes ✓"
    assert soda.call(ReadMemory()).version == written.version


def test_previous_memory_is_preserved_unless_explicitly_overwritten(soda):
    soda.call(AppendMemory("- one"))
    soda.call(AppendMemory("- two\n"))
    assert soda.call(ReadMemory()).text == "- one\n- two\n"
    soda.call(ReplaceMemory("- only"))
    assert soda.call(ReadMemory()).text == "- only"


def test_memory_over_50_kb_is_logged_and_reaches_the_caller(soda, repo, caplog, recwarn):
    soda.call(ReplaceMemory("x" * (50 * 1024 - 1) + "\n"))
    assert not recwarn.list
    with caplog.at_level(logging.WARNING), pytest.warns(SodaWarning, match="50 KB"):
        soda.call(AppendMemory("y"))
    assert "may need curation" in caplog.records[-1].warnings[0]
    assert "50 KB" in cli(repo, "memory", "append", "z").stderr


def test_a_replaced_version_can_be_restored(soda):
    old = soda.call(AppendMemory("old"))
    new = soda.call(ReplaceMemory("new", if_version=old.version))
    assert soda.call(ReadMemory(old.version)).text == "old\n"
    assert soda.call(RestoreMemory(old.version)) == old
    versions = soda.call(ListMemoryVersions()).versions
    assert [v.version for v in versions] == [new.version, old.version]
    with refused("not_found"):
        soda.call(RestoreMemory("nope"))


def test_a_hand_edit_makes_a_version_stale(soda, file):
    seen = soda.call(AppendMemory("one"))
    file.write_text("edited")
    with refused("stale_version"):
        soda.call(ReplaceMemory("mine", if_version=seen.version))
    assert file.read_text() == "edited"


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (b"no newline", "no newline\nnew ✓\n"),
        (b"\xef\xbb\xbfbom\r\n", "bom\r\nnew ✓\r\n"),
        (b"caf\xe9\n", "caf\ufffd\nnew ✓\n"),
    ],
)
def test_hand_edits_are_kept_byte_for_byte(soda, file, saved, expected):
    file.write_bytes(saved)
    soda.call(AppendMemory("new ✓"))
    assert file.read_bytes().startswith(saved)
    assert soda.send(ReadMemory()).result["text"] == expected


@pytest.mark.parametrize("moment", ["batch.before_commit", "rewrite.staged"])
def test_a_hand_edit_made_while_the_writer_works_is_kept(soda, file, monkeypatch, moment):
    soda.call(AppendMemory("one"))

    def edit(point):
        if point == moment and "hand" not in file.read_text():
            file.write_text("one\nhand\n")

    monkeypatch.setattr(faults, "hook", edit)
    written = soda.call(AppendMemory("two"))
    assert file.read_text() == "one\nhand\ntwo\n"
    assert written.version == soda.call(ReadMemory()).version


def test_a_linked_memory_file_stays_a_link_with_its_mode(soda, file, tmp_path):
    target = tmp_path / "notes.md"
    target.write_text("one\n")
    target.chmod(0o640)
    file.symlink_to(target)
    soda.call(AppendMemory("two"))
    assert file.is_symlink() and target.read_text() == "one\ntwo\n"
    assert target.stat().st_mode & 0o777 == 0o640


def test_appends_from_16_processes_all_survive_and_none_is_seen_in_half(client, file):
    def line(agent, n):
        return f"{agent} {n} {'x' * 200}."

    def append(agent):
        for n in range(8):
            client.call(AppendMemory(line(agent, n)))
            text = file.read_text()
            assert text.endswith(".\n") and line(agent, n) in text

    client.call(ReadMemory())
    in_processes(16, append)
    lines = file.read_text().splitlines()
    for agent in range(16):
        assert [x for x in lines if x.startswith(f"{agent} ")] == [line(agent, n) for n in range(8)]
