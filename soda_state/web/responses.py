"""Receipts as HTTP responses. Every refusal is a receipt too, so callers read one shape."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from soda_state.commands.receipt import Receipt
from soda_state.errors import SodaError
from soda_state.log import Log

_REJECTED = {
    "bad_json": 400,
    "invalid": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "local_only": 403,
    "not_found": 404,
    "unknown_kind": 404,
    "too_large": 413,
}


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value) + b"\n", status, media_type="application/json")


def answer(receipt: Receipt) -> Response:
    return as_json(receipt, _http_status(receipt))


def refusal(request: Request, error: SodaError, log: Log) -> Response:
    response = answer(Receipt.of_error(error, None, None))
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if response.status_code in (401, 403):
        # Nothing that the caller wrote: a token may have been put in any part of the request.
        log.warning("web.refused", error=error.code, peer=request.client and request.client.host)
    return response


def _http_status(receipt: Receipt) -> int:
    match receipt.status:
        case "applied":
            return 200
        case "queued" if receipt.kind:
            return 202
        case _ if receipt.error and receipt.error.code == "still_queued":
            return 503  # A query gave up waiting. Nothing was queued, so it can be asked again.
        case "rejected" if receipt.error:
            return _REJECTED.get(receipt.error.code, 409)
        case _:
            return 500
