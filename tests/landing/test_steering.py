"""What a person's controls do to the work."""

import pytest

from soda_state import commands as c
from tests.support import refused


@pytest.mark.parametrize("request_type", ["pause", "abort"])
@pytest.mark.parametrize("resume", [c.AddInput(type="resume"), c.ResumeRun()])
def test_no_task_begins_between_a_request_to_stop_and_a_resume(tracker, team, request_type, resume):
    task = team.new()
    team.call(c.StartRun("spec"))
    asked = team.call(c.AddInput(type=request_type))
    team.call(c.AddInput("A comment lifts nothing"))
    assert team.begin("ann").reason == "paused"
    assert team.call(c.PendingInputs()).inputs[0] == asked
    team.call(c.TakeInputs())
    assert team.begin("bob", task).reason == "paused"
    assert f"asked to {request_type}" in team.call(c.ShowStatus()).as_text()
    team.call(resume)
    assert team.begin("ann").task.id == task
    with refused("wrong_status"):
        team.call(c.ResumeRun())


@pytest.mark.parametrize("ending", [c.FinishRun("done"), c.StartRun("another")])
def test_a_request_to_stop_ends_with_its_run(team, ending):
    task = team.new()
    team.call(c.StartRun("spec"))
    team.call(c.AddInput(type="pause"))
    team.quietly(team.call, ending)
    assert team.begin("ann").task.id == task


def test_an_agent_can_still_act_on_a_request_to_pause(team):
    task = team.new()
    team.call(c.StartRun("spec"))
    team.call(c.AddInput(type="pause"))
    assert team.call(c.PauseRun()).status == "paused"
    team.call(c.ResumeRun())
    assert team.begin("ann").task.id == task
