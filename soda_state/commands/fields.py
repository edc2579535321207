"""A request's fields in plain terms, from which flags and reference pages are made."""

from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec


class Field(NamedTuple):
    name: str
    type: Any  # For a list, that of its items.
    description: str
    required: bool
    default: Any
    many: bool
    long: bool
    choices: tuple[str, ...]


@cache
def fields_of(struct: type[msgspec.Struct]) -> list[Field]:
    return [_describe(field) for field in msgspec.structs.fields(struct)]


def summary_of(struct: type[msgspec.Struct]) -> str:
    """The first paragraph of a definition's docstring, on one line."""
    return " ".join((struct.__doc__ or "").split("\n\n")[0].split())


def _describe(field: msgspec.structs.FieldInfo) -> Field:
    hint, description, many, long = field.type, "", False, False
    while (origin := get_origin(hint)) in (Annotated, Union, UnionType, list):
        hint, *rest = (argument for argument in get_args(hint) if argument is not NoneType)
        many |= origin is list
        for meta in rest if origin is Annotated else ():
            description = meta.description or description
            long |= bool(meta.extra and meta.extra.get("long"))
    choices = get_args(hint) if origin is Literal else ()
    default = None if field.default is msgspec.NODEFAULT else field.default
    base = str if choices else origin or hint
    return Field(field.name, base, description, field.required, default, many, long, choices)
