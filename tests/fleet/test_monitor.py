"""What people see of a real `soda-state fleet`."""

import os
import pty
import subprocess

import pytest

from soda_state import commands as c
from tests.support import SODA, wait_until

ODD_TEXT = r"[red]odd[/] \x1b]0;title\x07"
# It says something, and goes on once the file named by $0 exists.
WAITING_AGENT = r"""printf '[red]odd[/] \033]0;title\007\n'
until test -e "$0"; do sleep 0.05; done; touch "$SODA_TASK_ID.txt"
"""


@pytest.fixture
def task(client):
    client.call(c.ChangeSetting("check_command", "true"))
    return client.call(c.CreateTask("Parse"))


def working(client):
    return [slot for slot in client.call(c.ShowStatus()).slots if slot.activity]


def test_status_shows_two_fleets_and_not_one_that_was_killed(client, task, repo, start, tmp_path):
    client.call(c.CreateTask("Print"))
    agent = ["sh", "-c", WAITING_AGENT, tmp_path / "go"]
    first = start("fleet", "--", *agent, cwd=repo)
    (slot,) = wait_until(lambda: working(client))
    assert (slot.fleet_pid, slot.agent, slot.state) == (first.process.pid, "command", "working")
    assert slot.activity.startswith("[red]odd[/]") and slot.since <= slot.active_at

    second = start("fleet", "--", *agent, cwd=repo)
    wait_until(lambda: len(working(client)) == 2)
    assert {slot.title for slot in working(client)} == {"Parse", "Print"}
    first.kill()
    assert [slot.fleet_pid for slot in client.call(c.ShowStatus()).slots] == [second.process.pid]
    second.stop()
    assert client.call(c.ShowStatus()).slots == []


def test_a_terminal_gets_the_live_display(task, repo, tmp_path):
    screen, terminal = pty.openpty()
    argv = [*SODA, "fleet", "--", "sh", "-c", WAITING_AGENT, tmp_path / "go"]
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "200"}
    with subprocess.Popen(
        argv, cwd=repo, env=env, stdout=subprocess.PIPE, stderr=terminal
    ) as fleet:
        os.close(terminal)
        shown = b""
        try:
            while ODD_TEXT.encode() not in shown:
                shown += (more := os.read(screen, 1 << 16))
                assert more, shown
        finally:
            os.close(screen)  # The work must go on without a terminal.
            (tmp_path / "go").touch()
        assert b"All tasks are done." in fleet.stdout.read()
    assert fleet.returncode == 0
    assert b"last activity" in shown and b"\x1b]" not in shown and b'"event"' not in shown
