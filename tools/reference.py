"""Write docs/commands.md from the definitions: `make docs`."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, get_args

import click
import msgspec

from soda_state.cli import SHORTCUTS, WRITTEN, cli
from soda_state.commands.base import KINDS, Query, Request, Result, result_type
from soda_state.commands.fields import Field, fields_of
from soda_state.commands.subjects import NOUNS
from soda_state.settings import Settings

PAGE = Path(__file__).parent.parent / "docs" / "commands.md"

_INTRODUCTION = """\
# Commands

<!-- Generated from the definitions by `make docs`. -->

Each kind below is a class in `soda_state.commands`, a subcommand (`run.start` is
`soda-state run start`), an envelope for `soda-state call`, an MCP tool and an HTTP route. A field
is also a flag (`spec_path` is `--spec-path`); one in **bold** is required. [Using it](using.md)
describes what they all share, and the error codes.
"""
_TYPES = {str: "text", int: "integer", float: "number", bool: "boolean"}


def offered() -> list[type[Request[Any]]]:
    return [KINDS[kind] for kind in sorted(KINDS) if not KINDS[kind].internal]


def subcommand(words: str) -> click.Command:
    command: Any = cli
    for word in words.split():
        command = command.get_command(click.Context(command), word)
    assert isinstance(command, click.Command), words
    return command


def results_within(hint: object) -> Iterator[type[Result]]:
    """A result type, and those that it is made of."""
    if isinstance(hint, type) and issubclass(hint, Result):
        yield hint
        for field in msgspec.structs.fields(hint):
            yield from results_within(field.type)
    for argument in get_args(hint):
        yield from results_within(argument)


def page() -> str:
    parts = [_INTRODUCTION, " · ".join(f"[{noun}](#{noun})" for noun in NOUNS) + "\n"]
    for noun, requests in groupby(offered(), lambda request: request.kind.partition(".")[0]):
        parts += [f"## {noun}\n\n{NOUNS[noun]}\n", *map(_request, requests)]
        if noun == "settings":
            parts += ["### The settings\n", _fields(fields_of(Settings))]
    parts += ["## Only on the command line\n", _table(("Command", "What it does"), _written())]
    parts += ["## Results\n", _table(("Result", "Fields", "Notes"), _results())]
    return "\n".join(parts)


def _request(request: type[Request[Any]]) -> str:
    notes = [
        "query" if issubclass(request, Query) else "command",
        f"`{request.__name__}` gives `{result_type(request).__name__}`",
        *(["destructive"] if request.destructive else []),
        *(["not for remote callers"] if request.local_only else []),
    ]
    head = f"### {request.kind}\n\n{_prose(request)}\n\n*{' · '.join(notes)}*\n"
    return f"{head}\n{_fields(fields_of(request))}" if fields_of(request) else head


def _fields(fields: list[Field]) -> str:
    def row(field: Field) -> tuple[str, ...]:
        kind = ", ".join(f"`{choice}`" for choice in field.choices) or _TYPES.get(
            field.type, "object"
        )
        default = "" if field.default in (None, "", 0) else f" By default {field.default}."
        name = f"**`{field.name}`**" if field.required else f"`{field.name}`"
        return name, f"list of {kind}" if field.many else kind, field.description + default

    return _table(("Field", "Type", "Meaning"), [row(field) for field in fields])


def _written() -> list[tuple[str, ...]]:
    said = {words: subcommand(words).get_short_help_str(200) for words in WRITTEN}
    said |= {words: f"Short for `{kind}`." for words, kind in SHORTCUTS.items()}
    return [(f"`soda-state {words}`", said[words]) for words in sorted(said)]


def _results() -> list[tuple[str, ...]]:
    found = {r.__name__: r for request in offered() for r in results_within(result_type(request))}
    return [
        (f"`{name}`", ", ".join(f"`{field}`" for field in result.__struct_fields__), _prose(result))
        for name, result in sorted(found.items())
    ]


def _prose(definition: type) -> str:
    return " ".join((vars(definition).get("__doc__") or "").split())


def _table(heads: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = [heads, ("---",) * len(heads), *rows]
    return "".join(
        "| " + " | ".join(c.replace("|", r"\|") for c in line) + " |\n" for line in lines
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
