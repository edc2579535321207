import time
from contextlib import closing

import pytest

from soda_state.commands import (
    ChangeSetting,
    ListJournal,
    PruneJournal,
    RecordOutput,
    WaitForQueue,
)
from soda_state.db.connection import Reader
from soda_state.handlers.upkeep import DAY_SECONDS, PRUNE_BATCH_SIZE, overdue
from soda_state.queue.message import pack, seal
from soda_state.queue.storage import QueueFile
from soda_state.system import clock, faults, sqlite
from tests.support import project_of, wait_until
from tests.upkeep.support import as_json, command_line, sql, summaries


def with_history(client, repo, ages_in_days):
    """Replace the journal with receipts of these ages, whose ids are their positions from 1."""
    client.call(RecordOutput("executor", "first"))
    times = [clock.timestamp(time.time() - age * DAY_SECONDS) for age in ages_in_days]
    with closing(sqlite.connect(project_of(repo).database)) as db, db:
        db.execute("BEGIN")
        db.execute("DELETE FROM receipts")
        db.executemany(
            "INSERT INTO receipts (seq, id, kind, status, accepted_at, finished_at, wait_ms, "
            "duration_ms, fingerprint) VALUES (:n, :n, 'old', 'applied', :at, :at, 0, 0, x'')",
            ({"n": number, "at": at} for number, at in enumerate(times, 1)),
        )


def oldest_in_days(repo):
    select = "SELECT julianday('now') - julianday(min(finished_at)) FROM receipts"
    return sql(project_of(repo).database, select)[0][0]


def count(repo):
    return sql(project_of(repo).database, "SELECT count(*) FROM receipts")[0][0]


def hourly(since_days, until_days=0):
    return [hour / 24 for hour in range(since_days * 24, until_days * 24, -1)]


def test_the_setting_keeps_the_retention_period_and_little_more(soda, repo):
    with_history(soda, repo, hourly(60))
    assert as_json(repo, "prune")["result"]["removed"] > 600
    assert 30 < oldest_in_days(repo) < 33
    soda.call(ChangeSetting("retention_days", 7))
    soda.call(PruneJournal())
    assert 7 < oldest_in_days(repo) < 9


@pytest.mark.parametrize("jump_days", [2, 29, 400])
def test_a_clock_that_jumps_forward_leaves_every_recent_id(jump_days, soda, repo):
    with_history(soda, repo, [age + jump_days for age in hourly(60)] + hourly(1))
    soda.call(PruneJournal())
    assert 30 < oldest_in_days(repo) - (jump_days - 1) < 34


def test_receipts_from_a_clock_that_was_wrong_do_not_stop_pruning(soda, repo):
    with_history(soda, repo, [*hourly(60, 50), -900, *hourly(50, 10), 9000, *hourly(10)])
    soda.call(PruneJournal())
    database = project_of(repo).database
    assert sql(database, "SELECT count(*) FROM receipts WHERE seq > 722")[0][0] == 721
    assert sql(database, "SELECT seq FROM receipts WHERE seq < 600") == [(241,)]


def test_an_idle_projects_receipts_are_kept_with_advice_on_how_to_remove_them(soda, repo):
    with_history(soda, repo, [90, 90, 90])
    advice = command_line(repo, "prune").stderr.rpartition("give ")[2].rstrip(".\n")
    assert count(repo) == 4
    assert as_json(repo, "prune", *advice.split())["result"] == {"removed": 3}


def test_a_pruned_id_is_forgotten_but_its_effect_and_the_numbering_stay(soda):
    first = soda.send(RecordOutput("executor", "once"), id="one")
    assert soda.call(PruneJournal(older_than_days=1)).removed == 0
    assert soda.send(RecordOutput("executor", "once"), id="one") == first
    assert soda.call(PruneJournal(older_than_days=0)).removed == 2
    assert soda.send(RecordOutput("executor", "once"), id="one").seq == 4
    assert summaries(soda) == ["once", "once"]


def test_before_and_limit_take_the_oldest(soda, repo):
    with_history(soda, repo, [5, 4, 3, 2, 1])
    assert soda.call(PruneJournal(0, limit=1)).removed == 1
    assert soda.call(PruneJournal(0, before=4)).removed == 2
    assert [entry.seq for entry in soda.call(ListJournal()).entries] == [4, 5, 6, 7]


def test_a_receipt_stays_while_a_copy_of_its_command_is_queued(client, repo):
    client.submit(RecordOutput("executor", "once"), id="one")
    with closing(QueueFile(project_of(repo))) as queue:
        (message,) = queue.peek(1)
        client.call(WaitForQueue())
        pruned = client.submit(PruneJournal(older_than_days=0))
        queue.put(message.data)
    assert pruned.result().removed == 0
    client.call(WaitForQueue())
    assert summaries(client) == ["once"]


def test_a_copy_is_found_deep_in_an_old_backlog(client, repo):
    old = [seal(RecordOutput("executor", str(number))) for number in range(600)]
    with closing(QueueFile(project_of(repo))) as queue:
        queue.put(pack(old[-1]))
        client.call(WaitForQueue())
        client.submit(PruneJournal(older_than_days=0))
        for envelope in old:
            queue.put(pack(envelope))
    client.call(WaitForQueue())
    assert summaries(client).count("599") == 1


def test_acknowledgements_are_synced_before_receipts_go(client, monkeypatch):
    client.submit(RecordOutput("executor", "once"))
    client.submit(PruneJournal(older_than_days=0))
    events, sync = [], QueueFile.sync
    monkeypatch.setattr(faults, "hook", events.append)
    monkeypatch.setattr(QueueFile, "sync", lambda queue: (sync(queue), events.append("synced")))
    client.call(WaitForQueue())
    acknowledged = events.index("batch.acknowledged")
    assert events[acknowledged + 2 : acknowledged + 4] == ["synced", "batch.before_commit"]


def test_with_no_worker_the_journal_is_pruned_as_it_grows(client, repo):
    with_history(client, repo, hourly(50)[:998] + hourly(8)[::200])
    client.call(RecordOutput("executor", "the thousandth"))
    assert client.call(ListJournal(limit=1)).entries[0].kind == "journal.prune"
    assert oldest_in_days(repo) < 45
    assert client.call(WaitForQueue(0)).depth == 0


def test_a_worker_prunes_a_long_history_in_batches(client, repo, start):
    with_history(client, repo, [100] * 2 * PRUNE_BATCH_SIZE + hourly(40))
    worker = start("worker")
    wait_until(lambda: len(worker.logged("command.applied", kind="journal.prune")) == 3)
    assert 30 < oldest_in_days(repo) < 33
    with closing(Reader(project_of(repo).database)) as reader:
        assert overdue(project_of(repo), reader.db) is None
    assert worker.stop() == 0 and not worker.noise


def test_a_worker_prunes_an_idle_project_by_the_time_that_it_has_seen_pass(client, repo, start):
    client.call(RecordOutput("executor", "once"))
    client.call(ChangeSetting("retention_days", 0.5 / DAY_SECONDS))
    worker = start("worker")
    worker.wait_for("command.applied", kind="journal.prune", actor="retention")
    assert count(repo) == 1


def test_nothing_is_pruned_unasked_while_the_settings_cannot_be_read(soda, repo):
    with_history(soda, repo, hourly(60))
    project = project_of(repo)
    with closing(Reader(project.database)) as reader:
        assert overdue(project, reader.db) is not None
        project.settings_file.write_text('{"retention_days": 90,}')
        assert overdue(project, reader.db) is None
