"""A milestone done by eight processes, through kills. Only the checks at the end use git itself."""

import signal
import sys

import pytest

from soda_state.commands import (
    AddWorktree,
    CheckoutBranch,
    CommitTasks,
    CreateBranch,
    CreateTask,
    DeleteBranch,
    ListJournal,
    ListOutputs,
    MergeBranch,
    ReadWorkState,
    RemoveWorktree,
    StartRun,
)
from tests.support import ROOT, git, wait_until
from tests.tasks.fixtures import tracker  # noqa: F401

pytestmark = pytest.mark.slow

AGENTS = [f"agent-{number}" for number in range(8)]
KILLED = AGENTS[0]


def plan(soda, count):
    """Layers of eight tasks, of which each waits for two in the layer before."""
    root = soda.call(CreateTask("Milestone")).id
    ids = []
    for number in range(count):
        layer = number // 8 * 8 - 8
        needs = [layer + number % 8, layer + (number + 3) % 8] if layer >= 0 else []
        names, blockers = " ".join(f"part-{n}" for n in needs), [ids[n] for n in needs]
        ids.append(soda.call(CreateTask(f"part-{number}", names, root, blocked_by=blockers)).id)
    soda.call(CheckoutBranch(soda.call(CreateBranch("milestone")).branch))
    soda.call(StartRun("Build every part.", root_task=root, branch="milestone"))
    return ids


def launch(name, soda, start):
    return start(
        *["victim"] * (name == KILLED),
        argv=[sys.executable, "-m", "tests.agents.fleet_agent"],
        cwd=soda.call(AddWorktree(name)).path,
        env={"SODA_ACTOR": name, "PYTHONPATH": str(ROOT), "PYTHONWARNINGS": "ignore"},
    )


def wait_for_closes(count, soda, agents):
    """The timeout is for each step, so that a slow machine passes and a stalled fleet does not."""

    def closed():
        failed = ["".join(agent.noise) for agent in agents if agent.process.poll()]
        assert not failed, failed
        return len(soda.call(ListJournal(of_kind="task.close", limit=100)).entries)

    for done in range(count):
        wait_until(lambda done=done: closed() > done, f"close number {done + 1}")


@pytest.mark.timeout(900)
def test_a_fleet_finishes_a_milestone_though_an_agent_and_the_writer_die(
    tracker,  # noqa: F811
    client,
    worker,
    start,
    repo,
):
    ids = plan(client, 40 if tracker == "embedded" else 16)
    victim = launch(KILLED, client, start)
    wait_until(lambda: client.call(ListOutputs()).outputs, "the killed agent's commit")
    agents = [launch(name, client, start) for name in AGENTS[1:]]

    wait_for_closes(2, client, agents)
    assert victim.kill() == -signal.SIGKILL
    wait_for_closes(len(ids) // 3, client, agents)
    assert worker.kill() == -signal.SIGKILL
    start("worker")
    wait_for_closes(len(ids), client, agents)
    assert [agent.join() for agent in agents] == [0] * 7

    client.call(MergeBranch(KILLED))  # It died between its commit and its merge.
    for name in AGENTS:
        client.call(RemoveWorktree(name))
        client.call(DeleteBranch(name))
    client.call(CommitTasks())

    work = client.call(ReadWorkState())
    closes = client.call(ListJournal(of_kind="task.close", limit=100)).entries
    assert (work.open, sorted(task.id for task in work.closed)) == ([], sorted(ids))
    assert [entry.status for entry in closes] == ["applied"] * len(ids)
    assert sorted(c.task_id for c in work.comments if "Done by" in c.text) == sorted(ids)
    assert len({entry.actor for entry in closes} - {KILLED}) > 1

    commits = [output.summary for output in client.call(ListOutputs()).outputs]
    landed = git(repo, "log", "--format=%H", "--grep=^Do part-", "milestone").split()
    assert len(commits) == len(ids) + 1  # The killed agent's task was done again.
    assert sorted(landed) == sorted(commits)
    assert len(list(repo.glob("part-*/agent-*"))) == len(commits)
    assert git(repo, "status", "--porcelain") == ""
    git(repo, "fsck", "--strict")
