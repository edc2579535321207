"""The commits that we put on a target, and what becomes of them when a person rewrites it."""

import sqlite3
from contextlib import closing

import pytest

from soda_state import commands as c
from soda_state.core.context import QueryContext
from soda_state.landing import landed
from soda_state.queue.message import seal
from tests.git.helpers import commit, hook, tip, write
from tests.support import git, project_of, refused

CONVENTIONAL = "head -1 $1 | grep -qE '^(feat|chore|revert): ' && echo 'Seen-by: hook' >> $1"


def rebase(repo, onto):
    """As `git pull --rebase` does, when the upstream branch has one new commit."""
    tree = git(repo, "rev-parse", f"{onto}^{{tree}}")
    upstream = git(repo, "commit-tree", "-p", onto, "-m", "Upstream", tree)
    git(repo, "rebase", "--quiet", "--autostash", upstream)


def left_target(repo):
    project = project_of(repo)
    with closing(sqlite3.connect(project.database)) as db:
        ctx = QueryContext(project, db, seal(c.ShowStatus(), None, None))
        return [attempt.task_id for attempt in landed.left_target(ctx)]


@pytest.mark.parametrize("shape", ["one commit", "a merge", "a merge of the agent's own commits"])
def test_a_rebased_landing_is_still_known(tracker, team, repo, shape):
    start = tip(repo)
    begun = team.work("ann", {} if "own" in shape else {"a": ""})
    if shape != "one commit":
        commit(begun.path, {"more": ""})
    first = team.land("ann")
    team.work("bob", {"b": ""})
    rebase(repo, start)
    now = tip(repo)
    assert now != first.commit
    assert [a.commit for a in team.call(c.ShowTask(first.task.id)).attempts] == [now]
    assert [landing.commit for landing in team.call(c.ReportRun()).landings] == [now]
    assert left_target(repo) == []

    team.land("bob")
    assert git(repo, "rev-parse", "main^@") == now
    team.call(c.RevertTask(first.task.id))
    assert team.landed() == ["b"]


def test_a_landing_that_was_taken_off_has_left_its_target(team, repo):
    team.work("ann", {"a": ""}), team.land("ann")
    task = team.work("bob", {"b": ""}).task.id
    team.land("bob")
    git(repo, "reset", "--keep", "HEAD^")
    assert left_target(repo) == [task]


def test_a_conflict_after_a_rewrite_is_resolved_without_what_was_dropped(team, repo):
    commit(repo, {"dropped": ""})
    begun = team.work("ann", {"same": "Ann's\n"})
    git(repo, "reset", "--keep", "HEAD^")
    commit(repo, {"same": "Mine\n"})
    with refused("conflict", "same"):
        team.land("ann")
    write(begun.path, {"same": "Both\n"})
    team.land("ann")
    assert (team.landed(), git(repo, "show", "main:same")) == (["same"], "Both")


def test_every_commit_passes_the_message_hook_and_is_signed(embedded, team, repo, tmp_path):
    start, key = tip(repo), tmp_path / "signer"
    key.write_text(
        "#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2\n"
        "printf -- '-----BEGIN PGP SIGNATURE-----\\n\\nx\\n-----END PGP SIGNATURE-----\\n'\n"
    )
    key.chmod(0o755)
    git(repo, "config", "gpg.program", str(key))
    git(repo, "config", "commit.gpgSign", "true")
    hook(repo, "commit-msg", CONVENTIONAL)
    git(repo, "branch", "fleet")
    team.call(c.StartRun("Work", branch="fleet"))
    begun = team.work("ann", {"a": ""})
    git(begun.path, "add", "a")
    git(begun.path, "commit", "--quiet", "--message=feat: a")
    with refused("hook_refused"):
        team.land("ann")
    team.land("ann", message="feat: merge a")
    team.call(c.RevertTask(begun.task.id))
    with refused("hook_refused"):
        team.call(c.CommitTasks("The tasks"))
    team.call(c.CommitTasks("chore: tasks"))

    commits = git(repo, "rev-list", f"{start}..fleet").split()
    objects = [git(repo, "cat-file", "commit", one) for one in commits]
    assert len(objects) == 4
    assert all("\ngpgsig" in text and text.endswith("Seen-by: hook") for text in objects)
