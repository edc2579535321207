"""The event stream."""

import asyncio
import shutil
from contextlib import ExitStack
from itertools import islice

import msgspec
import pytest

from soda_state.commands import AddInput, ListJournal, SendMessage
from soda_state.web.change_notifier import ChangeNotifier
from tests.support import TIMEOUT_SECONDS, project_of
from tests.web.support import refusal, stream


def numbers(blocks, count):
    return [int(block["id"]) for block in islice(blocks, count)]


def test_it_begins_now_and_carries_the_journals_entries(http, client):
    client.call(AddInput("Earlier"))
    with stream(http) as blocks:
        assert next(blocks) == {"id": "1"}
        client.call(AddInput("Later"))
        entry = client.call(ListJournal()).entries[-1]
        assert next(blocks) == {"id": "2", "data": msgspec.to_builtins(entry)}


def test_the_event_of_a_question_carries_it(http, client):
    client.call(SendMessage("Hello", "bob"))
    client.call(SendMessage("Which port?", "human"))
    with stream(http, "?after=0") as blocks:
        _, plain, asking = islice(blocks, 3)
    assert "questions" not in plain["data"]
    assert [question["text"] for question in asking["data"]["questions"]] == ["Which port?"]


@pytest.mark.parametrize(
    ("query", "headers"), [("?after=1", {}), ("?after=0", {"Last-Event-ID": "1"})]
)
def test_it_resumes_from_a_sequence_number(http, client, query, headers):
    for _ in range(3):
        client.call(AddInput("Missed"))
    with stream(http, query, **headers) as blocks:
        assert next(blocks) == {"id": "1"}
        client.call(AddInput("Live"))
        assert numbers(blocks, 3) == [2, 3, 4]


def test_it_misses_nothing_of_a_burst_from_a_worker(http, client, worker):
    with stream(http) as blocks:
        assert next(blocks) == {"id": "0"}
        for _ in range(30):
            client.submit(AddInput("Burst"))
        assert numbers(blocks, 30) == list(range(1, 31))


def test_it_catches_up_on_more_than_it_reads_at_once(http, client):
    tickets = [client.submit(AddInput("Missed")) for _ in range(1001)]
    tickets[-1].result()
    with stream(http, "?after=0") as blocks:
        assert numbers(blocks, 1002) == list(range(1002))


def test_a_number_from_before_a_restore_hides_no_new_event(http, client):
    with stream(http, "?after=500") as blocks:
        assert next(blocks) == {"id": "0"}
        client.call(AddInput("New"))
        assert numbers(blocks, 1) == [1]


def test_a_bad_number_is_refused(http, client):
    path = "/projects/demo/events"
    assert refusal(http.get(f"{path}?after=-1")) == (400, "invalid")
    assert refusal(http.get(path, headers={"Last-Event-ID": "x"})) == (400, "invalid")


def test_more_streams_than_threads_starve_nothing(http, client):
    with ExitStack() as stack:
        streams = [stack.enter_context(stream(http)) for _ in range(70)]
        assert http.post("/projects/demo/input.add", json={"content": "Hi"}).status_code == 200
        assert http.post("/projects/demo/project.status").json()["result"]["last_seq"] == 1
        assert [numbers(blocks, 2) for blocks in streams] == [[0, 1]] * 70


def test_waiting_ends_when_the_projects_state_is_deleted(repo):
    project = project_of(repo)

    async def count_changes():
        count = 0
        async for _ in ChangeNotifier(project).changes(TIMEOUT_SECONDS):
            shutil.rmtree(project.folder, ignore_errors=True)
            count += 1
        return count

    assert asyncio.run(count_changes()) == 1
