"""Long values as Merkle trees of chunks, so that a thread stores repeated data only once.

A serialised value is split where its MessagePack items end, without decoding them, and each chunk
is stored under its digest. Runs of digests are chunks in turn, until few are left. So a new message
costs that message and a few short runs, whichever channel, write or subgraph repeats the rest.

A digest's first byte is its height in the tree. A stored chunk has all its descendants stored. The
table of chunks, and the command's field for them, are named `pieces`.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256

import msgspec

from soda_state.contrib.langgraph.commands import Value
from soda_state.contrib.langgraph.store.database import CorruptStore

Chunks = dict[bytes, bytes]

_DIGEST_BYTES = 16
_INLINE_BYTES = 1024  # A value up to this size stays in its row.
_SMALL_BYTES, _LARGE_BYTES = 128, 2048  # Smaller items are joined, and larger ones split.
_MAX_DEPTH = 12
_USUAL_RUN, _LONGEST_RUN = 8, 32
_LOOKUPS_AT_ONCE = 512

# MessagePack's first bytes, with the size of the header that each begins.
_ARRAYS = dict.fromkeys(range(0x90, 0xA0), 1) | {0xDC: 3, 0xDD: 5}
_MAPS = dict.fromkeys(range(0x80, 0x90), 1) | {0xDE: 3, 0xDF: 5}
_EXTENSIONS = {0xC8: 4, 0xC9: 6}
_STRINGS = {0xC5: 3, 0xC6: 5, 0xDA: 3, 0xDB: 5}
_HEADER_BYTES = _ARRAYS | _MAPS | _EXTENSIONS | _STRINGS

_raw_items = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode


def split(serialised: tuple[str, bytes], chunks: Chunks) -> Value:
    """Split these bytes, add the chunks to `chunks`, and return the value that refers to them."""
    type_name, data = serialised[0], bytes(serialised[1])
    if len(data) <= _INLINE_BYTES:
        return Value(type_name, data)
    # The header holds a length, which changes even when the beginning does not.
    header, *parts = _parts(data, _MAX_DEPTH if type_name == "msgpack" else 0)
    level, height = list(_joined(parts)), 0
    while True:
        digests = [_digest(chunk, height) for chunk in level]
        chunks.update(zip(digests, level, strict=True))
        if len(digests) <= _LONGEST_RUN:
            return Value(type_name, header, b"".join(digests))
        level, height = list(_runs(digests)), height + 1


def join(db: sqlite3.Connection, thread: str, value: Value) -> tuple[str, bytes]:
    """The inverse of `split`."""
    data = value.digests
    for height in range(data[0], -1, -1) if data else ():
        digests = _digests(data)
        found = _look_up(db, thread, digests, "data")
        if any(_digest(found.get(digest, b""), height) != digest for digest in digests):
            raise CorruptStore(f"part of thread {thread!r} is missing or altered")
        data = b"".join([found[digest] for digest in digests])
    return value.type, value.head + data


def unstored(
    db: sqlite3.Connection | None,
    thread: str,
    values: Iterable[Value],
    at_hand: Mapping[bytes, bytes],
) -> Chunks | None:
    """The chunks that the store lacks for these values, or None if one was not supplied either."""
    lacking: Chunks = {}
    wanted = _named_by(values)
    while wanted:
        if db is not None:
            wanted -= _look_up(db, thread, list(wanted), "x''").keys()
        if not wanted <= at_hand.keys():
            return None
        level = {digest: at_hand[digest] for digest in sorted(wanted)}
        lacking |= level
        wanted = _children(level) - lacking.keys()
    return lacking


def sweep(db: sqlite3.Connection, thread: str, values: Iterable[Value]) -> None:
    """Delete the thread's chunks that none of these values uses."""
    used: set[bytes] = set()
    level = _named_by(values)
    while level:
        used |= level
        branches = [digest for digest in level if digest[0]]
        level = _children(_look_up(db, thread, branches, "data")) - used
    rows = db.execute("SELECT rowid, digest FROM pieces WHERE thread = ?", (thread,))
    unused = [(rowid,) for rowid, digest in rows if digest not in used]
    db.executemany("DELETE FROM pieces WHERE rowid = ?", unused)


def _parts(data: bytes, depth: int) -> list[bytes]:
    """A header and what follows it, which add up to `data` whatever that is."""
    size = _HEADER_BYTES.get(data[0], 0) if depth else 0
    header, body = data[:size], data[size:]
    items = _items(header, body)
    if items is None:
        return [header, *(body[at : at + _LARGE_BYTES] for at in range(0, len(body), _LARGE_BYTES))]
    parts = [header]
    for item in items:
        parts += _parts(item, depth - 1) if len(item) > _LARGE_BYTES else (item,)
    return parts


def _items(header: bytes, body: bytes) -> list[bytes] | None:
    if not header or header[0] in _STRINGS:
        return None
    if header[0] in _EXTENSIONS:
        return [body]  # LangGraph's objects, which are MessagePack again.
    count = int.from_bytes(header[1:]) if header[1:] else header[0] & 0x0F
    try:
        as_array = b"\xdd" + (count * 2 if header[0] in _MAPS else count).to_bytes(4) + body
        return list(map(bytes, _raw_items(as_array)))
    except (ValueError, OverflowError, RecursionError):
        return None


def _joined(parts: list[bytes]) -> Iterator[bytes]:
    small = b""
    for part in parts:
        if small and (len(part) >= _SMALL_BYTES or len(small) >= _INLINE_BYTES):
            yield small
            small = b""
        if len(part) >= _SMALL_BYTES:
            yield part
        else:
            small += part
    if small:
        yield small


def _runs(digests: list[bytes]) -> Iterator[bytes]:
    """Content decides where a run ends, so an insertion or removal disturbs only its own."""
    start = 0
    for end, digest in enumerate(digests, 1):
        length = end - start
        is_boundary = length > 1 and digest[-1] % _USUAL_RUN == 0
        if is_boundary or length == _LONGEST_RUN or end == len(digests):
            yield b"".join(digests[start:end])
            start = end


def _digest(chunk: bytes, height: int) -> bytes:
    return height.to_bytes() + sha256(chunk).digest()[1:_DIGEST_BYTES]


def _digests(run: bytes) -> list[bytes]:
    return [run[at : at + _DIGEST_BYTES] for at in range(0, len(run), _DIGEST_BYTES)]


def _named_by(values: Iterable[Value]) -> set[bytes]:
    return {digest for value in values for digest in _digests(value.digests)}


def _children(chunks: Chunks) -> set[bytes]:
    return {child for digest, run in chunks.items() if digest[0] for child in _digests(run)}


def _look_up(db: sqlite3.Connection, thread: str, digests: list[bytes], column: str) -> Chunks:
    found: Chunks = {}
    for start in range(0, len(digests), _LOOKUPS_AT_ONCE):
        some = digests[start : start + _LOOKUPS_AT_ONCE]
        some += some[:1] * (-len(some) % _USUAL_RUN)  # Few lengths, so few statements to prepare.
        marks = ",".join("?" * len(some))
        select = f"SELECT digest, CAST({column} AS BLOB) FROM pieces WHERE thread = ? AND digest IN"
        found.update(db.execute(f"{select} ({marks})", (thread, *some)))
    return found
