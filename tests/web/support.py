"""A real `soda-state web`, and a caller of it."""

import json
from contextlib import contextmanager

import httpx

from tests.support import TIMEOUT_SECONDS

TOKEN, INPUT_TOKEN = "full-0f3a9c1d7e", "input-5b8e2a6c4d"
TOKENS = {"SODA_WEB_TOKEN": TOKEN, "SODA_WEB_INPUT_TOKEN": INPUT_TOKEN}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def url_of(server):
    return server.wait_for("web.started")["url"]


def caller_of(server, token=TOKEN):
    return httpx.Client(
        base_url=url_of(server),
        headers=bearer(token),
        timeout=TIMEOUT_SECONDS,
        limits=httpx.Limits(max_connections=None),
        trust_env=False,
        verify=False,  # Plain HTTP needs no certificates, and loading them is slow.
    )


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


@contextmanager
def stream(http, query="", **headers):
    """The demo project's event stream, as a dict of fields for each block."""
    with http.stream("GET", f"/projects/demo/events{query}", headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield _blocks(response)


def _blocks(response):
    block = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if name:
            block[name] = json.loads(value) if name == "data" else value
        elif block:
            yield block
            block = {}
