"""Input that would take more memory than there is."""

import json
import resource
import subprocess
import sys
import tracemalloc

import pytest

from soda_state.client.json_lines import MAX_LINE_BYTES, read_request
from soda_state.commands import ListFailed, ListOutputs, ListQueue, RecordOutput, WaitForQueue
from soda_state.commands.base import MAX_VALUES
from soda_state.commands.plans import MAX_PLANNED_TASKS
from tests.support import SODA, TIMEOUT_SECONDS

# It imports all that it needs, and may then take only so many more megabytes.
SHORT_OF_MEMORY = """
import os, resource, sys
from soda_state import Client, SodaError, commands
import soda_state.writer.writer, soda_state.handlers.outputs
with Client.open(timeout=0.2) as soda:
    size = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    resource.setrlimit(resource.RLIMIT_AS, (size + (int(sys.argv[1]) << 20),) * 2)
    print(soda.send(commands.AddInput("mine")).status)
"""


@pytest.mark.parametrize("item", ["[]", "{}", "1", '"ab"'])
def test_millions_of_values_are_refused_before_they_are_built(item):
    line = (
        f'{{"kind": "task.create", "args": {{"tags": [{f"{item}," * 3 * MAX_VALUES}1]}}}}'.encode()
    )
    tracemalloc.start()
    try:
        assert read_request(line).error.code == "too_large"
        assert tracemalloc.get_traced_memory()[1] < 3 * len(line)
    finally:
        tracemalloc.stop()


def test_commas_and_brackets_in_a_text_are_not_values():
    text = '\\"[{,' * MAX_VALUES + "\\"
    line = json.dumps({"kind": "memory.append", "args": {"text": text}, "id": "one"})
    assert read_request(line.encode())[0].text == text


def test_mcp_refuses_a_line_that_is_too_much_and_goes_on(repo):
    def line(method, params, **id):
        return json.dumps({"method": method, "params": params, "jsonrpc": "2.0", **id}) + "\n"

    def append(text, id):
        return line("tools/call", {"name": "memory_append", "arguments": {"text": text}}, id=id)

    def ask(text):
        print(text, end="", file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*SODA, "mcp"], cwd=repo, text=True, **pipes) as server:
        client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        ask(line("initialize", {"protocolVersion": "2025-06-18", **client}, id=1))
        server.stdin.write(line("notifications/initialized", {}))
        many = '{"jsonrpc":"2.0","id":"b","method":"ping","params":[' + "[]," * MAX_VALUES + "1]}\n"
        for text, id in ((append("x" * MAX_LINE_BYTES, 2), 2), (many, "b")):
            refusal = ask(text)
            assert refusal["id"] == id and "too_large" in refusal["error"]["message"]
        assert ask(append("fine", 3))["result"]["structuredContent"]["size_bytes"] == 5


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_an_inline_writer_short_of_memory_leaves_anothers_command_queued(client, repo):
    client.call(RecordOutput("executor", "Small"))
    ticket = client.submit(RecordOutput("executor", "Large", content="x" * (30 << 20)))
    client.close()
    for megabytes in (15, 45, 70):  # Short as it reads the queue, decodes, and stores.
        argv = [sys.executable, "-c", SHORT_OF_MEMORY, str(megabytes)]
        done = subprocess.run(argv, cwd=repo, capture_output=True, timeout=TIMEOUT_SECONDS)
        assert done.stdout == b"queued\n", done.stderr
    with type(client).open(repo) as soda:
        assert soda.call(ListQueue()).commands[0].id == ticket.id
        soda.call(WaitForQueue())
        assert soda.call(ListFailed()).entries == []
        assert len(soda.call(ListOutputs()).outputs) == 2


def run_capped(repo, *args, stdin, megabytes=300):
    """Runs `soda-state` with caps on its memory and on its CPU time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    return subprocess.run(
        [*SODA, *args], cwd=repo, input=stdin, capture_output=True, text=True, preexec_fn=cap
    )


@pytest.mark.parametrize(
    ("start", "piece", "count", "limit"),
    [
        ("", "- {key: a, title: a}\n", 190_000, "1,000 tasks"),
        ("- tags:\n", "  - a\n", 690_000, "50,000 values"),
        ("- title: ", "word ", 6_000_000, "4 MiB"),
    ],
    ids=["tasks", "values", "bytes"],
)
def test_a_yaml_plan_is_refused_at_its_limit(repo, start, piece, count, limit):
    done = run_capped(repo, "task", "plan", stdin=start + piece * count)
    assert done.returncode == 1 and limit in done.stderr, done.stderr


def test_a_yaml_plan_of_the_most_tasks_is_taken(repo):
    plan = "".join(f"- {{key: k{n}, title: Task {n}}}\n" for n in range(MAX_PLANNED_TASKS))
    done = run_capped(repo, "task", "plan", stdin=plan)
    assert len(done.stdout.splitlines()) == MAX_PLANNED_TASKS, done.stderr


@pytest.mark.parametrize(
    ("start", "piece", "count", "end", "limit"),
    [
        ("", "{}\n", 10_000_000, "", "100,000 lines"),
        ('{"title": "a", "comments": [', "{},", 4_000_000, "{}]}", "1,000,000 values"),
    ],
    ids=["lines", "values"],
)
def test_an_import_past_its_limits_is_refused(repo, start, piece, count, end, limit):
    done = run_capped(repo, "tracker", "import", stdin=start + piece * count + end)
    assert done.returncode == 1 and limit in done.stderr, done.stderr


def test_a_hook_refuses_a_huge_payload_and_blocks_nothing(repo):
    start = '{"hook_event_name": "AfterTool", "session_id": "one", "tool_response": ['
    payload = start + "{}," * 20_000_000 + "{}]}"
    done = run_capped(repo, "hook", "gemini", "news", stdin=payload, megabytes=60)
    assert (done.returncode, done.stdout) == (0, "{}")
    assert "over 8 MiB" in done.stderr
