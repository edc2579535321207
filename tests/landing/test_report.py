"""What tasks produced and cost."""

import math

import pytest

from soda_state import commands as c
from tests.support import cli, refused


def record(team, actor, **fields):
    return team.call(c.RecordOutput("executor", "Did it", **fields), actor=actor)


def test_an_output_counts_for_the_task_that_its_actor_holds(tracker, team):
    begun, claimed = team.work("ann", {"a": ""}).task.id, team.new()
    team.call(c.ClaimTask(claimed, another=True), actor="ann")
    first = record(team, "ann", tokens=0, cost=0.5)
    assert (first.task_id, first.tokens, first.cost) == (begun, 0, 0.5)
    assert record(team, "bob").task_id is None
    team.land("ann")
    assert record(team, "ann").task_id == claimed
    late = record(team, "ann", task_id=begun)
    shown = team.call(c.ShowTask(begun))
    assert shown.outputs == team.call(c.ListOutputs(task_id=begun)).outputs == [first, late]
    assert "output 1 (executor, ann, 0 tokens, cost 0.5): Did it" in shown.as_text()
    assert team.call(c.ShowOutput(first.id)).cost == 0.5


def test_an_output_sees_the_claims_and_tasks_of_its_own_batch(embedded, client):
    task = client.call(c.CreateTask("A task")).id
    commands = [c.RecordOutput("a", "b"), c.ClaimTask(), c.RecordOutput("a", "b")]
    before, _, after = [client.submit(command) for command in commands]
    assert (before.result().task_id, after.result().task_id) == (None, task)


@pytest.mark.parametrize("bad", [{"tokens": -1}, {"cost": math.nan}, {"cost": math.inf}])
def test_bad_usage_is_refused(team, bad):
    with refused("invalid", next(iter(bad))):
        record(team, "ann", **bad)


def test_an_unknown_task_is_refused(team):
    with refused("not_found", "i-none"):
        record(team, "ann", task_id="i-none")
    assert team.call(c.ListOutputs()).outputs == []


def test_the_report_adds_up_a_run(embedded, team, repo):
    record(team, "ann", tokens=1000)
    run = team.call(c.StartRun("Spec")).id
    team.set(check_command="test ! -e bad")
    first = team.work("ann", {"bad": ""}).task.id
    record(team, "ann", tokens=10, cost=0.1)
    with refused("check_failed"):
        team.land("ann")
    team.call(c.ReleaseTask(first), actor="ann")
    second = team.work("cy", {"c": ""}).task.id
    team.set(check_command="true")
    team.begin("bob", first)
    record(team, "bob", tokens=20, cost=0.2)
    commits = [team.land(actor).commit for actor in ("bob", "cy")]
    team.call(c.RevertTask(second))
    record(team, "planner", tokens=5)

    report = team.call(c.ReportRun())
    assert [(t.task_id, t.status, t.attempts, t.tokens, t.cost) for t in report.by_task] == [
        (first, "closed", 2, 30, 0.3),
        (second, "open", 1, 0, 0),
    ]
    assert [(a.actor, a.commits, a.reverts, a.failed_checks) for a in report.by_actor] == [
        ("ann", 0, 0, 1),
        ("bob", 1, 0, 0),
        ("cy", 1, 1, 0),
        ("planner", 0, 0, 0),
    ]
    assert [(x.commit, x.is_reverted) for x in report.landings] == [
        (commits[0], False),
        (commits[1], True),
    ]
    assert report.total.tokens == 35
    assert report.total.seconds == pytest.approx(sum(t.seconds for t in report.by_task))
    assert "Work of ann" in cli(repo, "run", "report").stdout

    team.call(c.FinishRun("aborted"))
    assert team.call(c.ReportRun(run)).total == report.total
    assert team.call(c.ReportRun()).total.tokens == 1035


def test_the_report_lists_the_last_tasks_and_still_counts_all(embedded, team):
    landed = []
    for name in "abc":
        landed.append(team.work("ann", {name: ""}).task.id)
        team.land("ann")
    assert team.call(c.ReportRun()).left_out is None
    report = team.call(c.ReportRun(limit=2))
    assert [row.task_id for row in report.by_task] == landed[1:]
    assert [row.task_id for row in report.landings] == landed[1:]
    assert report.left_out == {"by_task": 1, "landings": 1}
    assert report.total.commits == report.by_actor[0].commits == 3
