"""Arguments as models and other programs send them, taken wherever the meaning is plain.

What is not plain is left as it came, for `parsing` to refuse by name.
"""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect

from soda_state.commands.base import Request
from soda_state.commands.parsing import Line, convert, decode_json, parse, request_type
from soda_state.errors import Rejected

_PRIORITY = re.compile(r"[Pp](\d)")  # As the snapshot prints it.
_type_info = cache(inspect.type_info)


def parse_leniently(kind: str, args: dict[str, Any] | None) -> Request[Any]:
    try:
        return parse(kind, args)
    except Rejected as error:
        if error.code != "invalid":
            raise
    return parse(kind, as_meant(args, request_type(kind)))


def read_envelope(fields: object) -> Line:
    with suppress(Rejected):
        return convert(fields, Line, "envelope field")
    return convert(as_meant(fields, Line), Line, "envelope field")


def as_meant(values: object, struct: type[msgspec.Struct]) -> Any:
    return _value(values, _type_info(struct))


def _value(value: object, wanted: inspect.Type) -> object:
    match wanted, value:
        case inspect.Metadata(type=inner), _:
            return _value(value, inner)
        case inspect.UnionType(types=(only, inspect.NoneType()) | (inspect.NoneType(), only)), _:
            return _value(value, only)
        case inspect.StrType(), int() if not isinstance(value, bool):
            return str(value)
        case inspect.IntType(), float() if value.is_integer():
            return int(value)
        case inspect.BoolType(), 0 | 1:
            return bool(value)
        case inspect.IntType() | inspect.FloatType() | inspect.BoolType(), str():
            return _decoded(value.lower(), wanted)
        case inspect.DictType() | inspect.StructType(), str():
            return _decoded(value, wanted)
        case inspect.ListType(), str() if value.lstrip().startswith("[") or value == "null":
            return _decoded(value, wanted)
        case inspect.ListType(), str() if "," in value:  # It may be one item, or several.
            return value
        case inspect.ListType(item_type=item), str() | int() | dict():
            return [_value(value, item)]
        case inspect.ListType(item_type=item), list():
            return [_value(each, item) for each in value]
        case inspect.StructType(), dict():
            return _fields(value, wanted)
    return value


def _decoded(text: str, wanted: inspect.Type) -> object:
    try:
        value = decode_json(text.encode())
    except ValueError:
        return text
    return text if isinstance(value, str) else _value(value, wanted)


def _fields(values: dict[str, object], struct: inspect.StructType) -> dict[str, object]:
    types = {field.encode_name: field.type for field in struct.fields}
    names = {_letters(name): name for name in types if name not in values}
    meant = {}
    for given, value in values.items():
        name = names.pop(_letters(given), given)
        if name == "priority" and isinstance(value, str) and (found := _PRIORITY.fullmatch(value)):
            value = found[1]
        if name not in types or (value := _value(value, types[name])) is not None:
            meant[name] = value
    return meant


def _letters(name: str) -> str:
    """The same for `task_id`, `taskId` and `task-id`."""
    return name.lower().replace("_", "").replace("-", "")
