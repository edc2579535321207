"""The example plugin, really installed, and processes that have it or lack it."""

import json
import subprocess
import sys

import pytest

from soda_state import commands as c
from tests.support import ROOT, SODA, json_lines, refused

RECORD = {"kind": "testresult.record", "args": {"name": "login", "passed": True}}


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder to put on PYTHONPATH."""
    target = tmp_path_factory.mktemp("plugin")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", target, ROOT / "examples/plugin"], check=True)
    return target


@pytest.fixture
def run(repo, monkeypatch):
    """A real process, with the given folder on its path."""

    def run(path, *args, stdin=None, status=0, program=SODA):
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPATH", str(path))
            done = subprocess.run(
                [*program, *args], cwd=repo, input=stdin, capture_output=True, text=True
            )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def results(run, installed):
    listed = json_lines(run(installed, "testresult", "list", "--json"))[0]["result"]["results"]
    return [(one["name"], one["passed"]) for one in listed]


def test_its_requests_are_on_the_command_line_and_in_the_journal(run, installed, client):
    assert "From the plugin testresult" in run(installed, "--help")
    assert results(run, installed) == []
    run(installed, "testresult", "record", "login", "--passed")
    run(installed, "testresult", "record", "logout", "--no-passed")
    assert results(run, installed) == [("login", True), ("logout", False)]
    assert len(client.call(c.ListJournal(of_kind="testresult.record")).entries) == 2


def test_they_are_tools_routes_and_huey_tasks(run, installed):
    program = """
import soda_state
from soda_state.mcp.tools import offered
from soda_state.web.openapi import describe
_, tasks = soda_state.open_huey()
print(tasks["testresult.record"](name="x", passed=True).get(blocking=True).name)
print(*offered(False), *describe()["paths"])
"""
    printed = run(installed, "-c", program, program=[sys.executable])
    assert printed.startswith("x\n")
    assert "testresult_list" in printed and "testresult.record" in printed


def test_an_inline_writer_that_lacks_it_leaves_the_command_queued(run, installed, client, tmp_path):
    run(installed, "submit", stdin=json.dumps({**RECORD, "id": "theirs"}))
    with refused("still_queued", "theirs.*plugin 'testresult'"):
        client.call(c.AppendMemory("behind"), timeout=0.1)
    assert "queue drop theirs" in run(tmp_path, "doctor", status=1)
    run(installed, "queue", "wait")
    assert results(run, installed) == [("login", True)]
    assert client.call(c.ReadMemory()).text == "behind\n"


def test_a_worker_that_lacks_it_fails_the_command(run, installed, worker):
    (receipt,) = json_lines(run(installed, "call", stdin=json.dumps(RECORD), status=1))
    assert (receipt["status"], receipt["error"]["code"]) == ("failed", "plugin_missing")


def another_plugin(folder, source):
    (folder / "other-1.dist-info").mkdir(exist_ok=True)
    (folder / "other-1.dist-info/METADATA").write_text("Name: other\nVersion: 1\n")
    (folder / "other-1.dist-info/entry_points.txt").write_text(
        "[soda_state.plugins]\nother = other"
    )
    (folder / "other.py").write_text(f"from soda_state.plugin import *\n{source}")


def test_a_broken_plugin_is_named_and_takes_nothing_with_it(run, tmp_path):
    another_plugin(tmp_path, "class Usurper(Command[Result]):\n    kind = 'memory.append'")
    run(tmp_path, "memory", "append", "still works")
    assert "memory" in run(tmp_path, "--help")
    assert "belongs to soda_state.commands.memory" in run(tmp_path, "doctor", status=1)


def test_each_migration_runs_once_and_an_older_plugin_is_refused(run, tmp_path):
    source = """
class Rows(Result):
    rows: int
class Count(Query[Rows]):
    kind = "other.count"
handles(Count)(lambda query, ctx: Rows(*ctx.db.execute("SELECT count(*) FROM t").fetchone()))
"""
    adding = "migration(lambda db: db['t'].insert({'n': 1}))\n"
    for count in (1, 3):
        another_plugin(tmp_path, source + adding * count)
        assert json_lines(run(tmp_path, "other", "count", "--json"))[0]["result"] == {"rows": count}
    another_plugin(tmp_path, source)
    assert "Upgrade the plugin" in run(tmp_path, "other", "count", status=1)
