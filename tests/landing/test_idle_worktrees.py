"""Agents that come under a new name each time leave few worktrees behind."""

from soda_state import commands as c
from tests.support import project_of


def test_only_those_that_hold_nothing_and_whose_actor_has_gone_are_cleared(team, repo):
    for name in ("first", "second"):
        team.work("regular", {name: ""})
        team.land("regular")
    team.work("busy", {})
    team.call(c.BlockTask(team.work("stopped", {"notes": ""}).task.id, "Why?"), actor="stopped")
    for number in range(6):
        team.work(f"once-{number}", {f"file-{number}": ""})
        team.land(f"once-{number}")
    team.work("last", {})
    assert {path.name for path in project_of(repo).worktree_root().glob("actors/*")} == {
        *("regular", "busy", "stopped", "last", "once-3", "once-4", "once-5")
    }
