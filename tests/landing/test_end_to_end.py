"""Eight processes finish forty dependent tasks, with all that goes wrong in a real milestone."""

import os
import signal
import sys

import pytest

from soda_state import commands as c
from tests.landing import invariants
from tests.landing.helpers import Team
from tests.support import ROOT, git, wait_until

pytestmark = pytest.mark.slow

TASKS = 40
SLEPT_ON, REVIEWED, HOPELESS = 4, 5, 39
TAGS = {0: "conflicts", 1: "conflicts", 2: "clashes", 3: "clashes"}
TAGS |= {REVIEWED: "reviewed", HOPELESS: "hopeless"}
NO_PORT_IS_SHARED = 'test -z "$(cat *.port 2>/dev/null | sort | uniq -d)"'


def plan(team):
    """Layers of eight tasks, of which each waits for two in the layer before."""
    ids = []
    for number in range(TASKS):
        layer = number // 8 * 8 - 8
        needs = [layer + number % 8, layer + (number + 3) % 8] if layer >= 0 else []
        fields = {
            "description": " ".join(f"part-{n}" for n in needs),
            "blocked_by": [ids[n] for n in needs],
            "tags": [TAGS[number]] if number in TAGS else [],
        }
        ids.append(team.new(f"part-{number}", **fields))
    return ids


@pytest.mark.timeout(900)
def test_a_fleet_lands_a_milestone(embedded, client, worker, start, repo, tmp_path):
    team = Team(client, repo)
    passed, signals = tmp_path / "passed", tmp_path / "signals"
    signals.mkdir()
    team.set(check_command=invariants.recording(NO_PORT_IS_SHARED, passed))
    ids = plan(team)

    def launch(number, *args):
        env = {"SODA_ACTOR": f"agent-{number}", "PYTHONPATH": str(ROOT), "PYTHONWARNINGS": "ignore"}
        argv = [sys.executable, "-m", "tests.landing.fleet_agent"]
        return start(signals, *args, argv=argv, cwd=repo, env=env)

    def closed():
        assert not [agent.noise for agent in agents if agent.process.poll()]
        return {task.id for task in team.call(c.ListTasks(status=["closed"])).tasks}

    sleeper = launch(0, ids[SLEPT_ON])
    assert os.WIFSTOPPED(os.waitpid(sleeper.process.pid, os.WUNTRACED)[1]), sleeper.noise
    agents = [sleeper, *map(launch, range(1, 8))]
    wait_until(lambda: ids[SLEPT_ON] in closed(), "the handover")
    sleeper.process.send_signal(signal.SIGCONT)
    for done in range(TASKS - 1):  # A timeout for each step lets a slow machine pass.
        wait_until(lambda done=done: len(closed()) > done, f"landing number {done + 1}")
    assert [agent.join() for agent in agents] == [0] * 8

    landed = [tip.landed for tip in invariants.tips(repo)]
    assert sorted(landed) == sorted(closed()) == sorted(ids[:HOPELESS])
    assert invariants.unchecked(repo, passed) == []
    met = [(o.summary, ids.index(o.task_id)) for o in team.call(c.ListOutputs()).outputs]
    assert [(what, TAGS.get(number, number)) for what, number in sorted(met)] == [
        ("check_failed", "clashes"),
        ("conflict", "conflicts"),
        ("lease_expired", SLEPT_ON),
    ]
    assert sorted((repo / "index").read_text().split()) == ["part-0", "part-1"]
    assert sorted(path.read_text() for path in repo.glob("*.port")) == ["8080\n", "8081\n"]
    assert (repo / f"part-{SLEPT_ON}").read_text() == "half done\nattempt 2\n"
    assert not (repo / "stale").exists()

    first, review, second, approval = team.endings(ids[REVIEWED])
    assert (first, second) == ((first[0], "sent_back"), (first[0], "landed"))
    assert (review[1], approval[1]) == ("sent_back", "approved")
    assert [ending for _, ending in team.endings(ids[HOPELESS])] == ["released"] * 3
    assert (team.status(ids[HOPELESS]), team.begin("late").reason) == ("blocked", "stuck")
    assert [landing.task_id for landing in team.call(c.ReportRun()).landings] == landed

    team.call(c.PruneWorktrees())
    assert git(repo, "branch", "--format=%(refname:short)") == "main"
    git(repo, "fsck", "--strict")
