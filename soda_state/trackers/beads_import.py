"""Bringing a Beads export into the embedded tracker. Importing it again changes nothing."""

from collections import defaultdict

from soda_state.commands.embedded import ImportNote, ImportReport
from soda_state.errors import Rejected
from soda_state.trackers import beads
from soda_state.trackers.graph import refuse_cycle
from soda_state.trackers.sudocode import times
from soda_state.trackers.sudocode.entity import Edge, Entity, collated
from soda_state.trackers.sudocode.tracker import EmbeddedTracker

_PARENT = "parent-child"
_EDGE_TYPES = {
    "blocks": "depends-on",  # Beads keeps it on the issue that waits.
    "conditional-blocks": "depends-on",
    "waits-for": "depends-on",
    "related": "related",
    "relates-to": "related",
    "discovered-from": "discovered-from",
}
_EXAMPLES = 5


class BeadsImport:
    def __init__(self, tracker: EmbeddedTracker, now: str) -> None:
        self._tracker, self._now = tracker, now
        self._entities, self._put = tracker.store, tracker.store.put
        self._notes: beads.Notes = defaultdict(list)

    def run(self, export: str) -> ImportReport:
        found = beads.read_export(export, self._notes)
        issues = [issue for issue in found if issue.status != "tombstone"]
        for issue in found:
            if issue.status == "tombstone" and issue.id in self._entities:
                self._notes["deleted in Beads, but imported earlier: kept"].append(issue.id)
        before = {issue.id: self._entities.get(issue.id) for issue in issues}
        taken = [issue for issue in issues if self._store(issue, before)]
        for issue in taken:
            for dependency in issue.dependencies:
                self._link(issue.id, dependency.type.replace("_", "-"), dependency.depends_on_id)
        for issue in taken:  # A dotted id names its parent too.
            parent = issue.id.rpartition(".")[0]
            if parent in before and self._entities[issue.id].parent_id is None:
                self._link(issue.id, _PARENT, parent)
        changed = [id for id, old in before.items() if self._entities[id] != old]
        for issue_id in changed:
            self._tracker.observe(before[issue_id], self._entities[issue_id])
        created = sum(old is None for old in before.values())
        return ImportReport(
            created=created,
            updated=len(changed) - created,
            unchanged=len(issues) - len(changed),
            tombstones=len(found) - len(issues),
            notes=[
                ImportNote(note, len(ids), ids[:_EXAMPLES])
                for note, ids in sorted(self._notes.items())
            ],
        )

    def _store(self, issue: beads.Issue, in_export: dict[str, Entity | None]) -> bool:
        """Store all but its links within the export. False if the task here is newer."""
        new, old = beads.as_entity(issue, self._now, self._notes), in_export[issue.id]
        if old is None:
            self._put(_with_comments(new, new))
            return True
        if old.uuid != new.uuid:
            raise Rejected(
                "conflict",
                f"Nothing was imported. {old.id} is the id of a task or spec that did not come "
                "from Beads. Rename one of the two.",
            )
        if times.standard(old.updated_at) > issue.changed_at():
            self._notes["changed here since: only new comments are added"].append(old.id)
            self._put(_with_comments(old, new))
            return False
        own_links = new.replace(
            parent_id=None if old.parent_id in in_export else old.parent_id,
            relationships=tuple(edge for edge in old.relationships if edge.to not in in_export),
            external_links=old.external_links,
            feedback=old.feedback,
        )
        self._put(_with_comments(own_links, new))
        return True

    def _link(self, issue_id: str, type: str, other: str) -> None:
        issue, view = self._entities[issue_id], self._tracker.view()
        edge_type = _EDGE_TYPES.get(type)
        if type != _PARENT and edge_type is None:
            self._notes[f"{type:.80} link: left out"].append(issue_id)
            return
        if view.task(other) is None:
            self._notes["link to an issue that is not in the file: left out"].append(issue_id)
            return
        try:
            if edge_type in (None, "depends-on"):
                refuse_cycle(view, *((issue_id, other) if edge_type else (other, issue_id)))
        except Rejected:
            self._notes[f"{type} link that would make a cycle: left out"].append(issue_id)
            return
        if edge_type:
            if edge_type == "depends-on" and type != "blocks":
                self._notes[f"{type} link: blocks"].append(issue_id)
            edges = {*issue.relationships, Edge(other, edge_type)}
            ordered = sorted(edges, key=lambda edge: (collated(edge.to), edge.type))
            self._put(issue.replace(relationships=tuple(ordered)))
        elif issue.parent_id in (None, other):
            self._put(issue.replace(parent_id=other))
        else:
            self._notes["second parent: left out"].append(issue_id)


def _with_comments(entity: Entity, source: Entity) -> Entity:
    known = {item.id for item in entity.feedback}
    items = (*entity.feedback, *(item for item in source.feedback if item.id not in known))
    return entity.replace(feedback=tuple(sorted(items, key=lambda item: collated(item.id))))
