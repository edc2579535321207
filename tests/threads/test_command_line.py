"""`soda-state thread ...`, none of which needs LangGraph."""

import json
import os
import pty
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from soda_state import SodaSaver, SodaWarning
from soda_state.commands import PruneThreads, ShowThread
from tests.support import SODA, cli, refused
from tests.threads.graphs import approve, chain, echo, files_with, note_taker, on, said, say


@pytest.fixture(autouse=True)
def children_lack_langgraph(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['langgraph'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


@pytest.fixture
def sqlite_saver(repo):
    with SqliteSaver.from_conn_string(str(repo / "old.sqlite")) as saver:
        yield saver


def run_import(repo, status=0):
    done = cli(repo, "thread", "import", "old.sqlite", "--json", status=status)
    return json.loads(done.stdout)["checkpoints"], done.stderr


def test_list_show_prune_and_clear(saver, repo):
    graph = chain(saver, echo)
    say(graph, "héllo \x1b[2J")
    say(graph, "hi", on("other"))
    say(graph, "again")
    listed = cli(repo, "thread", "list").stdout.splitlines()[2:]
    assert [line.split()[:2] for line in listed] == [["chat", "6"], ["other", "3"]]
    shown = cli(repo, "thread", "show", "chat").stdout.splitlines()
    assert shown[2:] == [
        r"human: héllo \x1b[2J",
        r"ai: re: héllo \x1b[2J",
        "human: again",
        "ai: re: again",
    ]
    assert cli(repo, "thread", "prune", "--all", "--keep", 2).stdout.split() == ["removed", "5"]
    assert cli(repo, "thread", "clear", "chat").stdout.split() == ["removed", "2"]
    assert "no thread 'chat'" in cli(repo, "thread", "show", "chat", status=1).stderr
    assert said(graph, on("other")) == ["hi", "re: hi"]


def test_any_state_can_be_shown(saver, soda):
    state = {"bytes": b"\xff", "set": {3}, 4: None}
    chain(saver, lambda _: state, state=dict).invoke({}, on())
    shown = soda.call(ShowThread("chat"))
    assert shown.values == {"__root__": {"bytes": "<1 bytes>", "set": [3], "4": None}}
    note_taker(saver).invoke({"notes": ["one"]}, on("notes"))
    with pytest.warns(SodaWarning, match="DeltaChannel"):
        soda.call(ShowThread("notes"))
    with refused("not_found", "Did you mean 'notes'"):
        soda.call(ShowThread("note"))
    with refused("invalid", "either"):
        PruneThreads()


def test_imported_threads_are_the_same_and_go_on(sqlite_saver, saver, repo, soda_home):
    def graph_on(saver):
        return chain(saver, echo, chain(None, approve))

    for turn in range(36):
        say(chain(sqlite_saver, echo), f"turn {turn} " * 50, on("long"))
    say(graph_on(sqlite_saver), "hi", on(api_key="sk-hush", author="Ada"))
    for note in "abcd":
        note_taker(sqlite_saver).invoke({"notes": [note]}, on("notes"))
    expected = list(sqlite_saver.list(None))
    for step in expected:
        step.metadata.pop("api_key", None)

    count, complaints = run_import(repo)
    assert count == len(expected)
    assert complaints == "warning: Metadata that may be secret was left out: api_key.\n"
    assert files_with("sk-hush", soda_home) == []
    assert sorted(saver.list(None), key=lambda step: step.checkpoint["id"])[::-1] == expected

    saver.prune(["notes", "long"])
    notes = note_taker(saver).invoke({"notes": ["e"]}, on("notes"))["notes"]
    assert notes == ["a", 1, "b", 3, "c", 5, "d", 7, "e", 9]
    graph_on(saver).invoke(Command(resume="Ada"), on())
    assert run_import(repo) == (0, "")
    assert said(graph_on(saver)) == ["hi", "re: hi", "approved by Ada"]


def test_a_second_import_adds_what_is_new_and_overwrites_nothing(sqlite_saver, saver, repo):
    theirs, ours = chain(sqlite_saver, echo), chain(saver, echo)
    for thread in ("chat", "both", "damaged"):
        say(theirs, "one", on(thread))
    run_import(repo)
    for thread in ("chat", "both", "damaged"):
        say(theirs, "two", on(thread))
    say(ours, "ours", on("both"))
    with sqlite_saver.cursor() as cursor:
        cursor.execute("UPDATE checkpoints SET checkpoint = x'c1' WHERE thread_id = 'damaged'")
    count, complaints = run_import(repo, status=1)
    assert count == 3
    assert "Thread 'both' has other turns" in complaints and "of thread 'damaged'" in complaints
    assert [said(ours, on(thread))[-1] for thread in ("chat", "both", "damaged")] == [
        "re: two",
        "re: ours",
        "re: one",
    ]


def test_an_encrypted_file_is_imported_without_its_key(sqlite_saver, repo):
    class Mirror:
        def encrypt(self, plain):
            return "mirror", plain[::-1]

        def decrypt(self, name, data):
            return data[::-1]

    sqlite_saver.serde = serde = EncryptedSerializer(Mirror())
    for note in "abc":
        note_taker(sqlite_saver).invoke({"notes": [note]}, on())
    run_import(repo)
    with SodaSaver.open(repo, serde=serde) as saver:
        saver.prune(["chat"])
        notes = note_taker(saver).invoke({"notes": ["d"]}, on())["notes"]
    assert notes == ["a", 1, "b", 3, "c", 5, "d", 7]


def test_the_wrong_file_is_refused_untouched(repo):
    with closing(sqlite3.connect(repo / "other.db")) as db:
        db.execute("CREATE TABLE notes (text)")
    for name in ("README.md", "other.db"):
        before = (repo / name).read_bytes()
        assert "SqliteSaver" in cli(repo, "thread", "import", name, status=1).stderr
        assert (repo / name).read_bytes() == before


def test_a_terminal_gets_a_progress_bar(sqlite_saver, repo):
    say(chain(sqlite_saver, echo), "hi")
    screen, terminal = pty.openpty()
    argv, env = [*SODA, "thread", "import", "old.sqlite"], {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(argv, cwd=repo, env=env, stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # Linux's way of saying that the other end has closed.
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert b"100%" in shown and b"3/3" in shown and b"Imported 3 checkpoints" in shown
