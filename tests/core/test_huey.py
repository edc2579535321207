"""The queue as Huey's own users use it."""

import sqlite3
from contextlib import closing

import pytest
from huey import CancelExecution, Huey, SqliteHuey, signals
from huey.api import Result, group
from huey.exceptions import ResultTimeout, TaskException

from soda_state import commands as c
from soda_state import open_huey
from tests.core.locks import writer_lock_held
from tests.core.rigging import replace_handler
from tests.support import project_of, refused, wait_until


@pytest.fixture
def opened(repo):
    app, tasks = open_huey(repo, actor="agent")
    yield app, tasks
    app.close()


@pytest.fixture
def app(opened):
    return opened[0]


@pytest.fixture
def tasks(opened):
    return opened[1]


@pytest.fixture
def record(tasks):
    return tasks["output.record"]


@pytest.fixture
def signalled(app, repo):
    """Each signal, with the status that another connection then saw in the journal."""
    seen = []

    @app.signal(signals.SIGNAL_COMPLETE, signals.SIGNAL_ERROR)
    def note(signal, task, error=None):
        with closing(sqlite3.connect(project_of(repo).database)) as db:
            found = db.execute("SELECT status FROM receipts WHERE id = ?", (task.id,)).fetchone()
        seen.append((signal, task.name, found and found[0], error and error.code))

    return seen


ENDED = [
    ("complete", "output.record", "applied", None),
    ("error", "run.pause", "rejected", "no_current_run"),
]


def test_a_task_is_pending_until_its_handle_gives_the_typed_result(app, record, client):
    handle = record(agent_type="executor", summary="12 tests pass")
    assert isinstance(app, Huey) and isinstance(handle, Result)
    (task,) = app.pending()
    assert (task.id, task.name) == (handle.id, "output.record")
    assert task.kwargs == {"agent_type": "executor", "summary": "12 tests pass"}
    assert (handle.get(), handle.is_ready(), len(app)) == (None, False, 1)
    output = handle.get(blocking=True)
    assert output == client.call(c.ListOutputs()).outputs[0]
    assert (output.actor, app.pending(), app.result(handle.id)) == ("agent", [], output)


def test_a_worker_applies_it(app, record, worker):
    handles = record.map([("a", str(number)) for number in range(3)])
    assert [output.summary for output in handles.get(blocking=True)] == ["0", "1", "2"]
    assert app.pending() == []
    wait_until(lambda: len(worker.logged("command.applied")) == 3)


def test_a_rejected_command_raises_as_in_huey(tasks):
    with pytest.raises(TaskException, match="no_current_run"):
        tasks["run.pause"]().get(blocking=True)


def test_a_timeout_leaves_it_queued(record, repo):
    record("a", "first")(blocking=True)
    with writer_lock_held(repo):
        handle = record("a", "s")
        with pytest.raises(ResultTimeout):
            handle.get(blocking=True, timeout=0.01)
    assert handle(blocking=True).id == 2


def test_an_id_makes_a_retry_safe(record):
    assert [record("a", "s", id="once").get(blocking=True).id for _ in range(2)] == [1, 1]
    with pytest.raises(TaskException, match="id_conflict"):
        record("a", "other", id="once").get(blocking=True)


def test_a_query_is_answered_at_once(app, tasks, record):
    app.enqueue(group([record.s("a", "s"), record.s("a", "t")]))
    assert len(tasks["output.list"]().get().outputs) == 2


def test_a_tasks_own_priority_is_not_hueys(tasks):
    assert tasks["task.create"](title="t", priority=1).get(blocking=True).priority == 1


def test_bad_arguments_are_refused_before_they_are_queued(app, record):
    for args, kwargs in [((), {"sumary": "s"}), (("a", "s"), {"summary": "t"}), ((1, 2), {})]:
        with refused("invalid"):
            record(*args, **kwargs)
    assert app.pending() == []


@pytest.mark.parametrize(
    "use",
    [
        lambda app, record: record("a", "s", priority=5),
        lambda app, record: record("a", "s", retries=2),
        lambda app, record: record("a", "s", expires=60),
        lambda app, record: record.schedule(("a", "s"), delay=60),
        lambda app, record: app.enqueue(record.s("a", "s").then(record)),
        lambda app, record: app.task()(print),
        lambda app, record: app.revoke_by_id("x"),
        lambda app, record: app.flush(),
    ],
)
def test_what_would_break_the_order_is_refused(app, record, use):
    with refused("unsupported"):
        use(app, record)
    assert app.pending() == []


def test_immediate_mode_applies_at_once_and_signals_once(app, tasks, record, signalled):
    app.immediate = True
    assert record("a", "s").get().id == 1
    with pytest.raises(TaskException):
        tasks["run.pause"]().get()
    assert signalled == ENDED


def test_ctrl_c_is_not_swallowed(app, record, monkeypatch):
    def interrupted(command, ctx):
        raise KeyboardInterrupt

    replace_handler(monkeypatch, c.RecordOutput, interrupted)
    app.immediate = True
    with pytest.raises(KeyboardInterrupt):
        record("a", "s")


def test_a_consumer_signals_after_the_commit(app, client, signalled):
    client.submit(c.RecordOutput("a", "s"))
    client.submit(c.PauseRun())
    consumer = app.create_consumer(workers=4)
    consumer.start()
    wait_until(lambda: len(signalled) == 2)
    consumer.stop()
    assert signalled == ENDED


def test_tasks_can_be_dequeued_and_executed_by_hand(app, record):
    record("a", "s")
    assert app.execute(app.dequeue()).summary == "s"
    assert app.dequeue() is None


def test_a_cancelled_task_gets_a_receipt(app, record):
    @app.pre_execute()
    def cancel(task):
        raise CancelExecution

    with pytest.raises(TaskException, match="dropped"):
        record("a", "s").get(blocking=True)


@pytest.mark.parametrize("name", ["huey", "soda", "done"])
def test_a_row_that_stock_huey_wrote_gets_a_receipt(client, repo, name):
    client.call(c.AppendMemory("before"))
    stock = SqliteHuey(name, filename=str(project_of(repo).queue))
    stock.task()(print)("foreign")
    stock.storage.close()
    client.call(c.AppendMemory("after"))
    (entry,) = client.call(c.ListFailed()).entries
    assert "open_huey" in entry.error.message
    assert b"foreign" in client.call(c.ShowReceipt(entry.id)).args["message"]
