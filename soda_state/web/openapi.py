"""The OpenAPI description, derived from the routes and the definitions of requests."""

import inspect
from functools import cache
from typing import Any

import msgspec

from soda_state.commands.base import KINDS, Command, Request, result_type
from soda_state.commands.fields import fields_of, summary_of
from soda_state.commands.parsing import Line
from soda_state.commands.receipt import Receipt
from soda_state.version import __version__
from soda_state.web import routes
from soda_state.web.events import StreamOptions
from soda_state.web.projects import KnownProjects
from soda_state.web.requests import EnvelopeOptions, KindOptions

Json = dict[str, Any]
Schemas = dict[type, Json]

_PROJECT = {
    "name": "project",
    "in": "path",
    "required": True,
    "description": "The project's id, or the name of its folder if no other project has that.",
    "schema": {"type": "string"},
}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The command's id. Sending the command with it again gives the first receipt.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 200},
}
_LAST_EVENT_ID = {
    "name": "Last-Event-ID",
    "in": "header",
    "description": "The last sequence number seen. It overrides `after`.",
    "schema": {"type": "integer", "minimum": 0},
}


@cache
def describe() -> Json:
    requests = [request for request in KINDS.values() if routes.is_offered(request)]
    types: list[type] = [Line, Receipt, KnownProjects, *requests, *map(result_type, requests)]
    references, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schemas: Schemas = dict(zip(types, references, strict=True))
    operations = _fixed_operations(schemas) | {
        routes.KIND.replace("{kind}", request.kind): _kind_operation(request, schemas)
        for request in requests
    }
    paths = {}
    for path, operation in operations.items():
        operation["responses"]["default"] = _response("Rejected or failed.", schemas[Receipt])
        paths[path] = {"post" if "requestBody" in operation else "get": operation}
    return {
        "openapi": "3.1.0",
        "info": {"title": "soda-state", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _fixed_operations(schemas: Schemas) -> dict[str, Json]:
    def read(name: str, summary: str, response: Json, **more: object) -> Json:
        return {"operationId": name, "summary": summary, "responses": {"200": response}, **more}

    def envelope(name: str, summary: str) -> Json:
        return {
            "operationId": name,
            "summary": summary,
            "parameters": [_PROJECT, _IDEMPOTENCY_KEY, *_parameters(EnvelopeOptions)],
            "requestBody": {"required": True, "content": _content(schemas[Line])},
            "responses": {
                "200": _response("Applied.", schemas[Receipt]),
                "202": _response("Queued.", schemas[Receipt]),
            },
        }

    an_object = {"type": "object"}
    stream = _response(
        "Server-sent events. Each id is a sequence number, and its data an entry of journal.list.",
        {"type": "string"},
        "text/event-stream",
    )
    return {
        routes.HEALTH: read(
            "health", "Check that the server answers.", _response("Up.", an_object), security=[]
        ),
        routes.METRICS: read(
            "metrics",
            "Read every project's metrics.",
            _response("In Prometheus's format.", {"type": "string"}, "text/plain"),
        ),
        routes.OPENAPI: read("openapi", "Read this description.", _response("This.", an_object)),
        routes.PROJECTS: read(
            "projects", "List the projects.", _response("By name.", schemas[KnownProjects])
        ),
        routes.EVENTS: read(
            "events",
            "Follow the journal.",
            stream,
            parameters=[_PROJECT, _LAST_EVENT_ID, *_parameters(StreamOptions)],
        ),
        routes.CALL: envelope("call", "Apply a command or answer a query."),
        routes.SUBMIT: envelope("submit", "Queue a command, without waiting."),
    }


def _kind_operation(request: type[Request[Any]], schemas: Schemas) -> Json:
    result = {"properties": {"result": schemas[result_type(request)]}}
    responses = {"200": _response("Applied.", {"allOf": [schemas[Receipt], result]})}
    parameters = [_PROJECT, *_parameters(EnvelopeOptions)]
    if issubclass(request, Command):
        responses["202"] = _response("Queued.", schemas[Receipt])
        parameters = [_PROJECT, _IDEMPOTENCY_KEY, *_parameters(KindOptions)]
    return {
        "operationId": request.kind.replace(".", "_"),
        "tags": [request.kind.partition(".")[0]],
        "summary": summary_of(request),
        "description": inspect.cleandoc(request.__doc__ or ""),
        "parameters": parameters,
        "requestBody": {
            "required": any(field.required for field in fields_of(request)),
            "content": _content(schemas[request]),
        },
        "responses": responses,
    }


def _parameters(options: type[msgspec.Struct]) -> list[Json]:
    _, components = msgspec.json.schema_components([options])
    return [
        {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
        for name, schema in components[options.__name__]["properties"].items()
    ]


def _response(description: str, schema: Json, media_type: str = "application/json") -> Json:
    return {"description": description, "content": _content(schema, media_type)}


def _content(schema: Json, media_type: str = "application/json") -> Json:
    return {media_type: {"schema": schema}}
