from soda_state import commands as c
from soda_state.commands.publishing import MergeUpstream
from tests.crashes.callers import Prepared
from tests.crashes.scenarios.attempts import at_work
from tests.git.helpers import commit
from tests.publishing.upstream import Upstream
from tests.support import git


def with_landed_work(soda, repo):
    upstream = Upstream(repo, repo.parent)
    soda.call(c.StartRun("Build a parser", branch="work"))
    at_work(soda)
    soda.call(c.LandTask())
    return upstream


def publish(soda, repo):
    with_landed_work(soda, repo)
    return Prepared(c.PublishRun())


def finish(soda, repo):
    upstream = with_landed_work(soda, repo)
    soda.call(c.PublishRun())
    upstream.merge("squash")
    return Prepared(c.PublishRun())


def merge(soda, repo):
    """The target is checked out with uncommitted tasks, one of which a teammate has landed."""
    upstream = Upstream(repo, repo.parent)
    task = at_work(soda).task.id
    commit(repo, {"b.txt": "Ours\n"})
    theirs = upstream.push({"a.txt": "Theirs\n"}, message=f"Do it\n\nTask: {task}")
    git(repo, "fetch", "--quiet")
    return Prepared(MergeUpstream("main", "origin/main", theirs))


SCENARIOS = {
    "run.merge_upstream": merge,
    "run.merge_upstream:trace": merge,
    "run.publish:merged": finish,
    "run.publish": publish,
}
