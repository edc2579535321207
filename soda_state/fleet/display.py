"""The fleet on a terminal: its events scroll by, above a line for each slot."""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from soda_state.commands import Slot
from soda_state.system.terminal import harmless

_MAX_WAITING_EVENTS = 10_000
_FIELD_CHARACTERS = 500
_QUIET_SECONDS = 60  # An agent that has printed nothing for this long is pointed out.
# The slots' lines, or those that are printed before and after the display, say the same as these.
_LEFT_OUT = ("fleet.started", "fleet.ended", "session.started", "session.ended")
_COMMIT_CHARACTERS = 12


class Display:
    """A `Log` whose events wait for `draw`, so that a stalled terminal holds up nothing else."""

    def __init__(self, console: Console) -> None:
        self._events: deque[Text] = deque(maxlen=_MAX_WAITING_EVENTS)
        self._live = Live(console=console, auto_refresh=False, transient=True)

    def info(self, event: str, **fields: Any) -> None:
        if event not in _LEFT_OUT:
            self._add(event, "bold", fields)

    def warning(self, event: str, **fields: Any) -> None:
        self._add(event, "bold yellow", fields)

    def error(self, event: str, **fields: Any) -> None:
        self._add(event, "bold red", fields)

    def draw(self, slots: Sequence[Slot], totals: str = "") -> None:
        if not self._live.is_started:
            self._live.start()
            # Rich hides the cursor, which would stay hidden if the fleet were killed.
            self._live.console.show_cursor()
        table = slot_table(slots, datetime.now(UTC))
        self._live.update(Group("", table, _line(totals)), refresh=True)
        self._print_events()

    def close(self) -> None:
        with suppress(OSError):  # The terminal may have been closed.
            self._live.stop()
            self._print_events()

    def _add(self, event: str, style: str, fields: dict[str, Any]) -> None:
        line = Text.assemble((time.strftime("%H:%M:%S "), "dim"), (event, style))
        for name, value in fields.items():
            if value is not None and value is not False:
                shown = _line(value[:_COMMIT_CHARACTERS] if name == "commit" else str(value))
                shown.truncate(_FIELD_CHARACTERS, overflow="ellipsis")
                line += Text.assemble((f" {name}=", "dim"), shown)
        self._events.append(line)

    def _print_events(self) -> None:
        if events := [self._events.popleft() for _ in range(len(self._events))]:
            self._live.console.print(Text("\n").join(events))


def slot_table(slots: Sequence[Slot], now: datetime) -> Table:
    table = Table(box=None, expand=True, pad_edge=False, header_style="dim")
    table.add_column("slot", no_wrap=True)
    table.add_column("state", no_wrap=True)
    table.add_column("task", no_wrap=True, ratio=2)
    table.add_column("time", no_wrap=True, justify="right")
    table.add_column("last activity", no_wrap=True, ratio=3)
    table.add_column("tokens", no_wrap=True, justify="right")
    table.add_column("cost", no_wrap=True, justify="right")
    for slot in slots:
        table.add_row(
            _line(f"{slot.actor} {slot.agent or ''}"),
            _line(slot.state),
            _line(f"{slot.task_id or ''} {slot.title or ''}"),
            _duration(_age(slot.since, now)),
            _activity(slot, now),
            f"{slot.tokens:,}" if slot.tokens else "",
            "" if slot.cost is None else f"${slot.cost:,.2f}",
            style=None if slot.task_id else "dim",
        )
    return table


def _activity(slot: Slot, now: datetime) -> Text:
    activity = _line(slot.activity or "")
    if slot.active_at and (seconds := _age(slot.active_at, now)) >= _QUIET_SECONDS:
        return Text.assemble((f"{_duration(seconds)} ago ", "yellow"), activity)
    return activity


def _line(text: str) -> Text:
    """Rich reads markup and emoji codes in a `str`, but not in a `Text`."""
    return Text(harmless(" ".join(text.split())))


def _age(timestamp: str, now: datetime) -> int:
    return max(int((now - datetime.fromisoformat(timestamp)).total_seconds()), 0)


def _duration(seconds: int) -> str:
    minutes, hours = seconds // 60 % 60, seconds // 3600
    return f"{hours}:{minutes:02}:{seconds % 60:02}" if hours else f"{minutes}:{seconds % 60:02}"
