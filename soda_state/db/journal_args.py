"""What the journal keeps of a command's arguments: the start of long text, and no conversation."""

from typing import Any

import msgspec

from soda_state.queue.message import Envelope

_WHOLE_BYTES = 512  # Arguments up to this size are stored as they came, with no decoding.
_TEXT_CHARACTERS, _ITEMS, _DEPTH = 200, 20, 3
_LINE_CHARACTERS = 200
_CUT = "…"


class _ThreadOnly(msgspec.Struct):
    thread_id: str


_decode_thread = msgspec.msgpack.Decoder(_ThreadOnly).decode


def shorten(envelope: Envelope) -> bytearray:
    """As MessagePack, which the command's handler has read. sqlite3 binds a bytearray fastest."""
    if envelope.kind == "thread.save":
        return bytearray(msgspec.msgpack.encode(_decode_thread(envelope.args)))
    if len(envelope.args) <= _WHOLE_BYTES:
        return bytearray(envelope.args)
    return bytearray(msgspec.msgpack.encode(_cut(read(envelope.args), _DEPTH)))


def read(stored: bytes | msgspec.Raw | None) -> Any:
    return msgspec.msgpack.decode(stored) if stored else None


def as_line(args: dict[str, Any]) -> str:
    """Such as `task_id="i-1a2b" reason="It leaks"`."""
    line = " ".join(f"{name}={msgspec.json.encode(v).decode()}" for name, v in args.items())
    return _cut_text(line, _LINE_CHARACTERS)


def _cut(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return _cut_text(value, _TEXT_CHARACTERS)
    if isinstance(value, list) and depth:
        return [_cut(item, depth - 1) for item in value[:_ITEMS]] + [_CUT] * (len(value) > _ITEMS)
    if isinstance(value, dict) and depth:
        kept = {_cut(key, 0): _cut(item, depth - 1) for key, item in [*value.items()][:_ITEMS]}
        return kept | {_CUT: _CUT} if len(value) > _ITEMS else kept
    return value if isinstance(value, int | float | None) else _CUT


def _cut_text(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[:characters] + _CUT
