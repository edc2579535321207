"""Requests as JSON: the envelopes that `soda-state call`, `submit` and HTTP take."""

import codecs
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from soda_state.client.client import Client
from soda_state.commands.base import MAX_COMMAND_BYTES, Request
from soda_state.commands.lenient import parse_leniently, read_envelope
from soda_state.commands.parsing import Line, decode_json, too_large
from soda_state.commands.receipt import Receipt
from soda_state.errors import Rejected

MAX_LINE_BYTES = 2 * MAX_COMMAND_BYTES  # JSON's escapes make text longer.
_CHUNK_BYTES = 1 << 20


class Overlong(NamedTuple):
    """The two ends of a line that was too long, and was passed over without being kept."""

    start: bytes
    end: bytes


def read_bounded_line(stream: BinaryIO) -> bytes | Overlong:
    """Empty at the end of the stream."""
    line = stream.readline(MAX_LINE_BYTES)
    if len(line) < MAX_LINE_BYTES or line.endswith(b"\n"):
        return line
    start, end = line[:_CHUNK_BYTES], line[-_CHUNK_BYTES:]
    while not end.endswith(b"\n") and (more := stream.readline(_CHUNK_BYTES)):
        end = end[-_CHUNK_BYTES:] + more
    return Overlong(start, end)


def read_request(data: bytes) -> tuple[Request[Any], Line] | Receipt:
    """The request in an envelope, or the receipt that rejects it."""
    fields = None
    try:
        line = read_envelope(fields := _decode(data))
    except Rejected as error:
        return Receipt.of_error(error, *_id_and_kind(fields))
    try:
        return parse_leniently(line.kind, line.args), line
    except Rejected as error:
        return Receipt.of_error(error, line.id, line.kind[:200])


def send_line(client: Client, data: bytes, *, wait: bool) -> Receipt:
    if isinstance(parsed := read_request(data), Receipt):
        return parsed
    request, line = parsed
    return client.send(request, id=line.id, actor=line.actor, wait=wait)


def send_lines(client: Client, stream: BinaryIO, *, wait: bool) -> Iterator[Receipt]:
    """A receipt for each line that is not blank, as soon as it is ready."""
    for number, line in enumerate(iter(lambda: read_bounded_line(stream), b""), 1):
        if isinstance(line, Overlong):
            receipt = Receipt.of_error(too_large(), None, None)
        elif not (data := line.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        elif number == 1 and data == b"[":
            # Going on would apply just the last item, which alone has no comma after it.
            message = "This is a JSON array. Send one envelope a line, as `jq -c '.[]'` prints."
            yield Receipt.of_error(Rejected("bad_json", message), None, None)
            return
        else:
            receipt = send_line(client, data, wait=wait)
        if receipt.error and receipt.id is None:
            receipt.error.message = f"Line {number}: {receipt.error.message}"
        yield receipt


def _decode(line: bytes) -> object:
    try:
        return decode_json(line)
    except ValueError as error:
        raise Rejected(
            "bad_json",
            f"This is not JSON in UTF-8 ({error}). Send one object a line, such as "
            '{"kind": "memory.append", "args": {"text": "..."}}.',
        ) from None


def _id_and_kind(fields: object) -> tuple[str | None, str | None]:
    """The id and kind of a faulty envelope, so that its sender can tell which one it was."""
    if not isinstance(fields, dict):
        return None, None
    id, kind = (v[:200] if isinstance(v := fields.get(k), str) else None for k in ("id", "kind"))
    return id, kind
