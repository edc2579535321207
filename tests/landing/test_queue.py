"""Landings side by side, each in a process of its own."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from soda_state import Client
from soda_state import commands as c
from soda_state.landing import landing_queue
from tests.git.helpers import commit, write
from tests.landing import invariants
from tests.landing.helpers import outcome, receipt_of
from tests.support import SODA, git, project_of, wait_until

pytestmark = pytest.mark.slow


def start(team, **names):
    """Each actor writes one file, and joins the queue in this order."""
    for actor, name in names.items():
        team.work(actor, {name: f"{actor}\n"})
    return [team.start_landing(actor) for actor in names]


def start_batch(team, repo, **names):
    """As `start`, but all are in the first batch, as no check can run until all have joined."""
    with team.holding_the_slots():
        return start(team, **names)


def first_place(repo):
    return min((project_of(repo).runtime / "landing").glob("[0-9]*"))


def test_all_who_wait_share_one_check_and_one_move(tracker, team, gate, repo):
    begun = [team.work(actor, {actor[0]: ""}) for actor in ("ann", "bob", "cy")]
    first = team.start_landing("ann")
    gate.wait_for("a")
    landings = [first, *map(team.start_landing, ("bob", "cy"))]
    team.wait_for(ann="checking", bob="waiting", cy="waiting")
    gate.open()
    results = [receipt_of(landing)["result"] for landing in landings]
    assert (gate.seen(), team.queue()) == (["a", "a b c"], {})
    assert [(r["task"]["id"], r["task"]["status"], r["commit"]) for r in results] == [
        (one.task.id, "closed", tip.commit)
        for one, tip in zip(begun, invariants.tips(repo), strict=True)
    ]
    assert results[1]["check"] == results[2]["check"] != results[0]["check"]
    assert invariants.moves(repo) == [results[2]["commit"], results[0]["commit"]]
    assert [path.name for path in project_of(repo).worktree_root().glob("checks/*")] == ["slot.1"]
    assert git(repo, "for-each-ref", "refs/soda/candidates") == ""


def test_each_member_is_the_author_of_its_commit(team, gate, repo, monkeypatch):
    landings = []
    with team.holding_the_slots():
        for actor in ("ann", "bob"):
            monkeypatch.setenv("GIT_AUTHOR_NAME", actor.title())
            landings += start(team, **{actor: actor})
    gate.wait_for("ann bob")
    wait_until(
        lambda: [x.output for x in team.call(c.ShowLandingQueue()).landings] == ["waiting"] * 2
    )
    gate.open()
    assert [*map(outcome, landings)] == ["applied"] * 2
    assert git(repo, "log", "-2", "--format=%an").split() == ["Bob", "Ann"]


def test_a_batch_has_a_greatest_size(team, gate, repo):
    team.set(max_batch_size=2)
    gate.open()
    landings = start_batch(team, repo, ann="a", bob="b", cy="c")
    assert [*map(outcome, landings)] == ["applied"] * 3
    assert gate.seen() == ["a b", "a b c"]


@pytest.mark.parametrize("slots", [1, 3])
def test_a_bad_change_is_blamed_by_its_own_caller_and_the_rest_land(
    team, repo, tmp_path, monkeypatch, slots
):
    log = tmp_path / "log"
    line = f"echo $WHO $(ls | grep -v README) >> {log}; ! ls bad"
    team.set(check_command=line, max_parallel_checks=slots)
    landings = []
    with team.holding_the_slots(slots):
        for actor, name in {"ann": "a", "bob": "b", "cy": "bad", "di": "d", "ed": "e"}.items():
            monkeypatch.setenv("WHO", actor)
            landings += start(team, **{actor: name})
    errors = [receipt_of(landing)["error"] for landing in landings]
    assert [error and error["details"]["cause"] for error in errors] == [
        *(None, None, "change", None, None)
    ]
    assert team.landed() == [*"abde"]
    checks = log.read_text().splitlines()
    assert "cy a b bad" in checks
    if slots == 1:
        assert checks == ["ann a b bad d e", "ann a b", "cy a b bad", "cy bad", "di a b d e"]
    assert team.call(c.ReportRun()).total.failed_checks == 1


def test_a_change_that_hangs_costs_its_batch_one_time_limit(team, repo, tmp_path):
    team.set(check_command="test ! -e hangs || exec sleep 600", check_timeout_seconds=4)
    names = {"ann": "hangs", "bob": "b", "cy": "c", "di": "d"}
    hanging, *good = start_batch(team, repo, **names)
    assert [*map(outcome, good)] == ["applied"] * 3
    assert receipt_of(hanging)["error"]["details"]["cause"] == "change"
    attempts = team.call(c.ListAttempts()).attempts
    (own, *others) = [attempt.checks for attempt in attempts]
    assert [check.outcome for check in own] == ["timed_out"]
    assert all(check.finished_at < own[0].finished_at for (check,) in others)


def test_a_conflict_counts_only_against_landed_work(team, gate):
    with team.holding_the_slots():
        team.work("ann", {"same": "Ann's\n", "bad": ""})
        first = team.start_landing("ann")
        second, third = start(team, bob="same", cy="c")
    gate.wait_for("bad c same")
    gate.open()
    assert [*map(outcome, (first, second, third))] == ["check_failed", "applied", "applied"]


def test_a_failed_setup_is_blamed_on_its_own_change(team, gate, repo):
    team.work("ann", {"a": ""})
    team.work("bob", {"package.json": "{}"})
    team.set(worktree_setup_command="test ! -e package.json")
    gate.open()
    with team.holding_the_slots():
        landings = [team.start_landing(actor) for actor in ("ann", "bob")]
    assert [*map(outcome, landings)] == ["applied", "setup_failed"]


def test_a_member_that_can_no_longer_land_is_left_out(team, gate, repo):
    landings = start_batch(team, repo, ann="a", bob="b", cy="c")
    gate.wait_for("a b c")
    (attempt,) = team.call(c.ListAttempts(by_actor="bob")).attempts
    team.call(c.BlockTask(attempt.task_id, "Not now", force=True))
    gate.open()
    assert [*map(outcome, landings)] == ["applied", "lease_expired", "applied"]
    assert (team.landed(), "a c" in gate.seen()) == (["a", "c"], True)


def test_a_persons_edit_in_one_members_way_holds_up_only_that_one(team, gate, repo):
    landings = start_batch(team, repo, ann="a", bob="b", cy="c")
    write(repo, {"b": "Mine\n"})
    gate.open()
    assert [*map(outcome, landings)] == ["applied", "uncommitted_work", "applied"]
    assert team.notices() == []  # The landing behind it has shown that work can land.


@pytest.mark.parametrize("victim", ["ann", "bob"])
def test_a_batch_goes_on_without_a_caller_that_dies(team, gate, repo, tmp_path, victim):
    name, other = victim[0], "b" if victim == "ann" else "a"
    team.set(check_command=f"[ ! -e {name} ] || exec 9>{tmp_path}/lock; flock -s 9; {gate.command}")
    with team.holding_the_slots():
        team.work("ann", {"a": ""}), team.work("bob", {"b": ""})
        landings = {actor: team.start_landing(actor, f"--id={actor}") for actor in ("ann", "bob")}
    gate.wait_for("a b")
    landings.pop(victim).kill()
    gate.wait_for("a b", other)
    wait_until(lambda: os.system(f"flock -n {tmp_path}/lock true") == 0, "the check to end")
    gate.open()
    assert ([*map(outcome, landings.values())], team.landed()) == (["applied"], [other])
    team.call(c.WaitForQueue())
    (failed,) = (e for e in team.call(c.ListJournal()).entries if e.id == victim)
    assert (failed.status, failed.error.code) == ("failed", "abandoned")
    team.land(victim)
    assert git(repo, "for-each-ref", "refs/soda/candidates") == ""


def test_a_member_that_dies_once_it_has_landed_still_gets_its_receipt(tracker, team, gate, repo):
    team.work("ann", {"a": ""}), team.work("bob", {"b": ""})
    with team.holding_the_slots():
        first, second = team.start_landing("ann"), team.start_landing("bob", "--id=second")
        second.send_signal(signal.SIGSTOP)
        os.waitpid(second.pid, os.WUNTRACED)
        team.set_silence("bob", -3600)
    gate.open()
    assert outcome(first) == "applied"
    second.kill()
    second.wait()
    landed = team.call(c.LandTask(), id="second", actor="bob")
    assert (landed.task.status, landed.check.outcome) == ("closed", "passed")
    assert landed.commit == invariants.tips(repo)[1].commit


def test_a_suspended_caller_loses_its_place_and_holds_up_no_check(team, gate, repo):
    (first,) = start(team, ann="a")
    gate.wait_for("a")
    (second,) = start(team, bob="b")
    first.send_signal(signal.SIGSTOP)
    os.waitpid(first.pid, os.WUNTRACED)
    team.set_silence("ann", landing_queue.SILENCE_SECONDS)
    gate.open()
    assert outcome(second) == "applied"
    first.send_signal(signal.SIGCONT)
    assert (outcome(first), team.landed()) == ("abandoned", ["b"])


def test_a_clock_that_jumps_evicts_nobody(team, gate, repo, monkeypatch):
    (landing,) = start(team, ann="a")
    later = time.time() + 3600
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda: later)
        assert [entry.actor for entry in landing_queue.entries(project_of(repo))] == ["ann"]
    gate.open()
    assert outcome(landing) == "applied"


def test_a_place_has_a_heartbeat_and_keeps_its_lease_with_no_command(team, gate, repo):
    (landing,) = start(team, ann="bad")
    gate.wait_for("bad")
    (task,) = team.call(c.ListTasks()).tasks
    journal = team.call(c.ListJournal()).entries
    team.expire(task.id)
    heartbeat, beats = first_place(repo) / landing_queue.HEARTBEAT, set()
    wait_until(lambda: beats.add(heartbeat.stat().st_mtime) or len(beats) > 2, "heartbeats")
    assert team.call(c.ListJournal()).entries == journal
    assert team.begin("bob").reason == "waiting"
    assert team.call(c.ClaimTask(), actor="bob").task is None
    gate.open()
    assert outcome(landing) == "check_failed"
    assert team.call(c.ShowTask(task.id)).claimed_by == "ann"


def test_waiting_uses_up_none_of_a_landings_own_time(team, repo):
    team.set(check_command="true", check_timeout_seconds=3)
    team.work("ann", {"a": ""})
    with team.holding_the_slots(seconds=3.5), Client.open(repo, actor="ann", timeout=0) as hasty:
        assert hasty.call(c.LandTask()).check.outcome == "passed"


def test_git_gc_spares_the_candidates(team, gate, repo):
    landings = start_batch(team, repo, ann="a", bob="b")
    gate.wait_for("a b")
    last = team.call(c.ShowLandingQueue()).landings[-1].commit
    assert git(repo, "for-each-ref", "--format=%(objectname)", "refs/soda/candidates") == last
    git(repo, "gc", "--quiet", "--prune=now")
    gate.open()
    assert [*map(outcome, landings)] == ["applied"] * 2


def test_a_move_of_the_target_needs_a_new_check_unless_it_changes_only_tasks(team, gate, repo):
    team.work("ann", {"a": ""})
    argv = [*SODA, "task", "land", "--actor=ann"]
    with subprocess.Popen(argv, cwd=repo, stderr=subprocess.PIPE, text=True) as landing:
        try:
            gate.wait_for("a")
            commit(repo, {"by-hand": ""})
            gate.wait_for("a", "a by-hand")
            assert team.call(c.CommitTasks()).commit
        finally:
            gate.open()
        assert "main has moved, so the landing starts again" in landing.stderr.read()
    assert (landing.returncode, gate.seen()) == (0, ["a", "a by-hand"])


@pytest.mark.parametrize("editor", ["ann", "bob"])
def test_files_that_their_author_has_since_edited_do_not_land(team, gate, repo, editor):
    paths = {actor: team.work(actor, {actor: "Wrong\n"}).path for actor in ("ann", "bob")}
    with team.holding_the_slots():
        landings = {actor: team.start_landing(actor) for actor in paths}
    gate.wait_for("ann bob")
    Path(paths[editor], editor).write_text("Right\n")
    gate.open()
    assert {actor: outcome(landing) for actor, landing in landings.items()} == {
        actor: "abandoned" if actor == editor else "applied" for actor in paths
    }
    team.land(editor)
    assert git(repo, "show", f"main:{editor}") == "Right"


def test_a_cache_that_appears_while_a_landing_waits_is_no_edit(team, gate):
    folder = team.work("ann", {"a": ""}).path
    landing = team.start_landing("ann")
    write(folder, {"tools/__pycache__/a.pyc": ""})
    gate.open()
    assert (outcome(landing), team.landed()) == ("applied", ["a"])
