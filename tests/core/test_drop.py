"""Giving up a queued command, and noticing a queue that does not move."""

import time

from soda_state import commands as c
from soda_state.admin.doctor import diagnose
from soda_state.errors import ToolMissing
from tests.core.locks import writer_lock_held
from tests.core.rigging import replace_handler
from tests.support import cli, refused


def test_a_dropped_command_gets_a_receipt_and_can_be_retried(client, repo):
    for text in "abc":
        client.submit(c.AppendMemory(text), id=text)
    assert "dropped" in cli(repo, "queue", "drop", "b").stdout
    assert client.call(c.ReadMemory()).text == "a\nc\n"
    dropped = client.call(c.ShowReceipt("b"))
    assert (dropped.status, dropped.args) == ("rejected", {"text": "b"})
    client.call(c.RetryCommand("b"))
    client.call(c.WaitForQueue())
    assert client.call(c.ReadMemory()).text == "a\nc\nb\n"


def test_what_has_ended_or_never_was_cannot_be_dropped(client):
    client.call(c.AppendMemory("a"), id="done")
    with refused("wrong_status", "was applied"):
        client.call(c.DropCommand("done"))
    with refused("not_found"):
        client.call(c.DropCommand("nope"))


def test_a_drop_does_not_wait_behind_a_blocked_command(client, monkeypatch):
    def lacking(command, ctx):
        raise ToolMissing("tool_missing", "`trc` is not on PATH.")

    replace_handler(monkeypatch, c.PauseRun, lacking)
    for name in ("first", "second"):
        client.submit(c.PauseRun(), id=name)
    behind = client.submit(c.AppendMemory("behind"))
    assert client.call(c.DropCommand("second"), timeout=5).error.code == "dropped"
    assert client.call(c.DropCommand("first"), timeout=5).error.code == "dropped"
    assert behind.receipt().status == "applied"


def test_doctor_notices_a_queue_that_does_not_move(client, repo, soda_home, monkeypatch):
    def progress():
        return [f for f in diagnose(repo, soda_home).findings if f.check == "progress"]

    client.call(c.AppendMemory("a"))
    with writer_lock_held(repo):
        client.submit(c.AppendMemory("b"), id="stuck")
        assert progress() == []
        later = time.time() + 60
        monkeypatch.setattr(time, "time", lambda: later)
        (finding,) = progress()
    assert finding.status == "problem" and "queue drop stuck" in finding.message
