"""A tool for each request. Every word of a schema takes room in an agent's context."""

import inspect
from typing import Any

import msgspec
from mcp.types import Tool, ToolAnnotations

from soda_state.commands.base import KINDS, Command, Request
from soda_state.commands.messages import ReadInbox
from soda_state.commands.plugins import plugin_of
from soda_state.commands.snapshot import ReadSnapshot

# What an agent needs to do one task. The rest is mostly for orchestrators and people.
DEFAULT_KINDS = (
    "project.snapshot",
    "project.search",
    "project.check",
    "task.begin",
    "task.land",
    "task.request_review",
    "task.request_changes",
    "task.renew",
    "task.release",
    "task.block",
    "task.close",
    "task.comment",
    "task.create",
    "task.plan",
    "task.show",
    "output.record",
    "memory.read",
    "memory.append",
    "memory.edit",
    "input.pending",
    "input.consume",
    "message.send",
    "message.inbox",
    "message.ack",
)
READ_MORE = "read_more"
# Left out of schemas to save context. They are still enforced, and an error names the limit.
_OMITTED_KEYWORDS = {"long", "pattern", "minLength", "maxLength"}
_UNREACHABLE = 10**9


def offered(everything: bool) -> dict[str, type[Request[Any]]]:
    """Requests by their tool's name, which has no dot because many models' APIs refuse one."""
    from_plugins = [kind for kind in KINDS if plugin_of(KINDS[kind].__module__)]
    kinds = KINDS if everything else [*DEFAULT_KINDS, *from_plugins]
    return {kind.replace(".", "_"): KINDS[kind] for kind in kinds if not KINDS[kind].internal}


def tool_for(name: str, request: type[msgspec.Struct]) -> Tool:
    (reference,), definitions = msgspec.json.schema_components([request], ref_template="{name}")
    own = definitions[reference["$ref"]]
    fields = {name: _compact(field, definitions) for name, field in own["properties"].items()}
    return Tool(
        name=name,
        description=" ".join((inspect.getdoc(request) or "").split()),
        input_schema={
            "type": "object",
            "properties": fields | _options(request),
            **({"required": own["required"]} if own.get("required") else {}),
            "additionalProperties": False,
        },
        annotations=ToolAnnotations(
            read_only_hint=not issubclass(request, Command),
            destructive_hint=issubclass(request, Command) and request.destructive,
            open_world_hint=False,
        ),
    )


def _options(request: type[msgspec.Struct]) -> dict[str, dict[str, str]]:
    """The arguments that are not the request's. Any tool takes them; these are of use to it."""
    actor = {"type": "string", "description": "Your name, if a subagent."}
    if request is ReadSnapshot:
        return {"json": {"type": "boolean", "description": "All of it as JSON."}, "actor": actor}
    if request is ReadInbox:
        return {"actor": actor}
    if issubclass(request, Command):
        return {"id": {"type": "string", "description": "Makes a retry safe."}, "actor": actor}
    return {}


def _compact(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """With no references and no nulls, which not every model's API takes."""
    schema = dict(schema)
    if "$ref" in schema:
        return _compact(definitions[schema.pop("$ref")] | schema, definitions)
    options = [option for option in schema.pop("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        return _compact(options[0] | schema, definitions)
    if options:
        schema["anyOf"] = [_compact(option, definitions) for option in options]
    if "items" in schema:
        schema["items"] = _compact(schema["items"], definitions)
    if "properties" in schema:
        schema["properties"] = {
            n: _compact(s, definitions) for n, s in schema["properties"].items()
        }
    if "enum" in schema:
        schema["type"] = "string"
    if not schema.get("default"):
        schema.pop("default", None)
    if schema.get("maximum", 0) >= _UNREACHABLE:
        del schema["maximum"]
    return {key: value for key, value in schema.items() if key not in _OMITTED_KEYWORDS}
