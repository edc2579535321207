from soda_state.commands import RecordOutput


def test_each_command_logs_one_event_without_its_text(client, worker):
    client.call(RecordOutput("executor", "a private summary"), id="one")
    event = worker.wait_for("command.applied", id="one")
    assert (event["kind"], event["actor"]) == ("output.record", "agent")
    assert event["project"] == client.project_id
    assert event["wait_ms"] >= 0 and event["duration_ms"] > 0
    assert worker.stop() == 0
    assert len(worker.logged("command.applied")) == 1
    assert "private" not in str(worker.events)
    assert not worker.noise
