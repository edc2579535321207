"""The fleet's display on a terminal."""

import io
from datetime import datetime

import pytest
from rich.cells import cell_len
from rich.console import Console

from soda_state.commands import Slot
from soda_state.fleet.display import Display, slot_table

NOW = datetime.fromisoformat("2026-01-02T04:05:10Z")
ODD_TEXT = "[red]a[/] [/b] :fire: \x1b]0;t\x07\n\u202e"
AS_SHOWN = r"[red]a[/] [/b] :fire: \x1b]0;t\x07 \u202e"


def slot(**fields):
    usual = {"fleet_pid": 1, "actor": "fleet-1", "agent": "claude", "state": "working"}
    return Slot(**{**usual, "since": "2026-01-02T03:04:05.000000Z", **fields})


def drawn(slots, width):
    console = Console(file=io.StringIO(), width=width)
    console.print(slot_table(slots, NOW))
    return console.file.getvalue().splitlines()[1:]


def test_a_slot_shows_its_task_time_activity_and_cost():
    busy = slot(task_id="i-1", title="Parse", activity="Edit a.py", tokens=12345, cost=1.5)
    quiet = slot(task_id="i-2", activity="make", active_at="2026-01-02T04:03:00.000000Z")
    assert [" ".join(line.split()) for line in drawn([busy, quiet], 100)] == [
        "fleet-1 claude working i-1 Parse 1:01:05 Edit a.py 12,345 $1.50",
        "fleet-1 claude working i-2 1:01:05 2:10 ago make",
    ]


@pytest.mark.parametrize("width", [60, 80, 200])
def test_long_text_gives_way_to_the_figures(width):
    (line,) = drawn([slot(task_id="i-1", title="長い" * 99, activity="x " * 500, cost=2)], width)
    assert cell_len(line) <= width
    assert "1:01:05" in line and line.endswith("$2.00")


def test_agents_text_stays_text():
    console = Console(file=io.StringIO(), width=300, force_terminal=True, _environ={})
    display = Display(console)
    display.warning("agent.crashed", last_words=ODD_TEXT)
    display.draw([slot(task_id="i-1", title=ODD_TEXT, activity=ODD_TEXT)])
    display.info("task.landed")
    display.close()
    printed = console.file.getvalue()
    assert "\x1b]" not in printed and "\x07" not in printed and "\u202e" not in printed
    event = next(line for line in printed.splitlines() if "agent.crashed" in line)
    row = next(line for line in printed.splitlines() if "fleet-1" in line)
    assert (event.count(AS_SHOWN), row.count(AS_SHOWN)) == (1, 2)
    assert printed.count("agent.crashed") == printed.count("task.landed") == 1
