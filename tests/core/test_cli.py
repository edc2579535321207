import json
import re
import signal
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from soda_state import cli as interface
from soda_state import commands as c
from soda_state.cli import render
from soda_state.commands.base import KINDS
from soda_state.system.processes import interruptible
from soda_state.version import __version__
from tests.core.locks import writer_lock_held
from tests.support import SODA, cli, json_lines, wait_until


@pytest.fixture
def run(repo, monkeypatch):
    """The command line in this process, which is quicker."""
    monkeypatch.chdir(repo)

    def run(*args, stdin=None, status=0):
        done = CliRunner().invoke(interface.cli, args, input=stdin, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run


def line(kind, id=None, **args):
    return json.dumps({"kind": kind, "args": args, "id": id}) + "\n"


@pytest.mark.parametrize("words", [*interface._kinds(), *interface.WRITTEN])
def test_every_subcommand_has_help(run, words):
    assert f" {words} [OPTIONS]" in run(*words.split(), "--help").stdout


def test_every_noun_is_described():
    nouns = {kind.partition(".")[0] for kind, request in KINDS.items() if not request.internal}
    assert nouns <= interface.NOUNS.keys()


def test_fields_are_flags_and_the_main_ones_are_also_arguments(run):
    by_flag = run("output", "record", "--agent-type=a", "--summary", "-5 left", "--json")
    by_place = run("output", "record", "--json", "--actor=me", "--", "a", "-5 left")
    for done in (by_flag, by_place):
        assert json.loads(done.stdout)["result"]["summary"] == "-5 left"
    assert json.loads(by_place.stdout)["result"]["actor"] == "me"


def test_long_text_comes_from_a_file_or_standard_input(run, tmp_path):
    (tmp_path / "note.md").write_text("from a file ✓\n", "utf-8-sig")
    run("memory", "append", "--text-file", str(tmp_path / "note.md"))
    run("memory", "append", "-", stdin="from a pipe")
    run("memory", "append", "--text-file=-", stdin="marked".encode("utf-8-sig"))
    assert run("memory", "read").stdout == "from a file ✓\nfrom a pipe\nmarked\n"


def test_lists_and_json_objects_are_taken(run, client):
    run("run", "start", "spec", "--config", '{"max": 3}')
    for text in "abc":
        run("input", "add", text)
    run("input", "consume", "1", "--input-ids=3")
    assert client.call(c.ShowRun()).config == {"max": 3}
    assert [one.content for one in client.call(c.PendingInputs()).inputs] == ["b"]


@pytest.mark.parametrize(
    ("args", "stdin", "status", "said"),
    [
        (["memroy"], None, 2, "Did you mean 'memory'"),
        (["memory", "apend"], None, 2, "Did you mean 'append'"),
        (["memory", "append"], None, 2, "TEXT is required"),
        (["memory", "append", "a", "--text=b"], None, 2, "more than one way"),
        (["memory", "append", "--text-file=nope"], None, 2, "nope"),
        (["memory", "append", "-"], b"a\ncaf\xe9", 1, "Line 2"),
        (["run", "start", "s", "--config={"], None, 1, "--config"),
        (["run", "finish", "nearly"], None, 1, "done, stuck, aborted"),
        (["run", "pause"], None, 1, "run start"),
    ],
)
def test_bad_input_gets_one_message_on_standard_error(run, args, stdin, status, said):
    done = run(*args, stdin=stdin, status=status)
    assert said in done.stderr and done.stdout == ""


def test_a_timeout_exits_3_and_names_the_id(run, repo):
    with writer_lock_held(repo):
        done = run("memory", "append", "x", "--timeout=0", "--json", status=3)
        receipt = json.loads(done.stdout)
        assert receipt["status"] == "queued" and receipt["id"] in done.stderr
    run("status")
    with writer_lock_held(repo):
        assert receipt["id"] in run("queue", "wait", "--timeout=0", status=3).stderr
    assert "size_bytes  2" in run("queue", "wait", receipt["id"]).stdout


def test_queue_commands_see_a_failure_through(run):
    assert run("iteration", "begin", "early", "--no-wait", "--id=e1").stdout == "queued e1\n"
    assert "iteration.begin" in run("queue", "list").stdout
    run("queue", "wait")
    assert "no_current_run" in run("queue", "failed").stdout
    run("run", "start", "spec")
    assert "early" in run("queue", "retry", "e1").stdout
    assert run("queue", "failed").stdout == "none\n"
    assert "queue.retry" in run("history").stdout


def test_agents_text_cannot_steer_the_terminal(run):
    text = "\x1b]0;title\x07[red]x\rgone\x9b2J"
    run("memory", "append", text)
    shown = [run("output", "record", "a", text), run("output", "list"), run("memory", "read")]
    for done in shown:
        assert r"\x1b]0;title\x07[red]x\rgone\x9b2J" in done.stdout
    assert json.loads(run("memory", "read", "--json").stdout)["result"]["text"] == text + "\n"


def test_call_prints_a_receipt_for_each_line_whatever_is_wrong_with_it(run):
    lines = [
        "\ufeff" + line("run.start", spec_content="spec").replace("\n", "\r\n"),
        "\r\n   \n",
        "not json\n",
        line("run.strat", "typo"),
        line("memory.append", txet="x"),
        '{"kind": "run.list", "arg": {}, "id": "mine"}\n',
        "[1]\n",
        line("run.finish", status="DONE"),
        line("run.list").strip(),
    ]
    receipts = json_lines(run("call", stdin="".join(lines), status=1).stdout)
    assert [r["status"] for r in receipts] == ["applied", *["rejected"] * 5, "applied", "applied"]
    assert list(receipts[0]) == ["id", "kind", "status", "seq", "result", "error"]
    said = [r["error"]["message"] for r in receipts[1:5]]
    for message, part in zip(said, ["Line 4", "'run.start'?", "'text'?", "'args'?"], strict=True):
        assert part in message
    assert [receipts[2]["id"], receipts[4]["id"]] == ["typo", "mine"]
    assert receipts[-1]["result"]["runs"][0]["status"] == "done"


def test_submit_queues_and_says_once_that_there_is_no_worker(run):
    done = run("submit", stdin=line("input.add", content="x") * 2 + line("run.list"), status=1)
    assert [r["status"] for r in json_lines(done.stdout)] == ["queued", "queued", "rejected"]
    assert done.stderr.count("No worker") == 1


def test_call_answers_each_line_before_it_reads_the_next(repo):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SODA, "call"], cwd=repo, **pipes) as process:
        for n in (1, 2):
            print(line("memory.append", text="x"), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["seq"] == n
    assert process.returncode == 0


def test_events_follow_prints_commands_as_they_end(client, repo):
    client.call(c.AppendMemory("x"), id="before")
    argv = [*SODA, "events", "--follow", "--json"]
    with subprocess.Popen(argv, cwd=repo, stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["id"] == "before"
            client.call(c.AppendMemory("x"), id="after")
            assert json.loads(process.stdout.readline())["id"] == "after"
        finally:
            process.kill()
    assert "before" not in cli(repo, "events", "--after=1").stdout


def test_version_and_completion(repo):
    assert cli(repo, "--version").stdout == f"soda-state {__version__}\n"
    assert "_SODA_STATE_COMPLETE" in cli(repo, "completion", "bash").stdout
    asking = {"_SODA_STATE_COMPLETE": "bash_complete", "COMP_CWORD": "2"}
    offered = cli(repo, env={**asking, "COMP_WORDS": "soda-state memory ap"}).stdout
    assert offered.split() == ["plain,append"]
    assert not (repo / ".soda-id").exists()


def test_ctrl_c_exits_3_and_names_the_id(client, repo):
    client.call(c.ShowStatus())
    argv = interruptible([*SODA, "memory", "append", "x", "--id=mine"])
    with (
        writer_lock_held(repo),
        subprocess.Popen(argv, cwd=repo, stderr=subprocess.PIPE) as process,
    ):
        wait_until(lambda: client.call(c.ShowStatus()).queued)
        process.send_signal(signal.SIGINT)
        assert b"Command mine may still be applied" in process.stderr.read()
    assert process.returncode == 3


def test_a_query_that_gives_up_is_not_said_to_be_queued(run, repo):
    run("status")
    lines = line("memory.append", "slow", text="x") + line("memory.read")
    with writer_lock_held(repo):
        receipts = json_lines(run("call", "--timeout=0", stdin=lines, status=3).stdout)
    assert [receipt["status"] for receipt in receipts] == ["queued", "failed"]
    assert receipts[1]["error"]["details"] == {"command_id": "slow"}


def test_a_json_array_applies_nothing(run):
    item = line("memory.append", text="x").strip()
    assert "jq -c" in run("call", stdin=f"[\n{item},\n{item}\n]\n", status=1).stdout
    assert run("memory", "read").stdout == ""


def test_an_empty_pipe_does_not_empty_the_memory(run):
    run("memory", "append", "kept")
    assert "empty" in run("memory", "replace", "-", stdin="", status=1).stderr
    assert run("memory", "read").stdout == "kept\n"


@pytest.mark.parametrize(("words", "status"), [("status --json >&-", 0), ("call <&-", 0)])
def test_closed_streams_give_no_traceback(repo, words, status):
    done = subprocess.run(f"soda-state {words}", shell=True, cwd=repo, capture_output=True)
    assert (done.returncode, done.stderr) == (status, b"")


def test_a_relative_home_is_warned_of(run, monkeypatch):
    monkeypatch.setenv("SODA_HOME", "home")
    assert "SODA_HOME is relative" in run("status").stderr


def test_a_hook_cannot_wait_for_the_queue_that_waits_for_it(run, repo):
    hook = repo / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\nsoda-state memory append --no-wait x\nsoda-state queue wait\n")
    hook.chmod(0o755)
    (repo / "new").touch()
    assert "cannot wait for the writer" in run("git", "commit", "-m", "x", "new", status=1).stderr


def test_a_table_that_fits_looks_as_rich_would_draw_it(client, monkeypatch, capsys):
    for summary in ("plain", "日本語 and é", "[bold]\x1b[31m\u202e", "tab\tand\nline", "x" * 300):
        client.call(c.RecordOutput("a", summary))
    rows, wrapped = client.call(c.ListOutputs()).outputs, []
    aligned = render._aligned
    monkeypatch.setenv("COLUMNS", "1000")
    monkeypatch.setattr(
        render, "_aligned", lambda cells: wrapped.extend(render._wrapped(cells)) or aligned(cells)
    )
    render.show_table(rows)
    printed = capsys.readouterr().out
    assert printed.splitlines() == [line.rstrip() for line in wrapped]
    assert "[bold]\\x1b[31m\\u202e" in printed


@pytest.mark.parametrize("columns", [70, 200])
def test_a_table_fits_its_terminal(client, monkeypatch, capsys, columns):
    client.call(c.RecordOutput("a", "word " * 20))
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    render.show_table(client.call(c.ListOutputs()).outputs)
    printed = capsys.readouterr().out
    assert printed.startswith("\x1b[1m") and printed.count("word") == 20
    assert max(map(len, click.unstyle(printed).splitlines())) <= columns


def test_reading_tasks_imports_nothing_that_writes_or_draws(client, repo):
    client.send(c.UseTracker("sudocode"))
    client.send(c.CreateTask("Listed"))
    script = """
import sys
from soda_state.cli import cli
cli(["task", "list"], standalone_mode=False)
print(*sys.modules)
"""
    words = subprocess.check_output([sys.executable, "-c", script], cwd=repo, text=True).split()
    assert "Listed" in words
    assert not {"rich", "subprocess", "soda_state.trackers.sudocode.markdown"} & {*words}


@pytest.mark.parametrize("group", [[], ["task"]])
def test_help_groups_each_command_once_by_its_use(run, group):
    text = run(*group, "--help").stdout.partition("Options:")[2]
    titles = re.findall(r"^(\S.*):$", text, re.MULTILINE)
    names = re.findall(r"^  ([a-z][\w-]*)  ", text, re.MULTILINE)
    assert titles[-1] == "Low-level"
    assert names[0] in ("init", "create") and len(names) == len(set(names))
