"""Turning what callers send into typed requests, or into one message that says what to correct."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any, TypeVar

import msgspec

from soda_state.commands import plugins
from soda_state.commands.base import KINDS, MAX_COMMAND_BYTES, MAX_NESTING, MAX_VALUES, Request
from soda_state.errors import Rejected

S = TypeVar("S", bound=msgspec.Struct)
Label = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
_CHUNK_BYTES = 1 << 16


def _path_as_text(value: object) -> str:
    if not isinstance(value, os.PathLike):
        raise TypeError(f"a {type(value).__name__} cannot be sent")
    return os.fsdecode(value)


_encode = msgspec.msgpack.Encoder(order="sorted", enc_hook=_path_as_text).encode


class Line(msgspec.Struct, forbid_unknown_fields=True):
    """A request as other programs write it: one line of JSON, or the body of an HTTP request."""

    kind: str
    args: dict[str, Any] | None = None
    id: Label | None = None
    actor: Label | None = None


def decode_json(data: bytes) -> Any:
    """Raises `Rejected` if it holds too much, and `ValueError` if it is not JSON."""
    check_value_count(data)
    try:
        return msgspec.json.decode(data)
    except RecursionError:
        raise too_deep() from None


def check_value_count(data: bytes) -> None:
    """Before JSON is decoded, since the three bytes of `[],` take seventy as an object."""
    if _count_values(data) <= MAX_VALUES:
        return
    data, count, in_string = data.replace(b"\\\\", b"").replace(b'\\"', b""), 0, False
    for start in range(0, len(data), _CHUNK_BYTES):
        pieces = data[start : start + _CHUNK_BYTES].split(b'"')
        count += _count_values(b"".join(pieces[in_string::2]))
        in_string ^= len(pieces) % 2 == 0
        if count > MAX_VALUES:
            raise Rejected(
                "too_large", f"A command may hold {MAX_VALUES:,} values at most. Send it in parts."
            )


def _count_values(data: bytes) -> int:
    return sum(map(data.count, b",[{"))


def request_type(kind: str) -> type[Request[Any]]:
    found = KINDS.get(kind) or KINDS.get(kind.strip().lower())
    if found is None:
        hint = suggest(kind, KINDS) or " `soda-state --help` lists them."
        for name, reason in plugins.broken.items():
            hint += f" The plugin {name} cannot be imported ({reason})."
        raise Rejected("unknown_kind", f"There is no command kind {kind[:80]!r}.{hint}")
    return found


def parse(kind: str, args: dict[str, Any] | None) -> Request[Any]:
    check_nesting(args)
    return convert(args or {}, request_type(kind), f"{kind} field")


def encode_args(request: Request[Any]) -> bytes:
    """Check a request, which Python does not do when it is built, and give its canonical bytes."""
    if not isinstance(request, Request) or not hasattr(request, "kind"):
        raise Rejected("invalid", f"Expected one of soda_state.commands, not {type(request)}.")
    try:
        args = _encode(request)
        if len(args) > MAX_COMMAND_BYTES:
            raise too_large()
        try:
            checked = _decoder(request.kind).decode(args)
        except msgspec.ValidationError:
            checked = parse(request.kind, msgspec.msgpack.decode(args))
        return _encode(checked)
    except RecursionError:
        raise too_deep() from None
    except (TypeError, OverflowError, UnicodeError) as error:
        raise _unencodable(request, error) from None


def decode_args(kind: str, args: bytes | msgspec.Raw) -> Request[Any]:
    try:
        return _decoder(kind).decode(args)
    except msgspec.ValidationError as error:
        raise Rejected("invalid", f"Bad {kind} arguments: {error}.") from None


def convert(values: Any, struct: type[S], noun: str) -> S:
    """`values` as a `struct`. Null means "left out", and a choice may be in any letter case."""
    try:
        return msgspec.convert(values, struct)
    except msgspec.ValidationError as error:
        if not isinstance(values, dict):
            raise Rejected("invalid", f"Expected a JSON object, not {values!r:.80}.") from None
        choices, known = _choices(struct), struct.__struct_fields__
        given = ((k, v) for k, v in values.items() if v is not None or k not in known)
        tidied = {k: _tidy(v) if k in choices else v for k, v in given}
        if tidied != values:
            return convert(tidied, struct, noun)
        raise Rejected("invalid", _explain(str(error), values, struct, noun)) from None


def suggest(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(word[:80].lower(), list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def check_label(name: str, value: object) -> None:
    """Ids and actors appear in logs and tables, so they are short and hold no control codes."""
    if not (isinstance(value, str) and 0 < len(value) <= 200 and value.isprintable()):
        raise Rejected("invalid", f"The {name} must be 1 to 200 printable characters.")


def check_nesting(value: object, depth: int = 0) -> None:
    if isinstance(value, dict | list | tuple):
        if depth >= MAX_NESTING:
            raise too_deep()
        for item in value.values() if isinstance(value, dict) else value:
            check_nesting(item, depth + 1)


def too_deep() -> Rejected:
    return Rejected("too_large", f"Values may be nested {MAX_NESTING} deep at most. Flatten them.")


def too_large() -> Rejected:
    return Rejected(
        "too_large",
        f"A command may be {MAX_COMMAND_BYTES >> 20} MiB at most. Save the text to a file and send "
        "its path, as with output_path.",
    )


@lru_cache(maxsize=256)
def _decoder(kind: str) -> "msgspec.msgpack.Decoder[Request[Any]]":
    return msgspec.msgpack.Decoder(request_type(kind))


def _tidy(choice: object) -> object:
    if isinstance(choice, list):
        return [_tidy(item) for item in choice]
    return re.sub(r"[ -]", "_", choice.strip().lower()) if isinstance(choice, str) else choice


def _choices(struct: type[msgspec.Struct]) -> dict[str, tuple[str, ...]]:
    from soda_state.commands.fields import fields_of

    return {field.name: field.choices for field in fields_of(struct) if field.choices}


def _explain(error: str, values: dict[str, Any], struct: type[msgspec.Struct], noun: str) -> str:
    known = struct.__struct_fields__
    if unknown := next((str(name) for name in values if name not in known), None):
        hint = suggest(unknown, known) or f" There are: {', '.join(known) or 'none'}."
        return f"There is no {noun} {unknown[:80]!r}.{hint}"
    problem, _, place = error.rpartition(" - at `$.")
    if not problem:
        missing = re.search(r"missing required field `(\w+)`", error)
        return f"The {noun} {missing[1]!r} is required." if missing else f"Bad {noun}: {error}."
    name = place.rstrip("`")
    if nested := re.search(r"unknown field `(.*)`", problem):
        from soda_state.commands.fields import fields_of

        item = {field.name: field.type for field in fields_of(struct)}.get(name.partition("[")[0])
        if item and hasattr(item, "__struct_fields__"):
            return _explain(problem, {nested[1]: None}, item, f"{name} field")
    if choices := _choices(struct).get(name.partition("[")[0]):
        return f"The {noun} {name!r} must be one of: {', '.join(choices)}."
    if r"regex '\\S'" in problem:
        return f"The {noun} {name!r} must not be blank."
    return f"The {noun} {name!r} is wrong: {problem[0].lower()}{problem[1:200]}."


def _unencodable(request: Request[Any], error: Exception) -> Rejected:
    reason = "it is not valid Unicode" if isinstance(error, UnicodeError) else error
    for name, value in msgspec.structs.asdict(request).items():
        try:
            _encode(value)
        except (TypeError, OverflowError, UnicodeError):
            return Rejected("invalid", f"The {request.kind} field {name!r} is wrong: {reason}.")
    return Rejected("invalid", f"Bad {request.kind} arguments: {reason}.")
