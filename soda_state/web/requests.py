"""Reading an HTTP request as a submission: what to send to a project, and how."""

from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from starlette.requests import Request as HttpRequest

from soda_state.client.json_lines import MAX_LINE_BYTES
from soda_state.commands import lenient
from soda_state.commands.base import Request, Seconds, about
from soda_state.commands.inputs import AddInput
from soda_state.commands.messages import SendMessage
from soda_state.commands.parsing import Label, decode_json, request_type, suggest
from soda_state.errors import Rejected
from soda_state.system import files
from soda_state.web.routes import is_offered
from soda_state.web.tokens import Access, input_only

S = TypeVar("S", bound=msgspec.Struct)

MAX_BODY_BYTES = {Access.FULL: MAX_LINE_BYTES, Access.INPUT_ONLY: 1 << 20}


class EnvelopeOptions(msgspec.Struct):
    actor: Annotated[Label | None, about("Who is asking.")] = None
    timeout: Annotated[Seconds, about("How many seconds to wait for the writer.")] = 30


class KindOptions(EnvelopeOptions):
    wait: Annotated[bool, about("If false, answer once the command is safely queued.")] = True


class Submission(NamedTuple):
    request: Request[Any]
    id: str | None
    actor: str | None
    wait: bool
    timeout_seconds: float


async def read_envelope(http: HttpRequest, access: Access, *, wait: bool) -> Submission:
    """The body is an envelope, as `soda-state call` and `soda-state submit` take."""
    options = read_options(http, EnvelopeOptions)
    line = lenient.read_envelope(await _read_json(http, access))
    _check_allowed(line.kind, access)
    key = _idempotency_key(http)
    if key and line.id and key != line.id:
        raise Rejected("invalid", "Idempotency-Key and the envelope's id differ. Give only one.")
    request = _within(access, lenient.parse_leniently(line.kind, line.args))
    return Submission(request, line.id or key, line.actor or options.actor, wait, options.timeout)


async def read_arguments(http: HttpRequest, access: Access, kind: str) -> Submission:
    """The body is the arguments of `kind`."""
    options = read_options(http, KindOptions)
    _check_allowed(kind, access)
    args = await _read_json(http, access)
    if not isinstance(args, dict):
        raise Rejected("invalid", f"The body must be a JSON object: the arguments of {kind}.")
    key = _idempotency_key(http)
    request = _within(access, lenient.parse_leniently(kind, args))
    return Submission(request, key, options.actor, options.wait, options.timeout)


def read_options(http: HttpRequest, options: type[S]) -> S:
    """The URL's query string."""
    known = options.__struct_fields__
    if unknown := next((name for name in http.query_params if name not in known), None):
        hint = suggest(unknown, known) or f" There are: {', '.join(known)}."
        raise Rejected("invalid", f"There is no URL parameter {unknown[:80]!r}.{hint}")
    try:
        return msgspec.convert(dict(http.query_params), options, strict=False)
    except msgspec.ValidationError as error:
        raise Rejected("invalid", f"Bad URL parameter: {error}.") from None


def _check_allowed(kind: str, access: Access) -> None:
    request = request_type(kind)
    if access is Access.INPUT_ONLY and request not in (AddInput, SendMessage):
        raise input_only()
    if not is_offered(request):
        raise Rejected("local_only", f"{request.kind} can be run only on the writer's machine.")


def _within(access: Access, request: Request[Any]) -> Request[Any]:
    """Only the writer can know that a question is still open, so it is told to check."""
    if access is Access.FULL or not isinstance(request, SendMessage):
        return request
    if request.reply_to is None:
        raise input_only()
    return msgspec.structs.replace(request, answer_only=True)


def _idempotency_key(http: HttpRequest) -> str | None:
    given = http.headers.get("idempotency-key")
    if given is None:
        return None
    # The header's specification puts the key in quotes, and most clients do not.
    key = given[1:-1] if len(given) > 1 and given[0] == given[-1] == '"' else given
    if not (0 < len(key) <= 200 and key.isascii()):
        raise Rejected("invalid", "Idempotency-Key must be 1 to 200 characters of ASCII.")
    return key


async def _read_json(http: HttpRequest, access: Access) -> Any:
    """Whatever its `Content-Type` says, so that a bare `curl -d` works."""
    body = await _read_body(http, MAX_BODY_BYTES[access])
    try:
        return decode_json(files.decode(body).strip().encode() or b"{}")
    except ValueError as error:
        raise Rejected(
            "bad_json", f"The body is not JSON in UTF-8 ({error}). Send one JSON object."
        ) from None


async def _read_body(http: HttpRequest, max_bytes: int) -> bytes:
    too_large = Rejected(
        "too_large", f"With this token a body may be {max_bytes >> 20} MiB at most. Send less."
    )
    if int(http.headers.get("content-length") or 0) > max_bytes:
        raise too_large
    body = bytearray()
    async for chunk in http.stream():
        body += chunk
        if len(body) > max_bytes:
            raise too_large
    return bytes(body)
