"""Checks that refuse a write which would erase data. `trc` would do so and report success."""

import msgspec

from soda_state.errors import Failed
from soda_state.trackers.trace import database
from soda_state.trackers.trace.paths import TracePaths
from soda_state.trackers.trace.records import Record, bad_line, numbered

_OR_EMBEDDED = "or change tracker with `soda-state tracker use sudocode`"


def check_checkout(paths: TracePaths) -> None:
    if not (paths.root / ".git").exists():
        problem = f"Trace needs a git checkout, and {paths.root} is none. Run `git init`"
    elif not paths.name or not paths.prefix:
        problem = (
            f"Trace cannot name the project in {paths.root}, and would lose its issues. Put a "
            "letter from a to z in the folder's name"
        )
    elif paths.name != paths.prefix:
        problem = (
            f"Trace names this project both {paths.name!r}, after its remote, and "
            f"{paths.prefix!r}, after its folder, and would erase its issues. Rename the folder, "
            "write the remote's URL as https://… or git@…"
        )
    else:
        return
    raise Failed("bad_checkout", f"{problem}, {_OR_EMBEDDED}.")


def check_file(paths: TracePaths, content: bytes) -> None:
    """Before an import: refuse lines that it would skip, or take from another project."""
    elsewhere = database.ids_of_other_projects(paths)
    seen: dict[str, Record] = {}
    for number, line, record in numbered(content, paths.file):
        if not paths.keeps(record.id):
            raise Failed(
                "bad_checkout",
                f"Trace calls this project {paths.name!r}, so it would erase {record.id!r:.100}, "
                f"on line {number} of {paths.file}. Name the folder, and any remote, as the ids "
                "begin, or correct that line.",
            )
        if record.id in elsewhere:
            raise Failed(
                "bad_checkout",
                f"Trace's database in {paths.home} files {record.id} under another checkout, as "
                "after a move or a copy, and would erase it here. Give this checkout its own with "
                "`soda-state tracker use trace --trace-home NEW_FOLDER`.",
            )
        if seen.setdefault(record.id, record) != record:
            raise bad_line(paths.file, number, f"is a second {record.id}. Keep one of the two")
        if keys := _unknown_keys(msgspec.json.decode(line), msgspec.to_builtins(record)):
            problem = f"has the key {min(keys)!r:.100}, which Trace would erase. Remove it"
            raise bad_line(paths.file, number, problem)


def check_import(paths: TracePaths, content: bytes, stored: dict[str, Record]) -> None:
    """After an import: the database must hold everything that the file does."""
    for number, _, record in numbered(content, paths.file):
        kept = stored.get(record.id)
        if kept and _comparable(kept) == _comparable(record):
            continue
        dropped = [link for link in record.dependencies if kept and link not in kept.dependencies]
        problem = f"holds {record.id}, which Trace does not import as it is written. Correct it"
        if dropped:
            problem = (
                f"links to {dropped[0].depends_on_id!r:.100}, and Trace would erase that link. If "
                "that is another project's issue, run `trc list` there with TRACE_HOME="
                f"{paths.home}; else remove the link"
            )
        raise bad_line(paths.file, number, problem)


def _comparable(record: Record) -> Record:
    links, comments = sorted(record.dependencies), sorted(record.comments)
    return msgspec.structs.replace(record, dependencies=links, comments=comments)


def _unknown_keys(written: object, known: object) -> set[str]:
    if isinstance(written, dict) and isinstance(known, dict):
        inner = (_unknown_keys(written.get(key), value) for key, value in known.items())
        return (written.keys() - known.keys()).union(*inner)
    if isinstance(written, list) and isinstance(known, list):
        return set().union(*map(_unknown_keys, written, known))
    return set()
