"""A failed check names its cause, and only a change's own failures count against it."""

import pytest

from soda_state import commands as c
from tests.git.helpers import commit, write
from tests.landing.helpers import receipt_of
from tests.support import git


@pytest.fixture
def fail(soda):
    def fail(actor):
        error = soda.send(c.LandTask(), actor=actor).error
        assert error.code == "check_failed", error
        return error.details

    return fail


def test_a_failing_target_makes_one_urgent_task_and_takes_its_fix(tracker, team, repo, fail):
    team.set(check_command="! ls broken", max_landing_failures=1, max_attempts=1)
    commit(repo, {"broken": ""})
    task = team.work("ann", {"a": ""}).task.id
    team.new("Less urgent", priority=1)
    first, second = fail("ann"), fail("ann")
    assert (first["cause"], second["task_id"]) == ("target", first["task_id"])
    assert team.notices() == [("target_failing", "main", first["task_id"])]
    assert team.call(c.ReleaseTask(task), actor="ann").status == "open"

    fix = team.begin("bob")
    assert (fix.task.id, fix.task.priority) == (first["task_id"], 0)
    assert fix.task.description.endswith("\n    broken")
    write(fix.path, {"broken": None})
    team.land("bob")
    assert team.notices() == []
    team.begin("ann", task)
    assert team.land("ann").task.status == "closed"


def test_the_task_to_fix_a_target_is_closed_once_that_passes(tracker, team, repo, fail):
    team.set(check_command="test ! -e broken")
    commit(repo, {"broken": ""})
    team.work("ann", {"a": ""})
    fix = fail("ann")["task_id"]
    commit(repo, {"broken": None})
    team.land("ann")
    assert (team.status(fix), team.notices()) == ("closed", [])


def test_failing_to_fix_the_target_counts(team, repo, fail):
    team.set(check_command="test ! -e broken", max_landing_failures=1)
    commit(repo, {"broken": ""})
    team.work("ann", {"a": ""})
    fix = fail("ann")["task_id"]
    write(team.begin("bob", fix).path, {"b": ""})
    assert fail("bob")["cause"] == "target"
    assert team.endings(fix) == [("bob", "released")]


def test_a_target_that_passed_earlier_is_checked_again(team, tmp_path, fail):
    team.set(check_command=f"test ! -e {tmp_path}/outage")
    team.work("ann", {"a": ""})
    team.land("ann")
    (tmp_path / "outage").touch()
    team.work("bob", {"b": ""})
    assert fail("bob")["cause"] == "target"


def test_on_a_failing_target_a_batch_is_not_halved(team, gate, repo):
    commit(repo, {"bad": ""})
    for actor in ("ann", "bob", "cy", "di"):
        team.work(actor, {actor[0]: ""})
    gate.open()
    with team.holding_the_slots():
        landings = [team.start_landing(actor) for actor in ("ann", "bob", "cy", "di")]
    details = [receipt_of(landing)["error"]["details"] for landing in landings]
    assert {(one["cause"], one["task_id"]) for one in details} == {
        ("target", details[0]["task_id"])
    }
    assert gate.seen().count("bad") == 1


@pytest.mark.parametrize("shares_a_file", [True, False])
def test_a_clash_names_the_tasks_and_does_not_count(tracker, team, repo, fail, shares_a_file):
    lines = "\n" * 9
    commit(repo, {"shared": f"top{lines}bottom\n"})
    team.set(check_command="test ! -e a -o ! -e c", max_landing_failures=1)
    ann = team.work("ann", {"a": "", "shared": f"Ann's{lines}bottom\n"})
    bob = team.work("bob", {"b": ""})
    team.work("cy", {"c": ""} | ({"shared": f"top{lines}Cy's\n"} if shares_a_file else {}))
    team.land("ann"), team.land("bob")
    details = fail("cy")
    tasks = [ann.task.id] if shares_a_file else [ann.task.id, bob.task.id]
    assert (details["cause"], details["tasks"], "ending" in details) == ("clash", tasks, False)
    assert fail("cy")["cause"] == "change"  # The target has been merged into it.


def test_an_attempt_ends_and_counts_after_so_many_failures(tracker, team, fail):
    team.set(check_command="test ! -e bad", max_landing_failures=2, max_attempts=2)
    task = team.work("ann", {"bad": ""}).task.id
    assert [fail("ann").get("ending") for _ in range(2)] == [None, "released"]
    assert (team.status(task), team.endings(task)) == ("open", [("ann", "released")])
    team.begin("bob")
    assert [fail("bob")["cause"] for _ in range(2)] == ["change", "change"]
    assert team.status(task) == "blocked"


@pytest.mark.parametrize("retries", [0, 1])
def test_a_tree_that_fails_and_then_passes_is_flaky(team, repo, tmp_path, fail, retries):
    once = f"test ! -e a -o -e {tmp_path}/ran || ! touch {tmp_path}/ran"
    team.set(check_command=once, check_retries=retries)
    task = team.work("ann", {"a": ""}).task.id
    if not retries:
        assert (fail("ann")["cause"], team.notices()) == ("change", [])
    team.land("ann")
    assert team.notices() == [("flaky", git(repo, "rev-parse", "main^{tree}"), task)]


def test_a_change_of_the_check_makes_nothing_flaky(team, fail):
    team.set(check_command="test ! -e a")
    team.work("ann", {"a": ""})
    fail("ann")
    team.set(check_command="true")
    team.land("ann")
    assert team.notices() == []


def test_a_checkout_in_the_way_needs_a_person_until_work_lands(team, soda, repo):
    task = team.work("ann", {"a": ""}).task.id
    write(repo, {"a": "Mine\n"})
    assert soda.send(c.LandTask(), actor="ann").error.code == "uncommitted_work"
    assert team.notices() == [("checkout_in_the_way", "main", task)]
    write(repo, {"a": None})
    team.land("ann")
    assert team.notices() == []


def test_with_no_check_each_receipt_says_so(team, soda):
    task = team.work("ann", {"a": ""}).task.id
    for command in (c.LandTask(), c.RevertTask(task)):
        (warning,) = soda.send(command, actor="ann").warnings
        assert warning.startswith("Nothing was checked") and "soda-state init" in warning


def test_a_passing_check_of_the_target_withdraws_the_task_to_fix_it(tracker, team, repo, fail):
    team.set(check_command="! ls broken")
    commit(repo, {"broken": ""})
    team.work("ann", {"a": ""})
    fix = fail("ann")["task_id"]
    git(repo, "rm", "broken")
    git(repo, "commit", "--message", "Mend")
    team.call(c.RunCheck(target_only=True))
    assert (team.notices(), team.status(fix)) == ([], "closed")


def test_a_new_actor_can_begin_the_fix_of_a_target_whose_setup_fails(soda, team, repo):
    commit(repo, {"package.json": "sound"})
    team.set(check_command="true", worktree_setup_command="grep -q sound package.json")
    team.work("ann", {"a": ""})
    commit(repo, {"package.json": "broken"})
    fix = soda.send(c.LandTask(), actor="ann").error.details["task_id"]
    with pytest.warns(UserWarning, match="worktree_setup_command failed"):
        begun = team.begin("bob")
    write(begun.path, {"package.json": "sound again"})
    assert team.land("bob").task.id == fix
