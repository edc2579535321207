"""Requests to one forge's REST API, with time limits, retries and errors that name their cause."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from soda_state.errors import Code, Failed, needs_extra
from soda_state.forges.text import one_line
from soda_state.version import __version__

with needs_extra("forge"):
    import httpx

T = TypeVar("T")

TIMEOUT_SECONDS = 30.0
RETRY_SECONDS = (1.0, 3.0)
MAX_WAIT_SECONDS = 60.0
MAX_ANSWER_BYTES = 32 << 20
MAX_PAGES = 200

_MAX_REDIRECTS = 3


class Token(NamedTuple):
    """`place` says where it was found, for errors."""

    secret: str
    place: str
    user: str = "x-access-token"

    def __repr__(self) -> str:
        return f"Token(from {self.place})"


class Answer(NamedTuple):
    status: int
    headers: httpx.Headers
    content: bytes
    next_page: str | None


class Api:
    """`url` is where the paths begin. No request leaves its scheme, host and port."""

    def __init__(
        self,
        client: httpx.Client,
        wait: Callable[[float], object],
        url: str,
        token: Token | None = None,
    ) -> None:
        self._client, self._wait, self._url, self._token = client, wait, httpx.URL(url), token
        self.headers = {"Accept": "application/json", "User-Agent": f"soda-state/{__version__}"}
        self.host = self._url.netloc.decode()

    def get(self, path: str, shape: type[T], **query: Any) -> T:
        return self._decode(self.ask("GET", path, query), shape)

    def send(self, method: str, path: str, shape: type[T], **body: Any) -> T:
        return self._decode(self.ask(method, path, body=body), shape)

    def linked_pages(self, path: str, shape: type[T], **query: Any) -> Iterator[T]:
        """Only the query of a link to the next page is used, so no link can lead elsewhere."""
        for _ in range(MAX_PAGES):
            answer = self.ask("GET", path, query)
            yield self._decode(answer, shape)
            if answer.next_page is None:
                return
            query = dict(httpx.QueryParams(answer.next_page.partition("?")[2]))
        raise self._too_many_pages()

    def numbered_pages(self, path: str, shape: type[T], **query: Any) -> Iterator[T]:
        """For lists that give no links. The caller stops at the first empty page."""
        for number in range(1, MAX_PAGES + 1):
            yield self.get(path, shape, **query, page=number)
        raise self._too_many_pages()

    def ask(
        self, method: str, path: str, query: dict[str, Any] | None = None, body: object = None
    ) -> Answer:
        """The answer, unless the forge is down or limits our rate, and stays so for every retry.

        A POST that may have been carried out is not repeated.
        """
        url = f"{self._url}/{path}"
        request = self._client.build_request(
            method, url, params=query, json=body, headers=self.headers
        )
        pauses = iter(RETRY_SECONDS)
        while True:
            pause = next(pauses, None)
            try:
                answer = self._exchange(request)
            except Failed as error:
                if pause is None or method == "POST" or error.code != "remote_unavailable":
                    raise
            else:
                if (wait := _rate_limit_seconds(answer)) is None:
                    return answer
                if pause is None or wait > MAX_WAIT_SECONDS:
                    problem = f"limits our requests. Try again in {wait:.0f} s."
                    raise self._error("rate_limited", problem, retry_after_seconds=wait)
                pause = max(pause, wait)
            self._wait(pause)

    def _exchange(self, request: httpx.Request) -> Answer:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        try:
            response = self._follow(request)
            try:
                content = self._read(response, deadline)
            finally:
                response.close()
        except httpx.HTTPError as error:
            cause = self._shown(f"{type(error).__name__}: {error}")
            raise self._error("remote_unavailable", f"cannot be reached ({cause}).") from None
        if response.is_server_error:
            raise self._error("remote_unavailable", f"is down: it answers {response.status_code}.")
        next_page = response.links.get("next", {}).get("url")
        return Answer(response.status_code, response.headers, content, next_page)

    def _follow(self, request: httpx.Request) -> httpx.Response:
        """A renamed repository redirects. One that would turn a write into a GET is an answer."""
        response = self._client.send(request, stream=True)
        for _ in range(_MAX_REDIRECTS):
            onward = response.next_request
            if not onward or onward.method != request.method or not self._is_own(onward.url):
                break
            response.close()
            response = self._client.send(onward, stream=True)
        return response

    def _is_own(self, url: httpx.URL) -> bool:
        return (url.scheme, url.netloc) == (self._url.scheme, self._url.netloc)

    def _read(self, response: httpx.Response, deadline: float) -> bytes:
        """The client's time limit is for each read, so it would never stop a slow trickle."""
        content = bytearray()
        for chunk in response.iter_bytes():
            content += chunk
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("timed out")
            if len(content) > MAX_ANSWER_BYTES:
                raise self._error("too_large", f"sent over {MAX_ANSWER_BYTES >> 20} MiB at once.")
        return bytes(content)

    def _decode(self, answer: Answer, shape: type[T]) -> T:
        if not httpx.codes.is_success(answer.status):
            raise self._refusal(answer)
        try:
            return msgspec.json.decode(answer.content, type=shape)
        except (ValueError, RecursionError) as error:
            problem = f"gave an answer that is not its API's: {self._shown(str(error))}."
            raise self._error("forge_refused", problem) from None

    def _refusal(self, answer: Answer) -> Failed:
        said = f"{answer.status} {self._shown(_explanation(answer))}".strip()
        token = f"the token from {self._token.place}" if self._token else "a caller with no token"
        error = partial(self._error, status=answer.status)
        match answer.status:
            case 401:
                return error("unauthorized", f"does not accept {token} ({said}).")
            case 403:
                return error("forbidden", f"does not allow this to {token} ({said}).")
            case 404:
                problem = f"has no such repository or branch, or hides it from {token} ({said})."
                return error("not_found", problem)
            case _ if "location" in answer.headers:
                place = self._shown(answer.headers["location"])
                problem = f"redirects to {place}, which is not followed. Correct the remote's URL."
                return error("forge_refused", problem)
            case _:
                return error("forge_refused", f"refused the request ({said}).")

    def _shown(self, text: str) -> str:
        """A server may repeat what it was sent."""
        sent = self.headers.get("Authorization", "").partition(" ")[2]
        for secret in filter(None, (sent, self._token and self._token.secret)):
            text = text.replace(secret, "[redacted]")
        return one_line(text, 500)

    def _too_many_pages(self) -> Failed:
        return self._error("too_large", f"has a list of over {MAX_PAGES} pages.")

    def _error(self, code: Code, problem: str, **details: object) -> Failed:
        return Failed(code, f"The forge at {self.host} {problem}", details)


def new_client() -> httpx.Client:
    try:
        return httpx.Client(timeout=TIMEOUT_SECONDS)
    except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
        problem = "The proxy or the SSL_CERT_FILE in your environment cannot be used"
        raise Failed("remote_unavailable", f"{problem}: {error}") from None


def _explanation(answer: Answer) -> str:
    """GitHub gives the cause of a 422 only in `errors`."""
    with suppress(ValueError, RecursionError):
        said = msgspec.json.decode(answer.content, type=dict[str, Any])
        return " ".join(str(said[key]) for key in ("message", "errors") if said.get(key))
    return ""


def _rate_limit_seconds(answer: Answer) -> float | None:
    """How long the forge asks us to wait. GitHub says so with a 403 as well as with a 429."""
    if answer.status not in (403, 429):
        return None
    headers = answer.headers
    with suppress(KeyError, ValueError):
        return int(headers["retry-after"])
    with suppress(KeyError, ValueError):
        if headers["x-ratelimit-remaining"] == "0":
            return max(int(headers["x-ratelimit-reset"]) - time.time(), 0)
    is_limited = answer.status == 429 or "rate limit" in _explanation(answer)
    return MAX_WAIT_SECONDS if is_limited else None
