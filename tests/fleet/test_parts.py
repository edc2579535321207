"""Backoff, transcripts, and the commands that keep a run's limits."""

import json
import time

import pytest

from soda_state import commands as c
from soda_state.fleet import transcript
from soda_state.fleet.drivers.command import Command
from soda_state.fleet.options import Agent
from soda_state.fleet.state import Provider
from soda_state.fleet.supervisor import spending
from soda_state.system.redaction import Redactor
from tests.support import refused, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:This project now uses")


def test_the_backoff_starts_at_ten_seconds_and_doubles_once_for_each_outage(monkeypatch):
    provider, pauses = Provider(Agent(Command(["true"]))), []
    for _ in range(10):
        now = provider.paused_until
        monkeypatch.setattr(time, "time", lambda now=now: now)
        provider.pause(None)
        provider.pause(None)
        pauses.append(provider.paused_until - now)
    assert pauses == [10, 20, 40, 80, 160, 320, 640, 1280, 1800, 1800]


def transcribe(folder, chunks, secret="hunter2hunter2"):
    lines = []
    kept = transcript.Transcript(folder, Redactor([("API_KEY", secret)]), lines.append)
    for stream, chunk in chunks:
        kept.add(stream, chunk)
    kept.close()
    return kept.path.read_bytes(), lines


def test_a_secret_is_masked_across_reads_and_streams_do_not_mix(tmp_path):
    text, lines = transcribe(tmp_path, [(1, b"a hunter2"), (2, b"oops\n"), (1, b"hunter2\nend")])
    assert text == b"oops\na [redacted]\nend\n" and lines == ["oops", "a [redacted]", "end"]


def test_a_mask_does_not_hide_an_events_cost_from_the_driver(tmp_path):
    text, lines = transcribe(tmp_path, [(1, b'{"cost": 0.123456}\n')], secret="123456")
    assert b"123456" not in text and json.loads(lines[0]) == {"cost": 0.123456}


def test_transcripts_take_bounded_room(tmp_path, monkeypatch):
    for name, size in (("_HEAD_BYTES", 100), ("_TAIL_BYTES", 100), ("_FOLDER_BYTES", 1000)):
        monkeypatch.setattr(transcript, name, size)
    for _ in range(20):
        text, lines = transcribe(tmp_path, [(1, b"%d\n" % number) for number in range(1000)])
    assert text.startswith(b"0\n1\n") and text.endswith(b"998\n999\n") and b"left out" in text
    assert len(lines) == 1000
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1300


def reasons(soda):
    return [item.reason for item in soda.call(c.ListAttention()).items]


def test_updating_an_outputs_usage_replaces_it(soda):
    soda.call(c.StartRun(""))
    output = soda.call(c.RecordOutput("claude", "Running"))
    for update in ({"cost": 1, "tokens": 10}, {"cost": 3}, {"cost": 3}):
        soda.call(c.UpdateOutput(output.id, **update))
    budget = soda.call(c.ShowBudget())
    assert (budget.cost, budget.tokens) == (3, 10)


def test_the_same_time_limit_does_not_restart_the_clock(soda):
    soda.call(c.StartRun(""))
    ends_at = soda.call(c.LimitRun(max_seconds=3600)).ends_at
    assert soda.call(c.LimitRun(max_seconds=3600, max_cost=5)).ends_at == ends_at
    longer = soda.call(c.LimitRun(max_seconds=7200))
    assert longer.ends_at > ends_at and longer.max_cost == 5


@pytest.mark.parametrize("way", ["raise", "clear", "finish", "close"])
def test_a_budget_item_ends(soda, way):
    soda.call(c.StartRun(""))
    task = soda.call(c.CreateTask("A task"))
    soda.call(c.LimitRun(max_cost=1))
    soda.call(c.RecordOutput("claude", "Done", cost=1))
    assert reasons(soda) == ["budget"]
    ways = {
        "raise": c.LimitRun(max_cost=2),
        "clear": c.LimitRun(clear=True),
        "finish": c.FinishRun("aborted"),
        "close": c.CloseTask(task.id),
    }
    soda.call(ways[way])
    assert reasons(soda) == []


def test_a_quota_item_keeps_its_key_and_ends_by_itself(soda):
    keys = set()
    for _ in range(2):
        soda.call(c.NoteQuota("claude", "Paused", 3600))
        keys |= {item.key for item in soda.call(c.ListAttention()).items}
    assert len(keys) == 1
    soda.call(c.NoteQuota("claude", "Paused", 0.1))
    wait_until(lambda: reasons(soda) == [])


def test_only_its_holder_hands_a_task_back_and_that_uses_no_attempt(soda):
    soda.call(c.ChangeSetting("max_attempts", 2))
    task = soda.call(c.CreateTask("A task")).id
    statuses = []
    for end in (c.HandBackTask, c.ReleaseTask, c.HandBackTask, c.ReleaseTask):
        soda.call(c.BeginTask(task), actor="ann")
        with refused("conflict"):
            soda.call(c.HandBackTask(task), actor="bob")
        statuses.append(soda.call(end(task), actor="ann").status)
    assert statuses == ["open", "open", "open", "blocked"]


@pytest.mark.parametrize(
    ("cost", "tokens", "words"),
    [(0, 0, "no usage"), (0, 1200, "1,200 tokens"), (2.5, 7, "$2.50 of $20.00 and 7 tokens")],
)
def test_dollars_that_nobody_reported_are_not_shown_as_none_spent(cost, tokens, words):
    assert spending(c.Budget("r", cost, tokens, max_cost=20)).endswith(f"reported {words}.")
