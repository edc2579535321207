"""A caller that prepares its command keeps every promise, however the preparation ends."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from soda_state import Client, Failed, StillQueued
from soda_state import commands as c
from soda_state.core import registry
from soda_state.errors import StalePreparation
from soda_state.queue import preparations
from tests.core.rigging import replace_handler
from tests.crashes.writers import exit_status_of
from tests.support import TIMEOUT_SECONDS, cli, project_of, refused, wait_until
from tests.upkeep.support import as_json

OUTPUT = c.RecordOutput("executor", "one")


@pytest.fixture
def preparing(monkeypatch):
    """Makes `output.record` a prepared command, which stores what was prepared as its summary."""
    real = registry.handler_of(c.RecordOutput).function

    def handler(command, ctx):
        if (prepared := ctx.prepared(str)) == "stale":
            raise StalePreparation("locked", "It has moved.")
        return real(c.RecordOutput("executor", prepared or "unprepared"), ctx)

    replace_handler(monkeypatch, c.RecordOutput, handler)
    monkeypatch.setattr(c.RecordOutput, "prepared", True)
    return lambda function: monkeypatch.setitem(registry._PREPARATIONS, c.RecordOutput, function)


def summaries(client):
    client.call(c.WaitForQueue())
    return [output.summary for output in client.call(c.ListOutputs()).outputs]


@pytest.mark.parametrize("kind_of_client", ["client", "soda"])
def test_a_stale_preparation_leaves_no_receipt_and_is_made_again(
    preparing, request, kind_of_client
):
    client = request.getfixturevalue(kind_of_client)
    preparing(lambda command, ctx: ctx.apply("stale") or ctx.apply("fresh"))
    assert client.call(OUTPUT).summary == "fresh"
    assert [entry.status for entry in client.call(c.ListJournal()).entries] == ["applied"]


def test_it_starts_after_its_clients_submits_and_holds_nobody_up(preparing, client, repo):
    def prepare(command, ctx):
        with Client.open(repo) as other:
            other.call(c.AppendMemory("meanwhile"))
            ctx.apply(other.call(c.ReadMemory()).text)

    preparing(prepare)
    client.submit(c.AppendMemory("earlier"))
    assert client.call(OUTPUT).summary == "earlier\nmeanwhile\n"


def test_one_that_fails_ends_in_a_receipt_and_a_retry_drops_it(preparing, client):
    def prepare(command, ctx):
        raise Failed("hook_refused", "No.")

    preparing(prepare)
    for _ in range(2):
        with refused("hook_refused", kind=Failed):
            client.call(OUTPUT, id="first")
    assert len(client.call(c.ListFailed()).entries) == 1
    client.call(c.RetryCommand("first"))
    assert summaries(client) == ["unprepared"]


def test_at_the_timeout_it_goes_on_unprepared(preparing, client):
    preparing(lambda command, ctx: ctx.wait_until(lambda: None))
    client.call(c.ListOutputs())
    with refused("still_queued", kind=StillQueued):
        client.call(OUTPUT, timeout=0.01)
    assert summaries(client) == ["unprepared"]


def test_the_command_of_a_caller_that_dies_goes_on_unprepared(preparing, client):
    preparing(lambda command, ctx: signal.raise_signal(signal.SIGKILL))
    assert exit_status_of(client.call, OUTPUT) == -signal.SIGKILL
    assert summaries(client) == ["unprepared"]


def test_a_repeat_joins_the_preparation(preparing, client):
    has_begun, may_finish, runs = threading.Event(), threading.Event(), []

    def prepare(command, ctx):
        runs.append(has_begun.set())
        may_finish.wait(TIMEOUT_SECONDS)
        ctx.apply("once")

    preparing(prepare)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(client.call, OUTPUT, id="same")
        has_begun.wait(TIMEOUT_SECONDS)
        with refused("still_queued", "preparing"):
            client.call(OUTPUT, id="same", timeout=0.01)
        with refused("id_conflict"):
            client.call(c.RecordOutput("executor", "other"), id="same")
        ticket = client.submit(OUTPUT, id="same")
        may_finish.set()
        assert first.result() == ticket.result()
    assert (len(runs), summaries(client)) == (1, ["once"])


def die_preparing(preparing, client, **options):
    preparing(lambda command, ctx: signal.raise_signal(signal.SIGKILL))
    assert exit_status_of(lambda: client.call(OUTPUT, **options)) == -signal.SIGKILL


def test_a_dead_callers_command_that_is_submitted_again_keeps_its_place(preparing, client):
    die_preparing(preparing, client, id="first")
    client.submit(OUTPUT, id="first")
    client.submit(c.RecordOutput("executor", "two"), id="second")
    client.call(c.WaitForQueue())
    assert [entry.id for entry in client.call(c.ListJournal()).entries] == ["first", "second"]


def test_a_dead_callers_command_waits_for_room_in_a_full_backlog(preparing, soda, repo):
    soda.call(c.ChangeSetting("max_backlog_megabytes", 12))
    with Client.open(repo) as client:
        big = c.RecordOutput("executor", "big", content="x" * 5_000_000)
        preparing(lambda command, ctx: signal.raise_signal(signal.SIGKILL))
        assert exit_status_of(client.call, big) == -signal.SIGKILL
        client.submit(big)
        client.submit(big)
        wait_until(lambda: len(summaries(client)) == 3, "all three")


def test_a_command_that_a_full_backlog_refused_never_runs(preparing, soda, repo):
    soda.call(c.ChangeSetting("max_backlog_megabytes", 12))
    preparing(lambda command, ctx: ctx.apply("prepared"))
    with Client.open(repo) as client:
        with refused("backlog_full"):
            client.call(c.RecordOutput("executor", "big", content="x" * 13_000_000))
        assert not any(preparations.folder_of(project_of(repo)).iterdir())
        assert summaries(client) == []


def test_a_record_that_cannot_be_read_holds_nobody_up(client, repo):
    client.call(c.ListOutputs())
    (preparations.folder_of(project_of(repo)) / "stray").mkdir(parents=True)
    with Client.open(repo) as other:
        assert other.call(OUTPUT).summary == "one"


@pytest.mark.parametrize("next_step", ["apply", "call"])
def test_what_was_prepared_before_a_restore_is_not_applied_after_it(
    preparing, client, repo, next_step
):
    def prepare(command, ctx):
        cli(repo, "restore", backup)
        if next_step == "call":
            ctx.call(c.AppendMemory("a step"))
            pytest.fail("It went on with the database that was replaced.")
        ctx.apply("from the state that was replaced")

    client.call(c.ListOutputs())
    backup = as_json(repo, "backup")["path"]
    preparing(prepare)
    with refused("restored", kind=Failed):
        client.call(OUTPUT)
    assert summaries(client) == []
