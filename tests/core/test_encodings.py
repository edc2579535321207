"""Text in UTF-16, as PowerShell saves it, gets an error that names the cause."""

import json

import pytest

from soda_state import commands as c
from tests.support import cli, project_of, refused


@pytest.mark.parametrize(
    "sent",
    [
        c.ReadMemory(),
        c.AppendMemory("note"),
        c.AppendMemory("note", pin=True),
        c.EditMemory("wide", "narrow"),
    ],
)
def test_the_memory_is_refused_and_left_as_it_is(soda, repo, sent):
    memory = project_of(repo).memory
    memory.write_text("wide\n", "utf-16")
    with refused("bad_file", "memory.md is in UTF-16"):
        soda.call(sent)
    assert memory.read_text("utf-16") == "wide\n"


def test_a_search_warns_each_time_that_it_cannot_read_the_memory(soda, repo):
    project_of(repo).memory.write_text("wide\n", "utf-16")
    for _ in range(2):
        assert "not all UTF-8" in soda.send(c.SearchProject("wide")).warnings[0]


@pytest.mark.parametrize("words", [("memory", "append", "-"), ("task", "plan"), ("call",)])
def test_standard_input_is_refused(client, repo, words):
    line = json.dumps({"kind": "memory.append", "args": {"text": "wide"}})
    done = cli(repo, *words, stdin=f"{line}\r\n{line}\r\n".encode("utf-16"), status=1)
    assert "UTF-8" in done.stdout + done.stderr
    assert client.call(c.ReadMemory()).text == ""


def test_the_settings_are_refused(soda, repo):
    project_of(repo).settings_file.write_text("{}", "utf-16")
    with refused("bad_file", "settings.json: 'utf-8'"):
        soda.call(c.ListSettings())


def test_the_projects_id_is_refused(repo):
    (repo / ".soda-id").write_text(project_of(repo).id, "utf-16")
    assert "not UTF-8" in cli(repo, "status", status=1).stderr
