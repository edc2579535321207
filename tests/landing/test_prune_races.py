"""A prune and a handover take no common lock, so either may run between two steps of the other."""

import itertools
from functools import partial

import pytest

from soda_state import commands as c
from soda_state.project.folder import default_home
from soda_state.system import processes
from soda_state.testing import immediate_client
from tests.git.helpers import commit, files_in, write
from tests.landing.helpers import Team
from tests.support import make_repo

pytestmark = pytest.mark.slow


@pytest.fixture
def interleave(monkeypatch):
    """Runs `inner` before git call `number` of `outer`. False if there are not that many."""
    run = processes.run

    def interleave(outer, inner, number):
        calls = itertools.count()

        def counted(*args, **options):
            if next(calls) == number:
                monkeypatch.setattr(processes, "run", run)
                inner()
            return run(*args, **options)

        monkeypatch.setattr(processes, "run", counted)
        outer()
        monkeypatch.setattr(processes, "run", run)
        return next(calls) > number

    return interleave


def leave_a_commit_and_move_on(team):
    begun = team.work("ann", {})
    commit(begun.path, {"committed": ""})
    team.expire(begun.task.id)
    team.work("ann", {})
    return {"committed"}


def leave_a_commit_and_an_edit(team):
    begun = team.work("ann", {})
    commit(begun.path, {"committed": ""})
    write(begun.path, {"edited": ""})
    team.call(c.ReleaseTask(begun.task.id), actor="ann")
    return {"committed", "edited"}


@pytest.mark.parametrize("outer", ["begin", "prune"])
@pytest.mark.parametrize("leave", [leave_a_commit_and_move_on, leave_a_commit_and_an_edit])
def test_the_next_holder_gets_all_of_the_work(tmp_path, interleave, outer, leave):
    for number in itertools.count():
        repo = make_repo(tmp_path / f"demo-{number}")
        with immediate_client(repo, home=default_home()) as soda:
            left = leave(team := Team(soda, repo))
            begin, prune = partial(team.begin, "bob"), partial(soda.call, c.PruneWorktrees())
            has_met = interleave(*((begin, prune) if outer == "begin" else (prune, begin)), number)
            assert {*files_in(begin().path)} == {"README.md", *left}, f"at git call {number}"
        if not has_met:
            break
    assert number > 5
