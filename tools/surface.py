"""Everything that programs may rely on, a fact a line.

Run as a module, this adds what is new to the listing. It never takes a line out.
"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import click
import msgspec

import soda_state
from soda_state import commands, testing
from soda_state import plugin as plugin_api
from soda_state.cli import cli
from soda_state.commands.base import KINDS, result_type
from soda_state.commands.fields import fields_of
from soda_state.errors import Code
from soda_state.settings import Settings
from soda_state.testing import plugin
from tools.reference import results_within

ROOT = Path(__file__).parent.parent
LISTING = ROOT / "tests" / "release" / "surface.txt"

# These classes also serve the built-in handlers, so only what docs/plugins.md describes is public.
PUBLIC_MEMBERS: dict[type, tuple[str, ...]] = {
    plugin_api.QueryContext: ("db", "actor", "now", "root", "warn"),
    plugin_api.CommandContext: ("intend", "recall", "run"),
    plugin_api.Effect: ("DATABASE", "EXTERNAL"),
    plugin_api.Command: (),
}


def listed() -> set[str]:
    return set(LISTING.read_text().splitlines()) if LISTING.exists() else set()


def current() -> set[str]:
    codes = (f"error {code}" for code in get_args(Code))
    return {*_names(), *_kinds(), *_flags(cli, "soda-state"), *_routes(), *codes}


def _names() -> Iterator[str]:
    yield from (f"name soda_state.commands.{name}" for name in commands.__all__)
    for module, names in (
        (soda_state, [*soda_state.__all__, "SodaSaver"]),
        (testing, testing.__all__),
        (plugin_api, plugin_api.__all__),
    ):
        for name in names:
            yield from _member(f"{module.__name__}.{name}", getattr(module, name))
    yield from (f"fixture {name}" for name in vars(plugin) if name.startswith("soda"))


def _member(path: str, value: Any) -> Iterator[str]:
    yield f"name {path}"
    if isinstance(value, type):
        for name in PUBLIC_MEMBERS.get(value, vars(value)):
            if name in inspect.get_annotations(value) and value in PUBLIC_MEMBERS:
                yield f"name {path}.{name}"
            elif not name.startswith("_"):
                yield from _member(f"{path}.{name}", getattr(value, name))
    elif inspect.isroutine(value):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            how = "by name" if parameter.kind is parameter.KEYWORD_ONLY else f"at {place}"
            if parameter.name != "self":
                yield f"argument {path} {parameter.name} {how}"


def _kinds() -> Iterator[str]:
    for kind, request in KINDS.items():
        required = [field.name for field in fields_of(request) if field.required]
        yield f"kind {kind} is {request.__name__}, and needs: {' '.join(required)}".rstrip()
        for place, field in enumerate(fields_of(request)):
            yield f"field {kind} {field.name} at {place}"
            yield from (f"choice {kind} {field.name} {choice}" for choice in field.choices)
        yield f"result of {kind} is {result_type(request).__name__}"
        for result in results_within(result_type(request)):
            for part in msgspec.structs.fields(result):
                yield f"result {result.__name__} {part.name}"
    yield from (f"setting {name}" for name in Settings.__struct_fields__)


def _flags(command: click.Command, words: str) -> Iterator[str]:
    yield f"command {words}"
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    for place, argument in enumerate(arguments):
        yield f"command {words} takes {(argument.name or '').removesuffix('_argument')} at {place}"
    for option in (p for p in command.params if p not in arguments):
        yield from (f"command {words} {flag}" for flag in (*option.opts, *option.secondary_opts))
    if isinstance(command, click.Group):
        ctx = click.Context(command)
        for name in command.list_commands(ctx):
            if found := command.get_command(ctx, name):
                yield from _flags(found, f"{words} {name}")


def _routes() -> Iterator[str]:
    from soda_state.web.routes import routes

    return (f"route {route}" for route in routes())


if __name__ == "__main__":
    LISTING.write_text("".join(f"{line}\n" for line in sorted(listed() | current())))
