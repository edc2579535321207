"""Who gets in. Foreign names appear only in headers, sent to our own server on loopback."""

from types import SimpleNamespace

import pytest

from soda_state.commands import ListInputs, ListMessages, SendMessage
from soda_state.web.openapi import describe
from soda_state.web.routes import HEALTH
from tests.web.support import INPUT_TOKEN, TOKEN, bearer, refusal

ADD = "/projects/demo/input.add"


def routes():
    paths = describe()["paths"]
    return [SimpleNamespace(method=method, path=path) for path in paths for method in paths[path]]


def send(http, route, **options):
    return http.request(route.method, route.path.format(project="demo"), **options)


def test_every_route_but_health_needs_a_token(http, client):
    del http.headers["Authorization"]
    for route in routes():
        response = send(http, route)
        if route.path == HEALTH:
            assert response.json() == {"status": "ok"}
        else:
            assert refusal(response) == (401, "unauthorized"), route
            assert response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(
    "header", [b"Bearer", b"Bearer wrong", f"Bearer {TOKEN}x", f"Basic {TOKEN}", b"Bearer \xe9"]
)
def test_a_wrong_token_is_refused(http, header):
    assert refusal(http.get("/projects", headers={"Authorization": header}))[0] == 401


def test_the_input_token_adds_input_and_does_nothing_else(http, client):
    http.headers.update(bearer(INPUT_TOKEN))
    allowed = {
        route.path
        for route in routes()
        if send(http, route, json={"kind": "memory.read"}).status_code != 403
    }
    allowed.remove("/projects/{project}/message.send")  # The next test has its limits.
    assert allowed == {"/health", "/openapi.json", "/projects/{project}/input.add"}
    assert http.post(ADD, json={"content": "One"}).status_code == 200
    envelope = {"kind": "input.add", "args": {"content": "Two"}}
    assert http.post("/projects/demo/call", json=envelope).status_code == 200
    assert [one.content for one in client.call(ListInputs()).inputs] == ["One", "Two"]


def test_the_input_token_answers_an_open_question_and_sends_no_other_message(http, client):
    question, other = (client.call(SendMessage("Why?", to)).id for to in ("human", "bob"))
    http.headers.update(bearer(INPUT_TOKEN))

    def status(**fields):
        return http.post("/projects/demo/message.send", json={"text": "So", **fields}).status_code

    assert status(to="agent") == status(reply_to=other, answer_only=False) == 403
    assert status(reply_to=question, to="all") == status(reply_to=question, task_id="i-1") == 403
    assert [status(reply_to=question) for _ in range(2)] == [200, 403]
    envelope = {"kind": "message.send", "args": {"text": "So", "reply_to": other}}
    assert http.post("/projects/demo/call", json=envelope).status_code == 403
    assert [one.to for one in client.call(ListMessages()).messages] == ["agent", "bob", "human"]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("[::1]:8765", 200),
        ("SODA.example", 200),
        ("soda.example:443", 200),
        ("other.example", 403),
        ("localhost.other.example", 403),
        ("[broken", 403),
    ],
)
def test_only_our_own_host_names_are_answered(http, host, status):
    for path in ("/", "/health", "/projects"):
        assert http.get(path, headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("http://127.0.0.1:{port}", 200),
        ("https://soda.example", 200),
        ("http://127.0.0.1:1", 403),
        ("https://other.example", 403),
        ("null", 403),
    ],
)
def test_only_our_own_page_may_call_from_a_browser(http, client, origin, status):
    headers = {"Origin": origin.format(port=http.base_url.port)}
    assert http.post(ADD, json={"content": "Hi"}, headers=headers).status_code == status
    assert len(client.call(ListInputs()).inputs) == (status == 200)


@pytest.mark.parametrize(
    ("token", "mebibytes", "is_declared"),
    [(INPUT_TOKEN, 1, True), (INPUT_TOKEN, 1, False), (TOKEN, 64, True)],
)
def test_a_body_is_bounded(http, client, token, mebibytes, is_declared):
    chunks = [b'{"content": "Hi"}', *[b" " * 2**20] * mebibytes]
    length = {"Content-Length": str(sum(map(len, chunks)))} if is_declared else {}
    response = http.post(ADD, content=iter(chunks), headers=bearer(token) | length)
    assert refusal(response) == (413, "too_large")


def test_the_page_may_run_only_its_own_code_and_may_not_be_framed(http):
    policy = http.get("/").headers["Content-Security-Policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(
        policy.split("; ")
    )


def test_only_the_pages_own_files_are_served(http):
    assert http.get("/static/main.js").status_code == 200
    assert http.get("/static/%2e%2e/tokens.py").status_code == 404
