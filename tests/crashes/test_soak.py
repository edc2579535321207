"""A short soak, and proof that its checker can fail."""

import os
import signal

import pytest

from soda_state import Client
from soda_state.commands import ReopenTask, StartRun
from soda_state.writer.batch import Batch
from tests.crashes.soak import checker, person, producer, supervisor
from tests.crashes.soak.episodes import (
    a_batch,
    a_handover,
    a_publication,
    an_aborted_run,
    memory,
    outputs,
    threads,
)
from tests.crashes.soak.night import BRANCH, Night
from tests.crashes.soak.supervisor import Soak
from tests.crashes.writers import drain, dying_at, exit_status_of
from tests.landing import invariants
from tests.support import git, project_of
from tests.tasks.fixtures import use_trace_double
from tests.upkeep.support import sql

CRASHES_OF_A_POISON_COMMAND = 5
RUN_KINDS = {"run.start", "run.abort", "run.delete"}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")]


@pytest.fixture
def soak(tmp_path, monkeypatch):
    use_trace_double(monkeypatch, tmp_path)
    return Soak(tmp_path, seed=1)


@pytest.fixture
def short_soak(soak, monkeypatch):
    monkeypatch.setattr(producer, "EPISODES", [outputs, memory, threads, outputs])
    return soak


@pytest.fixture
def poisoned_soak(soak, monkeypatch):
    """In each project, the first command of the only episode with runs is a poison command."""
    monkeypatch.setattr(producer, "EPISODES", [an_aborted_run, outputs, memory, threads])
    monkeypatch.setattr(supervisor, "WORKERS", ())
    for index, site in enumerate(soak.sites):
        number = index * producer.PER_PROJECT
        with Client.open(site.repo, actor=f"producer-{number}") as client:
            client.submit(StartRun("To be aborted"), id=f"p{number}e0x0z")
        for _ in range(CRASHES_OF_A_POISON_COMMAND):
            assert exit_status_of(drain, project_of(site.repo), dying_at(1)) == -signal.SIGKILL
    return soak


def sorts(report):
    return {fault.sort for fault in report.faults}


@pytest.mark.timeout(1200)
def test_nothing_is_lost_doubled_or_reordered(soak):
    report = soak.run(kills=int(os.environ.get("SODA_SOAK_KILLS", 20)))
    assert report.faults == []
    assert report.uncovered == set()
    assert report.kills["producer"] and report.kills["worker"]


def test_a_night_is_judged_by_what_was_published(tmp_path):
    night = Night(tmp_path, seed=1)
    assert night.run(kills=0) == []
    git(night.remote, "branch", "--force", BRANCH, "main")
    assert [fault.sort for fault in night.faults()] == ["lost"] * len(night.tasks)


def test_what_a_dead_letter_cut_short_is_still_covered(poisoned_soak):
    report = poisoned_soak.run(kills=0)
    assert (report.dead_lettered, report.faults) == (2, [])
    assert report.covered >= RUN_KINDS


def test_missing_coverage_is_found_despite_a_dead_letter(poisoned_soak, monkeypatch):
    monkeypatch.setattr(Soak, "_repeat_after_dead_letters", lambda soak: None)
    report = poisoned_soak.run(kills=0)
    assert report.dead_lettered == 2
    assert report.uncovered >= RUN_KINDS
    assert "output.record" not in report.uncovered


def test_broken_deduplication_is_found_in_the_stores(short_soak, monkeypatch):
    def forget(batch, key):
        batch._db.execute("DELETE FROM receipts WHERE id = ?", (key.id,))

    monkeypatch.setattr(Batch, "_earlier_receipt", forget)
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


def test_a_checks_worktree_is_left_over_only_if_a_prune_cannot_remove_it(soak, monkeypatch):
    monkeypatch.setattr(producer, "EPISODES", [a_publication, memory, threads, memory])
    repo = soak.sites[0].repo
    slot = project_of(repo).worktree_root() / "checks" / "slot.9"
    git(repo, "worktree", "add", "--detach", "--lock", slot)
    (fault,) = soak.run(kills=0).faults
    assert fault.sort == "leftover" and str(slot) in fault.what


def test_an_actors_worktree_is_left_over_though_a_prune_could_remove_it(short_soak):
    repo = short_soak.sites[0].repo
    folder = project_of(repo).worktree_root() / "actors" / "ann"
    git(repo, "worktree", "add", "--detach", folder)
    (fault,) = short_soak.run(kills=0).faults
    assert fault.sort == "leftover" and str(folder) in fault.what
    assert not folder.exists()


def test_a_persons_lost_edit_is_found(short_soak):
    person.made_files(short_soak.sites[0].repo).touch()
    (fault,) = short_soak.run(kills=0).faults
    assert "person's edit" in fault.what


@pytest.mark.parametrize(
    ("broken", "replacement", "sort", "words"),
    [
        ("landing.holder.is_live", True, "unfenced", "after its attempt had ended"),
        ("landing.task_updates.update_task", None, "lost", "and is in_progress"),
        ("landing.checks.CheckRun.error", None, "unchecked", "passed no check"),
    ],
)
def test_a_broken_landing_is_found(soak, monkeypatch, broken, replacement, sort, words):
    monkeypatch.setattr(producer, "EPISODES", [a_handover, memory, threads])
    monkeypatch.setattr(f"soda_state.{broken}", lambda *_: replacement)
    found = [fault.what for fault in soak.run(kills=0).faults if fault.sort == sort]
    assert len(found) == len(soak.sites) and all(words in what for what in found)
    if sort != "lost":  # Its attempt keeps the mark that says its task has yet to be updated.
        assert sort in {fault.sort for fault in checker.check_landings_under_way(soak.sites[0])}


def test_a_task_that_disagrees_with_its_target_is_found_while_others_work(soak, monkeypatch):
    monkeypatch.setattr(producer, "EPISODES", [a_batch, memory, threads, memory])
    assert soak.run(kills=0).faults == []
    for site in soak.sites:
        tips = invariants.tips(site.repo)
        assert len(tips) == 4 > len(invariants.moves(site.repo))
        with Client.open(site.repo) as client:
            client.call(ReopenTask(tips[0].landed))
        assert [fault.sort for fault in checker.check_landings_under_way(site)] == ["lost"]
