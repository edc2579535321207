"""The paths of the API, which the server and its OpenAPI description share."""

from typing import Any

from soda_state.commands.base import Request

HEALTH = "/health"
METRICS = "/metrics"
OPENAPI = "/openapi.json"
PROJECTS = "/projects"
EVENTS = "/projects/{project}/events"
CALL = "/projects/{project}/call"
SUBMIT = "/projects/{project}/submit"
KIND = "/projects/{project}/{kind}"


def is_offered(request: type[Request[Any]]) -> bool:
    return not (request.internal or request.local_only)
