"""Commands and queries over HTTP. Unless a test starts one, there is no worker."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from soda_state.commands import AddInput, FinishRun, ListInputs, ListJournal, ListQueue, StartRun
from soda_state.commands.base import KINDS, WaitingQuery
from soda_state.system.files import locked
from tests.support import cli, make_repo, project_of, wait_until
from tests.web.support import refusal

ADD = "/projects/demo/input.add"
COMMENT = {"content": "Ship it"}


@pytest.fixture
def stalled_writer(client, repo):
    client.call(StartRun("Build it"))
    with locked(project_of(repo).writer_lock) as lock:
        yield lock


def test_a_kind_has_a_route_that_takes_its_arguments(http, client):
    response = http.post(f"{ADD}?actor=ci", json=COMMENT)
    assert (response.status_code, response.json()["status"]) == (200, "applied")
    [added] = client.call(ListInputs()).inputs
    assert (added.id, added.content, added.actor) == (
        response.json()["result"]["id"],
        "Ship it",
        "ci",
    )


def test_an_envelope_gets_the_receipt_that_the_command_line_gives(http, client, repo):
    envelope = json.dumps({"kind": "input.add", "args": COMMENT, "id": "one", "actor": "bot"})
    over_http = http.post("/projects/demo/call", content=envelope)
    assert over_http.json()["seq"] == 1
    assert over_http.text == cli(repo, "call", stdin=envelope).stdout


def test_a_query_needs_no_body(http, client):
    client.call(AddInput("Hello"))
    [pending] = http.post("/projects/demo/input.pending").json()["result"]["inputs"]
    assert pending["content"] == "Hello"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (f"{ADD}?wait=false", COMMENT),
        ("/projects/demo/submit", {"kind": "input.add", "args": COMMENT}),
    ],
)
def test_a_command_can_be_left_queued_until_somebody_waits(http, client, path, body):
    client.call(StartRun("Build it"))
    response = http.post(path, json=body)
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    assert "No worker" in response.json()["warnings"][0]
    assert http.post("/projects/demo/project.status").json()["result"]["queued"] == 1
    assert http.post("/projects/demo/queue.wait").json()["result"]["depth"] == 0
    assert len(client.call(ListInputs()).inputs) == 1


def test_an_idempotency_key_applies_a_command_once(http, client):
    def send(key):
        return http.post(ADD, json=COMMENT, headers={"Idempotency-Key": key}).json()

    with ThreadPoolExecutor(6) as threads:
        receipts = list(threads.map(send, ["build-7", '"build-7"'] * 3))
    assert receipts == [receipts[0]] * 6
    assert receipts[0]["id"] == "build-7"
    assert len(client.call(ListInputs()).inputs) == 1
    other = http.post(ADD, json={"content": "Other"}, headers={"Idempotency-Key": "build-7"})
    assert refusal(other) == (409, "id_conflict")


@pytest.mark.parametrize("key", ["another", "", "k" * 201])
def test_a_key_that_cannot_be_the_id_is_refused(http, client, key):
    envelope = {"kind": "input.add", "args": COMMENT, "id": "one"}
    response = http.post("/projects/demo/call", json=envelope, headers={"Idempotency-Key": key})
    assert refusal(response) == (400, "invalid")


def test_a_query_that_times_out_before_the_database_is_ready_may_be_retried(http, client, repo):
    project = project_of(repo)
    assert not project.database.exists()
    with locked(project.writer_lock):
        assert refusal(http.post("/projects/demo/input.list?timeout=0")) == (503, "still_queued")
    assert http.post("/projects/demo/input.list").status_code == 200


def test_a_wait_that_times_out_names_the_command_which_stays_queued(http, client, stalled_writer):
    response = http.post(f"{ADD}?timeout=0", json=COMMENT)
    assert refusal(response) == (202, "still_queued")
    [queued] = http.post("/projects/demo/queue.list").json()["result"]["commands"]
    assert queued["id"] == response.json()["id"]
    stalled_writer.release()
    again = http.post(ADD, json=COMMENT, headers={"Idempotency-Key": queued["id"]})
    assert again.json()["status"] == "applied"
    assert len(client.call(ListInputs()).inputs) == 1


def test_calls_that_wait_for_a_stalled_writer_hold_up_no_query_or_submit(http, stalled_writer):
    def queued():
        return http.post("/projects/demo/project.status").json()["result"]["queued"]

    with ThreadPoolExecutor(70) as threads:
        calls = [threads.submit(http.post, f"{ADD}?timeout=600", json=COMMENT) for _ in range(70)]
        try:
            wait_until(lambda: queued() >= 64, "every thread for calls to be taken")
            assert http.post(f"{ADD}?wait=false", json=COMMENT).status_code == 202
            assert queued() >= 65
        finally:
            stalled_writer.release()
    assert {call.result().json()["status"] for call in calls} == {"applied"}


def test_a_waiting_query_is_answered_when_its_time_is_up_or_its_input_comes(http, client):
    def wait(seconds):
        response = http.post("/projects/demo/input.wait", json={"wait_seconds": seconds})
        return [one["content"] for one in response.json()["result"]["inputs"]]

    with ThreadPoolExecutor(1) as thread:
        long_poll = thread.submit(wait, 3600)
        assert wait(0.1) == []
        client.call(AddInput("Now"))
        assert long_poll.result() == ["Now"]


def test_every_waiting_query_can_be_asked_with_no_wait():
    waiting = [request for request in KINDS.values() if issubclass(request, WaitingQuery)]
    assert waiting
    for request in waiting:
        assert "wait_seconds" in request.__struct_fields__, request.kind


def test_a_body_in_utf_16_is_refused(http):
    error = http.post(ADD, content='{"content": "wide"}'.encode("utf-16")).json()["error"]
    assert error["code"] == "bad_json" and "UTF-8" in error["message"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_body_may_be_a_file_as_people_save_it(http, client, encoding):
    body = '{\r\n  "content": "naïve 日本語 🎉"\r\n}\r\n'.encode(encoding)
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # What `curl -d` says.
    assert (
        http.post(ADD, content=body, headers=form).json()["result"]["content"] == "naïve 日本語 🎉"
    )


@pytest.mark.parametrize(
    ("path", "body", "expected", "mention"),
    [
        (ADD, b"content=hi", (400, "bad_json"), "JSON"),
        (ADD, b'{"content": "\xff"}', (400, "bad_json"), "UTF-8"),
        (ADD, b"[]", (400, "invalid"), "object"),
        (ADD, b"[" * 100_000, (413, "too_large"), "nested"),
        (ADD, b'{"contents": "hi"}', (400, "invalid"), "'content'"),
        (f"{ADD}?no_wait=1", b"{}", (400, "invalid"), "'wait'"),
        (f"{ADD}?timeout=nan", b"{}", (400, "invalid"), "timeout"),
        (f"{ADD}?actor=%1B", b'{"content": "hi"}', (400, "invalid"), "actor"),
        ("/projects/demo/call", b'{"args": {}}', (400, "invalid"), "'kind'"),
        ("/projects/demo/submit", b'{"kind": "run.list"}', (400, "invalid"), "query"),
        ("/projects/demo/input.ad", b"", (404, "unknown_kind"), "'input.add'"),
        ("/projects/other/run.list", b"", (404, "not_found"), "/projects"),
        ("/nowhere", b"", (404, "not_found"), "/openapi.json"),
        ("/projects", b"", (405, "unsupported"), "GET"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gets_a_receipt_that_says_what_to_fix(
    http, client, path, body, expected, mention
):
    response = http.post(path, content=body)
    assert refusal(response) == expected
    assert mention in response.json()["error"]["message"]


def test_the_status_tells_a_rejection_from_a_failure(http, client, repo):
    project_of(repo).memory.mkdir()
    assert http.post("/projects/demo/memory.append", json={"text": "x"}).status_code == 500
    run = client.call(StartRun("Build it"))
    client.call(FinishRun("done"))
    too_late = http.post(ADD, json={**COMMENT, "run_id": run.id})
    assert refusal(too_late) == (409, "wrong_status")


def test_kinds_for_this_machine_alone_are_refused_before_they_are_queued(http, client):
    kinds = [kind for kind, request in KINDS.items() if request.local_only or request.internal]
    assert "settings.set" in kinds
    for kind in kinds:
        assert refusal(http.post(f"/projects/demo/{kind}")) == (403, "local_only")
        assert refusal(http.post("/projects/demo/submit", json={"kind": kind}))[1] == "local_only"
    assert client.call(ListQueue()).depth == 0
    assert client.call(ListJournal()).entries == []


def test_a_retry_is_no_way_round_that(http, client, repo):
    cli(repo, "settings", "set", "no_such_setting", "1", "--id=local", status=1)
    again = http.post("/projects/demo/queue.retry", json={"command_id": "local"}).json()["result"]
    http.post("/projects/demo/queue.wait", json=again)
    shown = http.post("/projects/demo/journal.show", json=again).json()["result"]
    assert shown["error"]["code"] == "local_only"


def test_projects_are_found_as_they_appear_by_id_or_by_a_name_of_their_own(http, tmp_path):
    assert refusal(http.post("/projects/my app/project.status")) == (404, "not_found")
    first = project_of(make_repo(tmp_path / "a" / "my app", commit=False))
    listed = http.get("/projects").json()["projects"]
    assert {"id": first.id, "name": "my app", "root": first.roots().root} in listed
    assert http.post("/projects/my app/project.status").json()["result"]["project_id"] == first.id
    second = project_of(make_repo(tmp_path / "b" / "my app", commit=False))
    assert refusal(http.post("/projects/my app/project.status")) == (409, "conflict")
    status = http.post(f"/projects/{second.id}/project.status").json()["result"]
    assert status["project_id"] == second.id


def test_values_sent_as_text_are_understood(http, client):
    added = client.call(AddInput("Hello"))
    response = http.post("/projects/demo/input.consume", json={"inputIds": f"[{added.id}]"})
    assert response.json()["status"] == "applied"


def test_a_body_of_millions_of_values_is_refused(http, client):
    response = http.post(ADD, content=b'{"content": [' + b"[]," * 2_000_000 + b"1]}")
    assert refusal(response) == (413, "too_large")
