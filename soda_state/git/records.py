"""A three-way merge of JSON Lines files, in which each line is one record with an `id`."""

import codecs

import msgspec


class _Record(msgspec.Struct):
    id: str


def combine_records(base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bool]:
    """Take each record that only they changed. Also gives whether both changed one: ours wins."""
    old, own, new = _records(base), _records(ours), _records(theirs)
    combined, clashes = dict(own), False
    for key in {**old, **new}:
        if new.get(key) in (old.get(key), own.get(key)):
            continue
        if own.get(key) == old.get(key):
            combined[key] = new.get(key, [])
        else:
            clashes = True
    if combined == own:
        return ours, clashes
    return b"".join(line + b"\n" for lines in combined.values() for line in lines), clashes


def _records(content: bytes) -> dict[str | bytes, list[bytes]]:
    """Nothing is dropped: twins stay together, and a line with no id stands for itself."""
    records: dict[str | bytes, list[bytes]] = {}
    for line in filter(bytes.strip, content.removeprefix(codecs.BOM_UTF8).splitlines()):
        try:
            key: str | bytes = msgspec.json.decode(line, type=_Record).id
        except (ValueError, RecursionError):
            key = line
        records.setdefault(key, []).append(line)
    return records
