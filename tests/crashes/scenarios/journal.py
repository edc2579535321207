from soda_state.commands import BeginIteration, DismissFailures, RetryCommand, StartRun


def retry(soda, repo):
    assert soda.send(BeginIteration("Too early"), id="early").status == "rejected"
    soda.call(StartRun("Build a parser"))
    return RetryCommand("early")


def dismiss(soda, repo):
    assert soda.send(BeginIteration("Too early"), id="early").status == "rejected"
    return DismissFailures(["early"])


SCENARIOS = {"queue.dismiss": dismiss, "queue.retry": retry}
