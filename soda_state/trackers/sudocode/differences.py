"""Which lines of the JSONL files hold a change that the live tasks lack, and from which version.

Changes come in as differences, never as states. So a file that is merely old, as git leaves it
after a stash or a switch, takes nothing back.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from soda_state.trackers.sudocode import jsonl_codec, times
from soda_state.trackers.sudocode.entity import Kind, differences
from soda_state.trackers.sudocode.jsonl_file import Row
from soda_state.trackers.sudocode.merge.three_way import merge_entity
from soda_state.trackers.sudocode.versions import Versions

Rows = Mapping[str, Row]

_FOLLOWERS = {"updated_at", "closed_at", "archived_at"}  # These change along with another field.


class Difference(NamedTuple):
    """None stands for no line: the entity was created, or deleted."""

    base: Row | None
    theirs: Row | None


def between(base: Rows, theirs: Rows) -> dict[str, Difference]:
    pairs = {id: Difference(base.get(id), theirs.get(id)) for id in {**theirs, **base}}
    return {id: pair for id, pair in pairs.items() if pair.base != pair.theirs}


def of_commit(
    versions: Versions, fork: Rows, last: Rows, tip: Rows, *, is_deliberate: bool
) -> dict[str, Difference]:
    """What is new at a branch's `tip`, which shares history up to `fork` with the `last` one read.

    The tip's files are not `is_deliberate` if they are broken, or an old export that was committed
    late. What they lack or take back is then nobody's decision.
    """
    found = {}
    for id, (base, theirs) in between(fork, tip).items():
        if theirs == last.get(id):
            continue
        was = base and versions.find(id, base.line)
        now = theirs and versions.find(id, theirs.line)
        if theirs and not now:
            if id in last and _contains(base, last[id], theirs):  # A rebase has replayed it.
                base = last[id]
            found[id] = Difference(made_from(versions, theirs, base) or base, theirs)
        elif is_deliberate:
            is_revert = was and now and now.is_committed and now.generation < was.generation
            if is_revert or theirs is None:
                found[id] = Difference(base, theirs)
    return found


def of_working_file(
    versions: Versions, kind: Kind, head: Rows, file: Rows, *, is_whole: bool
) -> dict[str, Difference]:
    """What somebody changed in a file that is neither an export of ours nor from a commit."""
    generation, distance, present = versions.nearest_generation(kind, file)
    if len(between(head, file)) < distance:
        present = set(head)
    found = {}
    for id, theirs in file.items():
        if theirs != head.get(id) and not versions.find(id, theirs.line):
            known = [*versions.rows_of(id, kind, since=generation), *filter(None, [head.get(id)])]
            base = made_from(versions, theirs, head.get(id)) or nearest(known, theirs)
            found[id] = Difference(base, theirs)
    for id in sorted(present - file.keys()) if is_whole else ():
        # A stash that is popped on another branch lacks what only the first branch has committed.
        if id in head or not versions.was_committed(id):
            known = versions.rows_of(id, kind, since=generation)
            found[id] = Difference(known[-1] if known else head.get(id), None)
    return found


def made_from(versions: Versions, edited: Row, other: Row | None) -> Row | None:
    """The version that a line was edited from, which a hand edit tells by keeping `updated_at`."""
    entity = edited.entity
    stamp = times.standard(entity.updated_at)
    for row in (*versions.rows_of(entity.id, entity.kind), other):
        if row and row != edited and times.standard(row.entity.updated_at) == stamp:
            return row if row.entity.uuid in (None, entity.uuid) else None
    return None


def nearest(known: Sequence[Row], edited: Row) -> Row | None:
    """The first of the versions from which the fewest fields were changed, though at least one."""

    def distance(row: Row) -> float:
        return len(set(differences(row.entity, edited.entity)) - _FOLLOWERS) or float("inf")

    same_entity = (row for row in known if row.entity.uuid in (None, edited.entity.uuid))
    return min(same_entity, key=distance, default=None)


def _contains(base: Row | None, earlier: Row, later: Row) -> bool:
    """Whether `later` has every change that `earlier` made to `base`."""
    was, first, second = (jsonl_codec.load(r.line) if r else {} for r in (base, earlier, later))
    merged, conflicts = merge_entity(was, second, first)
    return merged == second and not conflicts
