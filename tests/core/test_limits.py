import io
import json
import tracemalloc

import pytest

from soda_state import Client
from soda_state import commands as c
from soda_state.client.json_lines import MAX_LINE_BYTES, send_line, send_lines
from soda_state.commands.base import MAX_COMMAND_BYTES, MAX_NESTING
from soda_state.queue.storage import QueueFile
from tests.support import project_of, refused


class Endless(io.RawIOBase):
    """One line of `size` bytes that is never all in memory, then a good one."""

    def __init__(self, size):
        self._left, self._tail = size, io.BytesIO(b'\n{"kind": "run.list"}\n')

    def readable(self):
        return True

    def readinto(self, buffer):
        if not (count := min(len(buffer), self._left)):
            return self._tail.readinto(buffer)
        buffer[:count] = b"x" * count
        self._left -= count
        return count


def test_outputs_of_many_megabytes_are_normal_up_to_the_limit(soda):
    text = "x" * (MAX_COMMAND_BYTES - 100)
    output = soda.call(c.RecordOutput("a", "s", content=text))
    assert len(soda.call(c.ShowOutput(output.id)).content) == len(text)
    with refused("too_large", "32 MiB"):
        soda.submit(c.RecordOutput("a", "s", content=text + "x" * 100))


def test_an_endless_line_is_refused_without_being_kept(soda):
    stream = io.BufferedReader(Endless(8 * MAX_LINE_BYTES), 1 << 20)
    tracemalloc.start()
    receipts = list(send_lines(soda, stream, wait=True))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [r.error and r.error.code for r in receipts] == ["too_large", None]
    assert peak < 3 * MAX_LINE_BYTES


@pytest.mark.parametrize(
    ("depth", "code"), [(MAX_NESTING - 2, None), (MAX_NESTING, "too_large"), (10**5, "too_large")]
)
def test_nesting_is_bounded(soda, depth, code):
    envelope = {"kind": "run.start", "args": {"spec_content": "s", "config": {"deep": "HERE"}}}
    line = json.dumps(envelope).replace('"HERE"', "[" * depth + "]" * depth)
    receipt = send_line(soda, line.encode(), wait=True)
    assert (receipt.error and receipt.error.code) == code


def test_a_config_that_holds_itself_is_refused():
    config = {}
    config.update(one=config, two=config)
    with refused("too_large"):
        c.StartRun("spec", config=config)


def test_a_full_backlog_refuses_more_and_keeps_what_it_took(soda, repo):
    soda.call(c.ChangeSetting("max_backlog_megabytes", 12))
    big = c.RecordOutput("a", "s", content="x" * 1_000_000)
    with Client.open(repo) as client:
        accepted = []
        with refused("backlog_full", "12 MB"):
            for _ in range(20):
                accepted.append(client.submit(big))
        assert len(client.call(c.ListOutputs()).outputs) == len(accepted) == 12
        client.call(big)
    queue = QueueFile(project_of(repo))
    queue.shrink()
    queue.close()
    assert queue.path.stat().st_size < 100_000
