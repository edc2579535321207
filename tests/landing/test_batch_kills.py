"""A batch's first caller, which is also the writer, or one of its members, dies at each step."""

import os
import signal

import pytest

from soda_state import Client
from soda_state import commands as c
from soda_state.landing import landing_queue
from soda_state.system import faults
from tests.crashes.world import World
from tests.crashes.writers import dying_at, exit_status_of, fork, points_passed
from tests.git.helpers import commit, locks_in
from tests.landing import invariants
from tests.support import TIMEOUT_SECONDS, project_of, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")]

ACTORS = ("ann", "bob", "cy")
# SODA_ALL_CRASHES=1 kills the first caller at every point, and not only at these.
STEPS = {
    "ann": [
        *("landing.merged", "check.finished", "preparation.finished", "git.before_change"),
        *("git.changed", "landing.target_moved", "landing.task_closed", "batch.committed"),
    ],
    "bob": ["landing.queued", "preparation.finished"],
}


def land(repo, actor, hook=None):
    faults.hook = hook
    with Client.open(repo, actor=actor) as client:
        client.send(c.LandTask(), id=actor)


def land_together(team, repo, victim, hook):
    """`hook` gets the victim's points from when it joins the queue. Gives its exit status."""
    project, callers, has_joined = project_of(repo), {}, []

    def from_the_queue_on(point):
        has_joined.extend([point] * (point == "landing.queued"))
        if has_joined:
            hook(point)

    def is_queued(actor):
        queued = {entry.actor for entry in landing_queue.entries(project)}
        return actor in queued or not callers[actor].is_alive()

    try:
        with team.holding_the_slots():
            for actor in ACTORS:
                callers[actor] = fork(
                    land, repo, actor, from_the_queue_on if actor == victim else None
                )
                wait_until(lambda actor=actor: is_queued(actor), f"{actor} to join the queue")
        for caller in callers.values():
            caller.join(TIMEOUT_SECONDS)
    finally:
        statuses = {actor: caller.exitcode for actor, caller in callers.items()}
        for caller in callers.values():
            caller.kill()
    assert [status for actor, status in statuses.items() if actor != victim] == [0, 0]
    return statuses[victim]


def killing_at(name, occurrence):
    seen = []

    def hook(point):
        seen.append(point)
        if point == name and seen.count(name) == occurrence:
            os.kill(os.getpid(), signal.SIGKILL)

    return hook


@pytest.mark.timeout(900)
def test_each_task_is_closed_exactly_when_its_commit_is_on_the_target(
    tracker, team, soda, repo, soda_home, tmp_path, tmp_path_factory
):
    passed, spare = tmp_path / "passed", tmp_path_factory.mktemp("spare")
    team.set(check_command=invariants.recording("true", passed))
    tasks = {actor: team.work(actor, {actor: ""}).task.id for actor in ACTORS}
    soda.close()
    world = World([tmp_path, soda_home], spare)
    kills = [(victim, point, 1) for victim, points in STEPS.items() for point in points]
    if os.environ.get("SODA_ALL_CRASHES") == "1":
        with (spare / "points").open("w", buffering=1) as log:
            land_together(team, repo, "ann", lambda point: print(point, file=log))
        points = (spare / "points").read_text().split()
        kills += [("ann", point, points[: n + 1].count(point)) for n, point in enumerate(points)]

    for victim, point, occurrence in dict.fromkeys(kills):
        print("killed", victim, "at", point, occurrence)
        world.reset()
        status = land_together(team, repo, victim, killing_at(point, occurrence))
        # Which caller is the writer for the members' own commands varies, and so do later points.
        assert status == -signal.SIGKILL or point not in STEPS[victim] or occurrence > 1
        with Client.open(repo) as client:
            client.call(c.WaitForQueue())
            landed = {tip.landed: tip.commit for tip in invariants.tips(repo)}
            for actor, task in tasks.items():
                assert (client.call(c.ShowTask(task)).status == "closed") == (task in landed)
                receipt = client.send(c.LandTask(), id=actor, actor=actor)
                if task in landed:
                    assert receipt.result["commit"] == landed[task]
                else:
                    assert (actor, receipt.error.code) == (victim, "abandoned")
                    client.call(c.LandTask(), actor=actor)
        assert sorted(tip.landed for tip in invariants.tips(repo)) == sorted(tasks.values())
        assert (invariants.unchecked(repo, passed), locks_in(repo)) == ([], [])


@pytest.mark.parametrize("cause", ["change", "target"])
def test_a_failure_is_acted_on_once(
    tracker, cause, team, soda, repo, soda_home, tmp_path, tmp_path_factory
):
    team.set(check_command="test ! -e bad", max_landing_failures=1)
    task = team.work("ann", {"bad" if cause == "change" else "a": ""}).task.id
    commit(repo, {"bad" if cause == "target" else "b": ""})
    soda.close()
    world = World([tmp_path, soda_home], tmp_path_factory.mktemp("spare"))
    try:
        points = points_passed(land, repo, "ann")
    finally:
        faults.hook = None
    for number in range(points.index("preparation.finished") + 1, len(points)):
        if points[number] in points[number + 1 :] and os.environ.get("SODA_ALL_CRASHES") != "1":
            continue
        print("killed at", number, points[number])
        world.reset()
        assert exit_status_of(land, repo, "ann", dying_at(number)) == -signal.SIGKILL
        with Client.open(repo, actor="ann") as client:
            assert client.send(c.LandTask(), id="ann").error
            statuses = {one.id: one.status for one in client.call(c.ListTasks()).tasks}
        own = statuses.pop(task)
        assert (own, [*statuses.values()]) == (
            ("open", []) if cause == "change" else ("in_progress", ["open"])
        )
