"""Which lines of the JSONL files hold a change that the live tasks lack, and from which version.

Changes come in as differences, never as states. So a file that is merely old, as git leaves it
after a stash or a switch, takes nothing back.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from soda_state.trackers.sudocode import jsonl_codec, times
from soda_state.trackers.sudocode.entity import Entity, Kind, changed_fields
from soda_state.trackers.sudocode.jsonl_file import Row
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


class Steps(NamedTuple):
    """The lines of one entity that some commits added and removed, merges aside."""

    added: list[Row]
    removed: list[Row]


def of_commits(
    versions: Versions, fork: Rows, last: Rows, tip: Rows, steps: Mapping[str, Steps]
) -> tuple[dict[str, Difference], dict[str, Difference]]:
    """What is new at a branch's `tip`, which shares history up to `fork` with the `last` one read.

    Gives the edits, and apart from them what was deleted or taken back to an earlier version.
    """
    edits, taken_back = {}, {}
    for id in {**between(fork, tip), **steps}:
        theirs, (added, removed) = tip.get(id), steps.get(id, Steps([], []))
        now = theirs and versions.find(id, theirs.line)
        if theirs and not now:
            is_news = not is_remix(versions, theirs.entity) or any(
                not versions.find(id, row.line) and not is_remix(versions, row.entity)
                for row in added
            )
            if is_news and theirs != last.get(id):
                base = fork.get(id)
                if id in last and _contains(base, last[id], theirs):  # A rebase has replayed it.
                    base = last[id]
                base = (
                    made_from(versions, theirs, base) or _newest(versions, [*added, base]) or base
                )
                known = versions.rows_of(id, theirs.entity.kind)
                edits[id] = Difference(base or nearest(known, theirs), theirs)
        elif theirs is None:
            if base := _newest(versions, [*removed, fork.get(id)]):
                taken_back[id] = Difference(base, None)
        elif now and theirs in added and (now.is_committed or theirs in removed):
            base = _newest(versions, [theirs, *removed])
            taken_back |= {id: Difference(base, theirs)} if base != theirs else {}
    return edits, taken_back


def of_working_file(
    versions: Versions, kind: Kind, head: Rows, file: Rows, *, is_whole: bool, mixes_ages: bool
) -> dict[str, Difference]:
    """What somebody changed in a file that is neither an export of ours nor from a commit.

    In a file that `mixes_ages`, one recent line does not show that the others are recent too.
    """
    exported = (versions.find(id, row.line) for id, row in file.items() if row != head.get(id))
    since = max((version.generation for version in exported if version), default=0)
    generation, distance, present = versions.nearest_generation(kind, file, since)
    generation = 0 if mixes_ages else generation
    if len(between(head, file)) <= distance:
        present = set(head)
    found = {}
    for id, theirs in file.items():
        is_known = theirs == head.get(id) or versions.find(id, theirs.line)
        if not is_known and not is_remix(versions, theirs.entity):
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
        return len(set(changed_fields(row.entity, edited.entity)) - _FOLLOWERS) or float("inf")

    same_entity = (row for row in known if row.entity.uuid in (None, edited.entity.uuid))
    return min(same_entity, key=distance, default=None)


def is_remix(versions: Versions, entity: Entity) -> bool:
    """Whether git's merge driver made this out of versions that we know, so that it is no edit.

    The driver dates its result a millisecond after the newer side.
    """
    from soda_state.trackers.sudocode.merge.entities import AUTHOR

    known = [other.entity for other in versions.rows_of(entity.id, entity.kind)]
    stamp = times.standard(entity.updated_at)
    stamps = {times.standard(other.updated_at) for other in known}
    if stamp in stamps or not any(times.is_just_after(stamp, other) for other in stamps):
        return False
    for name in set(entity.__struct_fields__) - {"updated_at"}:
        value, earlier = getattr(entity, name), [getattr(other, name) for other in known]
        if isinstance(value, tuple):
            items = [item for item in value if getattr(item, "agent", None) != AUTHOR]
            if not all(any(item in others for others in earlier) for item in items):
                return False
        elif value not in earlier:
            return False
    return True


def _newest(versions: Versions, rows: Sequence[Row | None]) -> Row | None:
    """Of those that we know, the one that we wrote or read last."""
    found = [(versions.find(row.entity.id, row.line), row) for row in rows if row]
    known = [(version.generation, row) for version, row in found if version]
    return max(known, key=lambda pair: pair[0])[1] if known else None


def _contains(base: Row | None, earlier: Row, later: Row) -> bool:
    """Whether `later` has every change that `earlier` made to `base`."""
    from soda_state.trackers.sudocode.merge.three_way import merge_entity

    was, first, second = (jsonl_codec.load(r.line) if r else {} for r in (base, earlier, later))
    merged, conflicts = merge_entity(was, second, first)
    return merged == second and not conflicts
