"""Pushing the target, and what is refused."""

from soda_state.commands import PublishRun, ShowPublication, ShowStatus, StartRun
from tests.git.helpers import tip


def test_the_target_is_pushed_and_the_publication_is_shown(team, upstream, repo):
    team.call(StartRun("Build it", branch="work"))
    team.work("ann", {"a.txt": "A\n"})
    team.quietly(team.land, "ann")
    published = team.call(PublishRun())
    assert upstream.tips()["work"] == published.commit == tip(repo, "work")
    shown = team.call(ShowPublication()).publication
    assert (shown.branch, shown.commit, shown.url) == ("work", published.commit, None)
    assert team.call(ShowStatus()).publication == shown
