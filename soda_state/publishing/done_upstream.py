"""Finding the tasks that a teammate has closed or landed, so that nobody here does them again.

Merging the tracker's files is not enough. There the newer change of a status wins, which may be our
own beginning of the task, and a teammate may push a landing without committing the tasks.
"""

import re
import time
from contextlib import suppress
from typing import NamedTuple

import msgspec

from soda_state.git.checkout import Checkout
from soda_state.git.status import TreeEntry, changes_between
from soda_state.system import clock
from soda_state.trackers.select import backend
from soda_state.trackers.sudocode import jsonl_file

# A squash indents its commits' messages, or leaves their trailers in the middle of its own.
_TRAILER = re.compile(r"^[ \t]*+(Task|Reverts-task): (\S+)[ \t\r]*$", re.MULTILINE)


class _Record(msgspec.Struct):
    id: str
    title: str = ""
    status: str = ""
    closed_at: str | None = None


class Done(NamedTuple):
    at: str
    title: str | None  # Only if upstream created it, since we may have given its id to another.


def find(repository: Checkout, ours: str, theirs: str) -> dict[str, Done]:
    fork, trackers = repository.line("merge-base", ours, theirs), backend(repository.ctx)
    changes = [
        change
        for change in changes_between(repository, fork, theirs)
        if change.path in trackers and change.path.endswith("issues.jsonl")
    ]
    before = _records(repository, [change.old for change in changes])
    after = _records(repository, [change.new for change in changes])
    done = {
        id: record.closed_at or ""
        for id, record in after.items()
        if record.status == "closed" and (id not in before or before[id].status != "closed")
    }
    paths = [change.path for change in changes]
    for id, (commit, at) in _landings(repository, ours, theirs).items():
        # If its line has changed since, or in the same squash, the file has the last word.
        since = (theirs, "--not", f"{commit}^@")
        later = ("log", "-1", "--format=%H", f'-G"{re.escape(id)}"', *since)
        if id not in done and not (id in after and repository.read(*later, "--", *paths)):
            done[id] = at
    created = after.keys() - before.keys()
    return {id: Done(done[id], after[id].title if id in created else None) for id in sorted(done)}


def _landings(repository: Checkout, ours: str, theirs: str) -> dict[str, tuple[str, str]]:
    """The commit and the time of each task that has landed there, and has not been reverted."""
    log = repository.log("%H %ct%n%B", "--reverse", "--topo-order", f"{ours}..{theirs}")
    landed: dict[str, tuple[str, str]] = {}
    for head, _, message in (entry.partition("\n") for entry in log):
        commit, _, seconds = head.partition(" ")
        if undone := re.findall(r"This reverts commit (\w+)", message):
            landed = {id: one for id, one in landed.items() if one[0] not in undone}
        for name, id in _TRAILER.findall(message):
            if name == "Task" and id.isprintable():
                landed[id] = commit, clock.timestamp(min(int(seconds or 0), time.time()))
            else:
                landed.pop(id, None)
    return landed


def _records(repository: Checkout, entries: list[TreeEntry]) -> dict[str, _Record]:
    """Both trackers have these fields. A damaged line is reported when the files are merged."""
    records = {}
    for entry in (entry for entry in entries if entry.is_file):
        for line in jsonl_file.split(repository.read("cat-file", "blob", entry.object)):
            with suppress(ValueError, RecursionError):
                record = msgspec.json.decode(line, type=_Record)
                records[record.id] = record
    return records
