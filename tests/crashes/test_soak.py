"""A short soak, and proof that its checker can fail."""

import pytest

from soda_state.writer import batch
from tests.crashes.soak import producer, supervisor
from tests.crashes.soak.episodes import memory, outputs, threads
from tests.crashes.soak.supervisor import Soak
from tests.crashes.test_every_command import COMMANDS
from tests.support import project_of
from tests.tasks.fixtures import use_trace_double
from tests.upkeep.support import sql

pytestmark = pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")


@pytest.fixture
def soak(tmp_path, monkeypatch):
    use_trace_double(monkeypatch, tmp_path)
    return Soak(tmp_path, seed=1)


@pytest.fixture
def short_soak(soak, monkeypatch):
    monkeypatch.setattr(producer, "EPISODES", [outputs, memory, threads, outputs])
    return soak


def sorts(report):
    return {fault.sort for fault in report.faults}


def test_nothing_is_lost_doubled_or_reordered(soak):
    report = soak.run(kills=20)
    assert report.faults == []
    assert report.set_aside or {kind for _, kind in report.accepted} == set(COMMANDS)
    assert report.kills["producer"] and report.kills["worker"]


def test_broken_deduplication_is_found_in_the_stores(short_soak, monkeypatch):
    def forget(db, key):
        db.execute("DELETE FROM receipts WHERE id = ?", (key.id,))

    monkeypatch.setattr(batch, "find_receipt", forget)
    monkeypatch.setattr(producer, "SHARE_SENT_TWICE", 1)
    monkeypatch.setattr(supervisor, "WORKERS", ())  # Or a client often finds the receipt itself.
    faults = short_soak.run(kills=2).faults
    assert any(fault.sort == "doubled" and "in outputs 2 times" in fault.what for fault in faults)


def test_a_lost_or_misplaced_effect_is_found_though_the_journal_is_right(short_soak):
    assert short_soak.run(kills=0).faults == []
    project = project_of(short_soak.sites[0].repo)
    lines = project.memory.read_text().splitlines(keepends=True)
    project.memory.write_text("".join(reversed(lines)))
    assert sorts(short_soak.report()) == {"reordered"}
    sql(project.database, "DELETE FROM agent_outputs WHERE id = 1")
    assert sorts(short_soak.report()) == {"reordered", "lost"}
