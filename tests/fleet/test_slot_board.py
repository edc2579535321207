"""What `status`, the snapshot and `project.agents` show of running fleets."""

import subprocess
import sys
from contextlib import closing

from soda_state import commands as c
from tests.support import cli, project_of

SINCE = "2026-01-02T03:04:05.000000Z"
FLEET = """
import sys
from soda_state import Client
from soda_state.commands import Slot

board = Client.open().slot_board()
board.show([Slot(fleet_pid=2, actor="other-1", agent="codex", state="idle", since="")])
print("shown", flush=True)
sys.stdin.read()
"""


def slot(**fields):
    usual = {"fleet_pid": 1, "actor": "slot-1", "agent": "claude", "state": "working"}
    return c.Slot(**{**usual, "since": SINCE, **fields})


def shown(soda):
    """The slots, on which the three queries must agree."""
    slots = soda.call(c.ShowStatus()).slots
    assert soda.call(c.ReadSnapshot()).slots == slots
    assert [agent.slot for agent in soda.call(c.ListAgents()).agents if agent.slot] == slots
    return slots


def test_slots_are_shown_as_text_until_their_board_closes(soda, repo):
    busy = slot(task_id="i-1", activity="Edit\n# a.py \x1b[2J", tokens=1200, cost=0.5)
    with closing(soda.slot_board()) as board:
        assert shown(soda) == []
        board.show([busy])
        assert shown(soda) == [busy]
        line = (
            "slot-1 (claude), working i-1 since 2026-01-02T03:04:05Z, 1,200 tokens, $0.50: "
            "Edit # a.py "
        )
        for command in ("status", "snapshot", "project agents"):
            printed = cli(repo, *command.split()).stdout
            assert line in printed and "\x1b" not in printed
    assert shown(soda) == []


def test_two_fleets_are_shown_and_a_killed_one_is_gone_at_once(soda, repo):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with closing(soda.slot_board()) as board:
        board.show([slot()])
        with subprocess.Popen([sys.executable, "-c", FLEET], cwd=repo, **pipes) as other:
            assert other.stdout.readline() == b"shown\n"
            assert [one.actor for one in shown(soda)] == ["slot-1", "other-1"]
            other.kill()
        assert shown(soda) == [slot()]
    soda.slot_board().close()
    assert list((project_of(repo).runtime / "slots").iterdir()) == []


def test_updates_grow_neither_the_journal_nor_the_disk(soda, repo):
    before = soda.call(c.ShowStatus()).last_seq
    with closing(soda.slot_board()) as board:
        for tokens in range(500):
            board.show([slot(tokens=tokens)])
        assert shown(soda) == [slot(tokens=499)]
        assert len(list((project_of(repo).runtime / "slots").rglob("*"))) == 2
    assert soda.call(c.ShowStatus()).last_seq == before


def test_a_slots_activity_is_no_news_for_other_agents(soda):
    soda.call(c.ReadSnapshot(), actor="ann")
    with closing(soda.slot_board()) as board:
        board.show([slot(activity="Reads a.py")])
        assert soda.call(c.ReadSnapshot(changes=True), actor="ann").markdown.endswith("None.\n")
