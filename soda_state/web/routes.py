"""Every route of the API. The server and its OpenAPI description are both made from this list."""

from typing import Any, NamedTuple

from soda_state.commands.base import KINDS, Request

HEALTH = "/health"
METRICS = "/metrics"
OPENAPI = "/openapi.json"
PROJECTS = "/projects"
EVENTS = "/projects/{project}/events"
CALL = "/projects/{project}/call"
SUBMIT = "/projects/{project}/submit"
KIND = "/projects/{project}/{kind}"


class Route(NamedTuple):
    method: str
    path: str
    request: type[Request[Any]] | None = None

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


def is_offered(request: type[Request[Any]]) -> bool:
    return not (request.internal or request.local_only)


def routes() -> list[Route]:
    return [
        *(Route("GET", path) for path in (HEALTH, METRICS, OPENAPI, PROJECTS, EVENTS)),
        *(Route("POST", path) for path in (CALL, SUBMIT)),
        *(
            Route("POST", KIND.replace("{kind}", kind), request)
            for kind, request in sorted(KINDS.items())
            if is_offered(request)
        ),
    ]
