"""Specifications: the embedded tracker's documents, which tasks implement."""

from typing import Annotated

from soda_state.commands.base import (
    Command,
    Name,
    PageSize,
    PageStart,
    Query,
    Result,
    Text,
    Words,
    about,
)
from soda_state.commands.task_results import Comment, TaskLink
from soda_state.commands.tasks import Priority

_SpecId = Annotated[Name, about("The spec.")]


class Spec(Result):
    columns = ("id", "priority", "title", "spec_type", "parent", "tags")

    id: str
    title: str
    content: str
    spec_type: str | None
    priority: int
    parent: str | None
    tags: list[str]
    archived: bool
    created_by: str | None
    created_at: str
    updated_at: str


class SpecDetails(Spec):
    children: list[Spec] = []
    links: list[TaskLink] = []
    comments: list[Comment] = []


class Specs(Result):
    """`total` counts every match, on this page or not."""

    specs: list[Spec]
    total: int


class CreateSpec(Command[Spec]):
    """Create a spec. An `[[id]]` in its content links it to that task or spec."""

    kind = "spec.create"
    positional = ("title",)
    origin = ("tracker",)

    title: Annotated[Name, about("What it specifies.")]
    content: Annotated[Text, about("The specification, in Markdown.")] = ""
    spec_type: Annotated[Name | None, about("Such as architecture, api or feature.")] = None
    priority: Annotated[Priority, about("From 0, the most urgent, to 4.")] = 2
    parent: Annotated[Name | None, about("The spec that this is a part of.")] = None
    tags: Annotated[list[Name], about("Its tags.")] = []


class UpdateSpec(Command[Spec]):
    """Change or archive a spec. Fields that are left out stay as they are."""

    kind = "spec.update"
    positional = ("spec_id",)
    origin = ("tracker",)
    destructive = True

    spec_id: _SpecId
    title: Annotated[Name | None, about("The new title.")] = None
    content: Annotated[Text | None, about("The new content.")] = None
    spec_type: Annotated[str | None, about("The new type; empty for none.")] = None
    priority: Annotated[Priority | None, about("From 0, the most urgent, to 4.")] = None
    parent: Annotated[str | None, about("The new parent; empty for none.")] = None
    tags: Annotated[list[str] | None, about("All its tags; empty for none.")] = None
    archived: Annotated[bool | None, about("Hide it from lists.")] = None


class CommentOnSpec(Command[Comment]):
    """Post a comment on a spec, as the actor."""

    kind = "spec.comment"
    positional = ("spec_id", "text")
    origin = ("tracker",)

    spec_id: _SpecId
    text: Annotated[Words, about("The comment.")]
    task_id: Annotated[
        Name | None, about("The task that it arose from. Sudocode shows only those that have one.")
    ] = None


class ShowSpec(Query[SpecDetails]):
    """Show a spec with its children, links and comments."""

    kind = "spec.show"
    positional = ("spec_id",)
    origin = ("tracker",)

    spec_id: _SpecId


class ListSpecs(Query[Specs]):
    """List the specs that pass every filter given, most urgent first."""

    kind = "spec.list"
    positional = ("text",)
    origin = ("tracker",)

    text: Annotated[str | None, about("Words that must all occur in the spec, in any case.")] = None
    parent: Annotated[Name | None, about("Only this spec's children.")] = None
    spec_type: Annotated[Name | None, about("Only of this type.")] = None
    priority: Annotated[Priority | None, about("Only with this priority.")] = None
    tags: Annotated[list[Name], about("Only with all of these tags.")] = []
    archived: Annotated[bool, about("List the archived specs instead.")] = False
    limit: PageSize = None
    offset: PageStart = 0
