from soda_state import commands as c
from tests.crashes.callers import Prepared
from tests.crashes.scenarios.attempts import at_work
from tests.publishing.upstream import Upstream


def with_landed_work(soda, repo):
    upstream = Upstream(repo, repo.parent)
    soda.call(c.StartRun("Build a parser", branch="work"))
    at_work(soda)
    soda.call(c.LandTask())
    return upstream


def publish(soda, repo):
    with_landed_work(soda, repo)
    return Prepared(c.PublishRun())


SCENARIOS = {"run.publish": publish}
