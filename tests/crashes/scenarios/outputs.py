from soda_state.commands import RecordOutput, UpdateOutput


def record(soda, repo):
    return RecordOutput("executor", "12 tests pass", content="ok\n" * 12)


def update(soda, repo):
    return UpdateOutput(soda.call(record(soda, repo)).id, summary="13 tests pass")


SCENARIOS = {"output.record": record, "output.update": update}
