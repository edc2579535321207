from soda_state.commands import BeginIteration, RetryCommand, StartRun


def retry(soda, repo):
    assert soda.send(BeginIteration("Too early"), id="early").status == "rejected"
    soda.call(StartRun("Build a parser"))
    return RetryCommand("early")


SCENARIOS = {"queue.retry": retry}
