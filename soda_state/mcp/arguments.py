"""Reading a tool's arguments as a request, and the few that are for the server itself."""

from typing import Any

import msgspec

from soda_state.commands.base import Request
from soda_state.commands.fields import fields_of
from soda_state.commands.lenient import as_meant, parse_leniently
from soda_state.commands.parsing import check_label, convert

_OF_CLIENTS = ("wait_for_previous",)  # Gemini CLI adds this to every tool, and passes it on.


class Options(msgspec.Struct):
    id: str | None = None
    actor: str | None = None
    json: bool = False


def without_clients_own(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in _OF_CLIENTS}


def read_arguments(
    request: type[Request[Any]], arguments: dict[str, Any]
) -> tuple[Request[Any], Options]:
    args = dict(arguments)
    names = (name for name in Options.__struct_fields__ if name not in request.__struct_fields__)
    given = {name: value for name in names if (value := args.pop(name, "")) != ""}
    options = convert(as_meant(given, Options), Options, "argument")
    for name in ("id", "actor"):
        if (label := getattr(options, name)) is not None:
            check_label(name, label)
    if not request.destructive:  # There, a default could remove what was not meant.
        args = {n: value for n, value in args.items() if value != "" or _takes_blank(request, n)}
    return parse_leniently(request.kind, args), options


def _takes_blank(request: type[Request[Any]], name: str) -> bool:
    """Some models fill in every optional argument, with an empty text for "none"."""
    if not any(field.name == name and not field.required for field in fields_of(request)):
        return True
    wanted = next(field.type for field in msgspec.structs.fields(request) if field.name == name)
    try:
        msgspec.convert("", wanted)
    except msgspec.ValidationError:
        return False
    return True
