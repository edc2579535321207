"""Results for people: a line for each field, and a table for each list of results."""

import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import click
import msgspec

from soda_state.commands.base import Result
from soda_state.commands.receipt import Problem
from soda_state.system.terminal import harmless

_CELL_CHARACTERS = 120
_COMMIT_CHARACTERS = 12
# For commands whose result alone would not say what they did.
_SUMMARIES = {
    "message.ack": "Acknowledged {message_ids}",
    "run.abort": "Aborted run {id}",
    "run.finish": "Finished run {id} as {status}",
    "run.pause": "Paused run {id}",
    "run.resume": "Resumed run {id}",
    "run.start": "Started run {id}",
    "task.block": "Blocked {id}: {title}",
    "task.close": "Closed {id}: {title}",
    "task.create": "Created {id}: {title}",
    "task.hand_back": "Handed back {id}: {title}",
    "task.release": "Released {id}: {title}",
    "task.reopen": "Reopened {id}: {title}",
    "task.request_changes": "Sent back {id}: {title}",
    "task.request_review": "Asked for a review of {id}: {title}",
    "task.unblock": "Unblocked {id}: {title}",
    "task.unlink": "Removed the link: {source} {type} {target}",
}


def show(result: Result, kind: str | None = None) -> None:
    fields = msgspec.structs.asdict(result)
    if summary := _SUMMARIES.get(kind or ""):
        click.echo(summary.format_map({name: _cell(name, v) for name, v in fields.items()}))
        return
    if (text := result.as_text()) is not None:
        click.echo(harmless(text), nl=bool(text) and not text.endswith("\n"))
        if footnote := result.footnote():
            click.echo(footnote, err=True)
        return
    _show_fields(fields)


def _show_fields(fields: dict[str, Any]) -> None:
    tables = {name: value for name, value in fields.items() if _is_table(value)}
    plain = {n: v for n, v in fields.items() if n not in tables and v is not None}
    if list(fields.values()) in ([], [[]]):
        click.echo("none" if fields else "done")
        return
    if len(tables) == 1 and list(plain) == ["total"]:
        (rows,) = tables.values()
        show_table(rows)
        if len(rows) < plain["total"]:
            click.echo(f"{len(rows)} of {plain['total']}")
        return
    width = max(map(len, plain), default=0)
    for name, value in plain.items():
        text = _cell(name, value) if name.endswith("_at") else _text(value)
        lines = text.rstrip("\n").replace("\n", "\n" + " " * (width + 2))
        click.echo(f"{name:{width}}  {lines}".rstrip())
    for position, (name, rows) in enumerate(tables.items()):
        if len(fields) > 1:
            click.echo(f"\n{name}" if plain or position else name)
        show_table(rows)


def show_table(rows: Sequence[Result]) -> None:
    """Rich takes a millisecond for each row, so it draws only a table that must be wrapped."""
    names = rows[0].columns or rows[0].__struct_fields__
    cells = {name: [_cell(name, getattr(row, name)) for row in rows] for name in names}
    cells = {name: column for name, column in cells.items() if any(column)}
    head, *body = _aligned(cells)
    width = _width(head)
    rule = "─" if sys.stdout.encoding.lower().startswith("utf") else "-"
    lines = [head, rule * width, *body]
    if sys.stdout.isatty():
        import shutil

        if width > shutil.get_terminal_size().columns:
            lines = _wrapped(cells)
        elif os.environ.get("TERM") != "dumb":
            lines[0] = click.style(head.rstrip(), bold=True)
    click.echo("\n".join(line.rstrip() for line in lines))


def _aligned(cells: dict[str, list[str]]) -> list[str]:
    columns = []
    for name, column in cells.items():
        measured = [(cell, _width(cell)) for cell in (name, *column)]
        widest = max(width for _, width in measured)
        columns.append([cell + " " * (widest - width) for cell, width in measured])
    return ["   ".join(line) for line in zip(*columns, strict=True)] or [""]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrapped(cells: dict[str, list[str]]) -> list[str]:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, column in cells.items():
        is_prose = any(" " in cell for cell in column) and not name.endswith("_at")
        table.add_column(name, overflow="fold", no_wrap=not is_prose)
    for line in zip(*cells.values(), strict=True):
        table.add_row(*map(Text, line))
    console = Console(highlight=False)
    with console.capture() as drawn:
        console.print(table)
    return drawn.get().splitlines()


def _is_table(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Result)


def _cell(name: str, value: object) -> str:
    text = "" if value in (None, []) else " ".join(_text(value)[: 4 * _CELL_CHARACTERS].split())
    if name.endswith("_at"):
        return re.sub(r"T([\d:]+)(\.\d+)?", r" \1", text)
    if name == "commit":
        return text[:_COMMIT_CHARACTERS]
    if name == "seconds" and isinstance(value, float):
        return f"{value:.0f}"
    return text if len(text) <= _CELL_CHARACTERS else text[: _CELL_CHARACTERS - 1] + "…"


def _text(value: object) -> str:
    if isinstance(value, Problem):
        return harmless(f"{value.code}: {value.message}")
    if isinstance(value, Result):
        fields = msgspec.structs.asdict(value).items()
        parts = (f"{name}: {_text(v)}" for name, v in fields if v not in (None, [], ""))
        return harmless(value.as_text() or "") or "\n".join(parts)
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "none"
    if isinstance(value, dict):
        return harmless(msgspec.json.encode(value).decode())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return harmless(str(value))
