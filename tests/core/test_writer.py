"""The writer's stages: a handler is all or nothing, and after the commit nothing blocks."""

import json
import logging
import signal
import sqlite3
from contextlib import closing

import pytest
import structlog

from soda_state import Failed, Rejected
from soda_state import commands as c
from soda_state.commands.base import Command, Result
from soda_state.core import registry
from soda_state.core.registry import Effect, handles
from soda_state.system import faults
from tests.core.rigging import replace_handler
from tests.crashes.writers import drain, exit_status_of
from tests.support import project_of, refused

OUTPUT = c.RecordOutput("executor", "one")
ADD = "INSERT INTO human_inputs (input_type, content, created_at) VALUES ('comment', ?, '')"


def inputs(client):
    return [one.content for one in client.call(c.ListInputs()).inputs]


def statuses(client, *commands):
    tickets = [client.submit(command) for command in commands]
    return [ticket.receipt().status for ticket in tickets]


@pytest.mark.parametrize("savepoint", [True, False])
def test_a_write_through_a_cursor_shares_the_fate_of_its_command(client, monkeypatch, savepoint):
    def through_a_cursor(command, ctx):
        ctx.db.cursor().execute(ADD, (command.summary,))
        if command.summary == "rejected":
            raise Rejected("invalid", "No.")
        return Result()

    replace_handler(monkeypatch, c.RecordOutput, through_a_cursor, savepoint=savepoint)
    commands = [c.RecordOutput("a", name) for name in ("first", "rejected", "last")]
    assert statuses(client, *commands, c.AppendMemory("x")) == [
        *("applied", "rejected", "applied", "applied")
    ]
    assert inputs(client) == ["first", "last"]


@pytest.mark.parametrize(
    "end", [sqlite3.Connection.commit, sqlite3.Connection.rollback, lambda db: db.executescript("")]
)
def test_a_handler_cannot_end_the_transaction_that_it_shares(client, monkeypatch, end):
    def ending(command, ctx):
        ctx.db.execute(ADD, ("undone",))
        end(ctx.db)

    replace_handler(monkeypatch, c.PauseRun, ending)
    added = [c.AddInput("before"), c.PauseRun(), c.AddInput("after")]
    assert statuses(client, *added) == ["applied", "failed", "applied"]
    assert inputs(client) == ["before", "after"]


def test_a_statement_that_rolls_back_the_whole_batch_fails_only_its_command(client, monkeypatch):
    def rolling_back(command, ctx):
        ctx.db.execute("INSERT OR ROLLBACK INTO tracker VALUES (2, '', '', '')")

    replace_handler(monkeypatch, c.PauseRun, rolling_back)
    added = [c.AddInput("before"), c.PauseRun(), c.AddInput("after")]
    assert statuses(client, *added) == ["applied", "failed", "applied"]
    assert inputs(client) == ["before", "after"]


def test_the_database_and_several_files_share_one_batch(client, monkeypatch):
    task = client.call(c.CreateTask("t"))
    mixed = [OUTPUT, c.AppendMemory("m"), c.CommentOnTask(task.id, "c"), c.AddInput("i")] * 5
    tickets, points = [client.submit(command) for command in mixed], []
    monkeypatch.setattr(faults, "hook", points.append)
    assert {ticket.receipt().status for ticket in tickets} == {"applied"}
    assert points.count("batch.committed") == 1
    assert client.call(c.ReadMemory()).text == "m\n" * 5
    assert len(client.call(c.ShowTask(task.id)).comments) == 5


def die_after_the_commit(repo):
    def hook(point):
        if point == "batch.committed":
            signal.raise_signal(signal.SIGKILL)

    assert exit_status_of(drain, project_of(repo), hook) == -signal.SIGKILL


def test_a_query_sees_the_files_of_a_batch_whose_writer_died_after_its_commit(soda, client, repo):
    task = soda.call(c.CreateTask("t"))
    for command in (c.AppendMemory("m"), c.CommentOnTask(task.id, "c"), OUTPUT):
        client.submit(command)
    die_after_the_commit(repo)
    assert not project_of(repo).memory.exists()
    assert len(soda.send(c.ListOutputs()).result["outputs"]) == 1
    assert soda.send(c.ReadMemory()).result["text"] == "m\n"
    assert len(soda.send(c.ShowTask(task.id)).result["comments"]) == 1


def test_edits_made_between_the_commit_and_the_rename_are_merged(client, repo):
    task, memory = client.call(c.CreateTask("t")), project_of(repo).memory
    client.call(c.AppendMemory("one"))
    client.submit(c.AppendMemory("two"))
    client.submit(c.CommentOnTask(task.id, "c"))
    die_after_the_commit(repo)
    memory.write_text("ONE")
    issues = repo / ".sudocode/issues.jsonl"
    issues.write_text(json.dumps({**json.loads(issues.read_text()), "title": "by hand"}) + "\n")
    drain(project_of(repo))
    assert memory.read_text() == "ONE\ntwo\n"
    shown = client.call(c.ShowTask(task.id))
    assert (shown.title, [comment.text for comment in shown.comments]) == ("by hand", ["c"])
    assert not [*repo.glob(".sudocode/*.soda-*"), *memory.parent.glob("*.soda-*")]


def test_an_edit_that_cannot_be_merged_is_kept_with_our_version_beside_it(client, repo, caplog):
    client.call(c.AppendMemory("one"))
    client.submit(c.ReplaceMemory("ours"))
    die_after_the_commit(repo)
    memory = project_of(repo).memory
    memory.write_text("theirs")
    drain(project_of(repo))
    assert memory.read_text() == "theirs"
    assert memory.with_name("memory.md.soda-unapplied").read_text() == "ours"
    assert "memory.md.soda-unapplied" in caplog.text


def test_a_committed_change_whose_staged_file_was_cleaned_away_is_made_again(client, repo):
    task = client.call(c.CreateTask("t"))
    client.submit(c.CommentOnTask(task.id, "c"))
    die_after_the_commit(repo)
    for staged in repo.glob(".sudocode/.*.soda-new"):
        staged.unlink()
    drain(project_of(repo))
    assert len(client.call(c.ShowTask(task.id)).comments) == 1


@pytest.mark.parametrize(
    "stage", ["batch.committed", "rewrite.renamed", "batch.notified", "batch.acknowledged"]
)
def test_a_stage_that_always_raises_after_the_commit_blocks_nothing(client, monkeypatch, stage):
    def hook(point):
        if point == stage:
            raise RuntimeError("every time")

    monkeypatch.setattr(faults, "hook", hook)
    for text in "ab":
        client.call(c.AppendMemory(text))
    assert client.call(c.ReadMemory()).text == "a\nb\n"
    assert client.call(c.ListQueue()).depth == 0


def test_a_result_that_no_reply_can_hold_comes_from_the_journal(client, repo, worker):
    client.call(c.CreateTask("t"))
    client.call(c.SyncTracker())
    issues = repo / ".sudocode/issues.jsonl"
    issues.write_text(json.dumps({**json.loads(issues.read_text()), "priority": 10**20}) + "\n")
    assert client.call(c.ClaimTask()).task.priority == 10**20
    assert client.call(OUTPUT).id == 1


def test_a_result_that_cannot_be_stored_fails_its_command(client, monkeypatch):
    def unstorable(command, ctx):
        ctx.db.execute(ADD, ("undone",))
        return object()

    replace_handler(monkeypatch, c.PauseRun, unstorable)
    assert statuses(client, c.PauseRun(), c.AddInput("next")) == ["failed", "applied"]
    assert inputs(client) == ["next"]


def failing_processor(logger, level, event):
    raise RuntimeError("no log today")


@pytest.mark.parametrize(
    ("configuration", "is_logged"),
    [
        ({"wrapper_class": structlog.BoundLogger}, True),
        ({"wrapper_class": structlog.stdlib.BoundLogger}, True),
        ({"processors": [failing_processor]}, False),
    ],
)
def test_any_structlog_configuration_works(client, capsys, configuration, is_logged):
    structlog.configure(**configuration)
    try:
        assert client.call(OUTPUT).id == 1
    finally:
        structlog.reset_defaults()
    assert ("command.applied" in capsys.readouterr().out) == is_logged


def test_an_internal_errors_traceback_is_logged_without_users_text(client, monkeypatch, caplog):
    def broken(command, ctx):
        raise KeyError(command.summary)

    replace_handler(monkeypatch, c.RecordOutput, broken)
    with caplog.at_level(logging.INFO), refused("internal", kind=Failed):
        client.call(c.RecordOutput("a", "a private remark"))
    (logged,) = (record for record in caplog.records if record.levelname == "ERROR")
    assert "in broken" in logged.traceback and logged.traceback.endswith("KeyError")
    assert "private" not in caplog.text


def test_ctrl_c_in_immediate_mode_ends_the_call_and_undoes_it(soda, monkeypatch):
    calls = []

    def interrupted(command, ctx):
        calls.append(ctx.db.execute(ADD, ("undone",)))
        raise KeyboardInterrupt

    replace_handler(monkeypatch, c.PauseRun, interrupted)
    with pytest.raises(KeyboardInterrupt):
        soda.call(c.PauseRun())
    soda.call(c.AddInput("next"))
    assert (len(calls), inputs(soda)) == (1, ["next"])


def test_a_kind_or_a_handler_cannot_be_registered_twice():
    with pytest.raises(TypeError, match="RecordOutput"):

        class Usurper(Command[Result]):
            kind = "output.record"

    registry.handler_of(c.RecordOutput)
    with pytest.raises(TypeError, match="has a handler"):
        handles(c.RecordOutput, Effect.DATABASE)(lambda command, ctx: None)
    with pytest.raises(TypeError, match="declares its effect"):
        handles(c.RecordOutput)


@pytest.mark.parametrize(
    "act", [lambda ctx: ctx.staged("file", object), lambda ctx: ctx.intend("x", int, int)]
)
def test_a_handler_is_held_to_the_effect_that_it_declares(client, repo, monkeypatch, act):
    replace_handler(monkeypatch, c.PauseRun, lambda command, ctx: act(ctx))
    with refused("internal", "handler"):
        client.call(c.PauseRun())
    with closing(sqlite3.connect(project_of(repo).database)) as db:
        assert db.execute("SELECT * FROM intents").fetchall() == []
