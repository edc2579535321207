"""Refusing a write that would erase something. `trc` itself would do so and report success."""

import msgspec

from soda_state.errors import Failed
from soda_state.trackers.trace import database
from soda_state.trackers.trace.paths import Place
from soda_state.trackers.trace.records import Record, bad_line, numbered

_OR_EMBEDDED = "or change tracker with `soda-state tracker use sudocode`"


def check_place(place: Place) -> None:
    if not (place.root / ".git").exists():
        problem = f"Trace needs a git checkout, and {place.root} is none. Run `git init`"
    elif not place.name or not place.prefix:
        problem = (
            f"Trace cannot name the project in {place.root}, and would lose its issues. Put a "
            "letter from a to z in the folder's name"
        )
    elif place.name != place.prefix:
        problem = (
            f"Trace names this project both {place.name!r}, after its remote, and "
            f"{place.prefix!r}, after its folder, and would erase its issues. Rename the folder, "
            "write the remote's URL as https://… or git@…"
        )
    else:
        return
    raise Failed("bad_checkout", f"{problem}, {_OR_EMBEDDED}.")


def check_file(place: Place, content: bytes) -> None:
    """Before an import: what it would skip, and what it would do to another project."""
    elsewhere = database.filed_elsewhere(place)
    seen: dict[str, Record] = {}
    for number, line, record in numbered(content, place.file):
        if not place.keeps(record.id):
            raise Failed(
                "bad_checkout",
                f"Trace calls this project {place.name!r}, so it would erase {record.id!r:.100}, "
                f"on line {number} of {place.file}. Name the folder, and any remote, as the ids "
                "begin, or correct that line.",
            )
        if record.id in elsewhere:
            raise Failed(
                "bad_checkout",
                f"Trace's database in {place.home} files {record.id} under another checkout, as "
                "after a move or a copy, and would erase it here. Give this checkout its own with "
                "`soda-state tracker use trace --trace-home NEW_FOLDER`.",
            )
        if seen.setdefault(record.id, record) != record:
            raise bad_line(place.file, number, f"is a second {record.id}. Keep one of the two")
        if keys := _unknown_keys(msgspec.json.decode(line), msgspec.to_builtins(record)):
            problem = f"has the key {min(keys)!r:.100}, which Trace would erase. Remove it"
            raise bad_line(place.file, number, problem)


def check_import(place: Place, content: bytes, held: dict[str, Record]) -> None:
    """After it: whatever the reason, the database must now hold all that the file does."""
    for number, _, record in numbered(content, place.file):
        kept = held.get(record.id)
        if kept and _comparable(kept) == _comparable(record):
            continue
        dropped = [link for link in record.dependencies if kept and link not in kept.dependencies]
        problem = f"holds {record.id}, which Trace does not import as it is written. Correct it"
        if dropped:
            problem = (
                f"links to {dropped[0].depends_on_id!r:.100}, and Trace would erase that link. If "
                "that is another project's issue, run `trc list` there with TRACE_HOME="
                f"{place.home}; else remove the link"
            )
        raise bad_line(place.file, number, problem)


def _comparable(record: Record) -> Record:
    links, remarks = sorted(record.dependencies), sorted(record.comments)
    return msgspec.structs.replace(record, dependencies=links, comments=remarks)


def _unknown_keys(written: object, known: object) -> set[str]:
    if isinstance(written, dict) and isinstance(known, dict):
        inner = (_unknown_keys(written.get(key), value) for key, value in known.items())
        return (written.keys() - known.keys()).union(*inner)
    if isinstance(written, list) and isinstance(known, list):
        return set().union(*map(_unknown_keys, written, known))
    return set()
