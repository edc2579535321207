"""What each route does."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from soda_state.commands.base import Command
from soda_state.commands.receipt import Receipt
from soda_state.errors import Failed, Rejected, SodaError
from soda_state.log import Log
from soda_state.web import routes
from soda_state.web.events import event_stream
from soda_state.web.gateway import Gateway
from soda_state.web.metrics import Metrics
from soda_state.web.openapi import describe
from soda_state.web.projects import Projects
from soda_state.web.requests import Submission, read_arguments, read_envelope
from soda_state.web.responses import answer, as_json, refusal
from soda_state.web.tokens import Access, Tokens, input_only

STATIC = Path(__file__).with_name("static")


def create_app(projects: Projects, tokens: Tokens, log: Log) -> Starlette:
    api = _Api(projects, tokens, log)
    return Starlette(
        routes=[
            # The page's own files hold no state, so they need no token: it asks for one.
            Route("/", _page),
            Mount("/static", StaticFiles(directory=STATIC)),
            Route(routes.HEALTH, _health),
            Route(routes.METRICS, api.metrics),
            Route(routes.OPENAPI, api.openapi),
            Route(routes.PROJECTS, api.projects),
            Route(routes.EVENTS, api.events),
            Route(routes.CALL, api.call, methods=["POST"]),
            Route(routes.SUBMIT, api.submit, methods=["POST"]),
            Route(routes.KIND, api.kind, methods=["POST"]),
        ],
        exception_handlers=dict.fromkeys(
            (SodaError, HTTPException, ClientDisconnect, OSError, Exception), api.explain
        ),
    )


async def _page(http: Request) -> Response:
    return FileResponse(STATIC / "index.html")


async def _health(http: Request) -> Response:
    return as_json({"status": "ok"})


class _Api:
    def __init__(self, projects: Projects, tokens: Tokens, log: Log) -> None:
        self._projects, self._tokens, self._log = projects, tokens, log
        self._metrics = Metrics(projects)

    async def metrics(self, http: Request) -> Response:
        self._need_full_access(http)
        return await self._metrics.scrape(http.headers.get("accept", ""))

    async def openapi(self, http: Request) -> Response:
        self._access(http)
        return as_json(describe())

    async def projects(self, http: Request) -> Response:
        self._need_full_access(http)
        return as_json(self._projects.known())

    async def events(self, http: Request) -> Response:
        self._need_full_access(http)
        return await event_stream(http, self._gateway(http))

    async def call(self, http: Request) -> Response:
        return await self._send(http, await read_envelope(http, self._access(http), wait=True))

    async def submit(self, http: Request) -> Response:
        return await self._send(http, await read_envelope(http, self._access(http), wait=False))

    async def kind(self, http: Request) -> Response:
        submission = await read_arguments(http, self._access(http), http.path_params["kind"])
        return await self._send(http, submission)

    async def explain(self, http: Request, error: Exception) -> Response:
        match error:
            case SodaError():
                return refusal(http, error, self._log)
            case HTTPException():
                return _no_route(http, error)
            case ClientDisconnect():
                known: SodaError = Rejected("invalid", "The body was cut short. Send it again.")
            case OSError():
                known = Failed("io_error", f"{error}. Fix that, then try again.")
            case _:
                known = Failed("internal", "A fault in soda-state. The server's log has more.")
        return refusal(http, known, self._log)

    async def _send(self, http: Request, submission: Submission) -> Response:
        gateway = self._gateway(http)
        receipt = await gateway.send(submission, caller_left=http.is_disconnected)
        if isinstance(submission.request, Command):
            self._log.info(
                "web.command",
                id=receipt.id,
                kind=receipt.kind,
                project=gateway.project_id,
                status=receipt.status,
                peer=http.client and http.client.host,
            )
        return answer(receipt)

    def _gateway(self, http: Request) -> Gateway:
        return self._projects.gateway(http.path_params["project"])

    def _access(self, http: Request) -> Access:
        return self._tokens.access_of(http.headers.get("authorization", ""))

    def _need_full_access(self, http: Request) -> None:
        if self._access(http) is not Access.FULL:
            raise input_only()


def _no_route(http: Request, error: HTTPException) -> Response:
    if methods := (error.headers or {}).get("Allow"):
        known = Rejected("unsupported", f"This route takes {methods}, not {http.method}.")
    else:
        known = Rejected("not_found", f"There is no such route. {routes.OPENAPI} lists them.")
    response = as_json(Receipt.of_error(known, None, None), error.status_code)
    response.headers.update(error.headers or {})
    return response
