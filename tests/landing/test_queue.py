"""Landings side by side, each in a process of its own."""

import os
import signal
import time

from soda_state import commands as c
from soda_state.landing.landing_queue import SILENCE_SECONDS
from tests.git.helpers import commit
from tests.landing.helpers import outcome
from tests.support import project_of, wait_until


def start(team, **names):
    """Each actor writes one file, and joins the queue in this order."""
    for actor, name in names.items():
        team.work(actor, {name: f"{actor}\n"})
    return [team.start_landing(actor) for actor in names]


def test_each_is_checked_once_on_top_of_those_ahead(team, gate):
    landings = start(team, ann="a", bob="b", cy="c")
    gate.wait_for("a", "a b", "a b c")
    wait_until(
        lambda: [x.output for x in team.call(c.ShowLandingQueue()).landings] == ["waiting"] * 3
    )
    gate.open()
    assert [*map(outcome, landings)] == ["applied"] * 3
    assert (gate.seen(), team.landed(), team.queue()) == (["a", "a b", "a b c"], [*"abc"], {})


def test_those_behind_a_failure_are_checked_again_without_it(team, gate):
    landings = start(team, ann="a", bob="bad", cy="c")
    gate.wait_for("a", "a bad", "a bad c")
    gate.open()
    assert [*map(outcome, landings)] == ["applied", "check_failed", "applied"]
    assert "a c" in gate.seen()
    assert team.landed() == ["a", "c"]


def test_a_conflict_counts_only_against_landed_work(team, gate):
    team.work("ann", {"same": "Ann's\n", "bad": ""})
    first = team.start_landing("ann")
    (second,) = start(team, bob="same")
    team.wait_for(ann="checking", bob="failed")
    gate.open()
    assert (outcome(first), outcome(second)) == ("check_failed", "applied")


def test_a_failed_setup_counts_only_against_landed_work(team, gate, repo):
    team.work("ann", {"bad": ""})
    team.work("bob", {"b": ""})
    team.set(worktree_setup_command="test ! -e bad -o ! -e b")
    landings = [team.start_landing(actor) for actor in ("ann", "bob")]
    team.wait_for(ann="checking", bob="failed")
    gate.open()
    assert [*map(outcome, landings)] == ["check_failed", "applied"]


def test_a_dead_caller_is_evicted_and_its_check_is_stopped(team, gate, tmp_path):
    team.set(check_command=f"[ ! -e a ] || exec 9>{tmp_path}/lock; flock -s 9; {gate.command}")
    team.work("ann", {"a": ""})
    first = team.start_landing("ann", "--id=first")
    (second,) = start(team, bob="b")
    gate.wait_for("a", "a b")
    first.kill()
    gate.wait_for("a", "a b", "b")
    wait_until(lambda: os.system(f"flock -n {tmp_path}/lock true") == 0, "the checks to end")
    gate.open()
    assert (outcome(second), team.landed()) == ("applied", ["b"])
    team.call(c.WaitForQueue())
    (failed,) = (e for e in team.call(c.ListJournal()).entries if e.id == "first")
    assert (failed.status, failed.error.code) == ("failed", "abandoned")
    team.land("ann")


def test_a_suspended_caller_is_evicted_and_fails_when_it_wakes(team, gate, repo):
    first, second = start(team, ann="a", bob="b")
    gate.wait_for("a", "a b")
    first.send_signal(signal.SIGSTOP)
    os.waitpid(first.pid, os.WUNTRACED)
    long_ago = time.time() - SILENCE_SECONDS
    os.utime(min((project_of(repo).runtime / "landing").iterdir()), (long_ago, long_ago))
    gate.open()
    assert outcome(second) == "applied"
    first.send_signal(signal.SIGCONT)
    assert (outcome(first), team.landed()) == ("abandoned", ["b"])


def test_a_place_has_a_heartbeat_and_keeps_its_lease_with_no_command(team, gate, repo):
    (landing,) = start(team, ann="bad")
    gate.wait_for("bad")
    (task,) = team.call(c.ListTasks()).tasks
    journal = team.call(c.ListJournal()).entries
    team.expire(task.id)
    (place,) = (project_of(repo).runtime / "landing").iterdir()
    beats = set()
    wait_until(lambda: beats.add(place.stat().st_mtime) or len(beats) > 3, "heartbeats")
    assert team.call(c.ListJournal()).entries == journal
    assert team.begin("bob").reason == "waiting"
    assert team.call(c.ClaimTask(), actor="bob").task is None
    gate.open()
    assert outcome(landing) == "check_failed"
    assert team.call(c.ShowTask(task.id)).claimed_by == "ann"


def test_a_move_of_the_target_needs_a_new_check_unless_it_changes_only_tasks(team, gate, repo):
    (landing,) = start(team, ann="a")
    gate.wait_for("a")
    commit(repo, {"by-hand": ""})
    gate.wait_for("a", "a by-hand")
    assert team.call(c.CommitTasks()).commit
    gate.open()
    assert (outcome(landing), gate.seen()) == ("applied", ["a", "a by-hand"])


def test_checks_are_limited_in_number(team, gate):
    team.set(max_parallel_checks=1)
    landings = start(team, ann="a", bob="b")
    team.wait_for(ann="checking", bob="waiting")
    gate.wait_for("a")
    assert team.queue()["bob"] == "waiting"
    gate.open()
    assert [*map(outcome, landings)] == ["applied"] * 2
