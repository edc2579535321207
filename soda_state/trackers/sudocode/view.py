"""The issues as the task handlers see them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from soda_state.commands.tasks import Comment, Task
from soda_state.core.context import QueryContext
from soda_state.trackers.base import Link, LinkType
from soda_state.trackers.sudocode.entity import EDGE_TYPES, Edge, Entity, Feedback
from soda_state.trackers.sudocode.graph import Graph
from soda_state.trackers.sudocode.intake import Intake
from soda_state.trackers.sudocode.store import Store
from soda_state.trackers.sudocode.times import standard


def read_view(ctx: QueryContext) -> "SudocodeView":
    """The live tasks, with what others have changed since the writer last looked."""
    intake = Intake(ctx, Store(ctx.db, read_only=True))
    intake.run()
    intake.warn()
    ctx.has_unsaved_intake = bool(intake.changes or (intake.store.is_copy and not intake.problems))
    return SudocodeView(Graph(intake.store))


class SudocodeView:
    """`comments` and `links` answer for specs too."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def task(self, task_id: str) -> Task | None:
        issue = self._issue(task_id)
        return self._as_task(issue) if issue else None

    def tasks(self) -> Mapping[str, Task]:
        return {issue.id: self._as_task(issue) for issue in self.graph.entities.of_kind("issue")}

    def unclosed(self) -> Iterable[str]:
        return self.graph.entities.unclosed_issues()

    def children(self, task_id: str) -> Sequence[str]:
        issue = self._issue(task_id)
        children = self.graph.children(issue) if issue else []
        return [child.id for child in children if child.kind == "issue"]

    def waits_for(self, task_id: str) -> Sequence[str]:
        issue = self._issue(task_id)
        return [blocker.id for blocker in self.graph.blockers(issue)] if issue else []

    def comments(self, task_id: str) -> Sequence[Comment]:
        return [as_comment(item) for _, item in self.graph.feedback_on(task_id)]

    def links(self, task_id: str) -> Sequence[Link]:
        entity = self.graph.entities.get(task_id)
        if entity is None:
            return []
        pairs = [*((entity, edge) for edge in entity.relationships), *self.graph.incoming(task_id)]
        links = (
            Link(source.id, cast(LinkType, edge.type.replace("-", "_")), edge.to)
            for source, edge in pairs
            if edge.type in EDGE_TYPES and edge.to in self.graph.entities
        )
        return sorted(set(links))

    def _issue(self, task_id: str) -> Entity | None:
        entity: Entity | None = self.graph.entities.get(task_id)
        return entity if entity and entity.kind == "issue" else None

    def _as_task(self, issue: Entity) -> Task:
        return Task(
            id=issue.id,
            title=issue.title,
            description=issue.text,
            status=issue.status,
            priority=issue.priority,
            parent=self.graph.parent(issue),
            blocked_by=[blocker.id for blocker in self.graph.blockers(issue) if blocker.is_live],
            created_at=standard(issue.created_at),
            updated_at=standard(issue.updated_at or issue.created_at),
            closed_at=standard(issue.closed_at) if issue.closed_at else None,
            assignee=issue.assignee,
            tags=list(issue.tags),
            issue_type=issue.issue_type,
            estimated_minutes=issue.estimated_minutes,
            created_by=issue.created_by,
            archived=issue.archived,
        )


def as_comment(item: Feedback) -> Comment:
    return Comment(item.to_id, item.content, item.agent, standard(item.created_at))


def as_edge(link: Link) -> Edge:
    return Edge(link.target, link.type.replace("_", "-"))
