"""Specs, which only the embedded tracker has."""

import msgspec

from soda_state.commands.specs import (
    CommentOnSpec,
    CreateSpec,
    ListSpecs,
    ShowSpec,
    Spec,
    SpecDetails,
    Specs,
    UpdateSpec,
)
from soda_state.commands.task_results import Comment, TaskLink
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Rejected
from soda_state.trackers.graph import find_task
from soda_state.trackers.select import require_embedded
from soda_state.trackers.sudocode.entity import Entity
from soda_state.trackers.sudocode.graph import Graph
from soda_state.trackers.sudocode.times import standard
from soda_state.trackers.sudocode.tracker import open_tracker
from soda_state.trackers.sudocode.view import read_view


@handles(CreateSpec, Effect.TRACKER)
def create_spec(command: CreateSpec, ctx: CommandContext) -> Spec:
    require_embedded(ctx)
    tracker = open_tracker(ctx)
    spec = tracker.add(
        "spec",
        command.content,
        title=command.title,
        type=command.spec_type,
        priority=command.priority,
        parent_id=command.parent,
        tags=tuple(command.tags),
    )
    return _describe(tracker.graph, spec)


@handles(UpdateSpec, Effect.TRACKER)
def update_spec(command: UpdateSpec, ctx: CommandContext) -> Spec:
    require_embedded(ctx)
    if command == UpdateSpec(command.spec_id):
        raise Rejected("invalid", "spec.update was given nothing to change. Name a field.")
    tracker = open_tracker(ctx)
    spec = tracker.edit(
        _find(tracker.graph, command.spec_id).id,
        command.content,
        title=command.title,
        type=command.spec_type,
        priority=command.priority,
        parent=command.parent,
        tags=command.tags and [tag for tag in command.tags if tag.strip()],
        archived=command.archived,
    )
    return _describe(tracker.graph, spec)


@handles(CommentOnSpec, Effect.TRACKER)
def comment_on_spec(command: CommentOnSpec, ctx: CommandContext) -> Comment:
    require_embedded(ctx)
    tracker = open_tracker(ctx)
    _find(tracker.graph, command.spec_id)
    if command.task_id:
        find_task(tracker.view(), command.task_id)
    return tracker.comment(command.spec_id, command.text, command.task_id)


@handles(ShowSpec)
def show_spec(query: ShowSpec, ctx: QueryContext) -> SpecDetails:
    require_embedded(ctx)
    view = read_view(ctx)
    spec = _find(view.graph, query.spec_id)
    return SpecDetails(
        **msgspec.structs.asdict(_describe(view.graph, spec)),
        children=[_describe(view.graph, child) for child in view.graph.children(spec)],
        links=[TaskLink(*link) for link in view.links(spec.id)],
        comments=list(view.comments(spec.id)),
    )


@handles(ListSpecs)
def list_specs(query: ListSpecs, ctx: QueryContext) -> Specs:
    require_embedded(ctx)
    graph = read_view(ctx).graph
    if query.parent:
        _find(graph, query.parent)
    entities = graph.entities.of_kind("spec")
    specs = [spec for entity in entities if _passes(spec := _describe(graph, entity), query)]
    specs.sort(key=lambda spec: spec.priority)
    return Specs(specs[query.offset :][: query.limit], len(specs))


def _passes(spec: Spec, query: ListSpecs) -> bool:
    text = f"{spec.id} {spec.title} {spec.content}".casefold() if query.text else ""
    return (
        spec.archived == query.archived
        and query.parent in (None, spec.parent)
        and query.spec_type in (None, spec.spec_type)
        and query.priority in (None, spec.priority)
        and set(query.tags) <= set(spec.tags)
        and all(word in text for word in (query.text or "").casefold().split())
    )


def _find(graph: Graph, spec_id: str) -> Entity:
    spec: Entity | None = graph.entities.get(spec_id)
    if spec is None or spec.kind != "spec":
        message = f"There is no spec {spec_id!r:.100}. `soda-state spec list` shows them."
        raise Rejected("not_found", message)
    return spec


def _describe(graph: Graph, spec: Entity) -> Spec:
    return Spec(
        id=spec.id,
        title=spec.title,
        content=spec.text,
        spec_type=spec.type,
        priority=spec.priority,
        parent=graph.parent(spec),
        tags=list(spec.tags),
        archived=spec.archived,
        created_by=spec.created_by,
        created_at=standard(spec.created_at),
        updated_at=standard(spec.updated_at or spec.created_at),
    )
