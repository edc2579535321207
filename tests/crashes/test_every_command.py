"""Kill the writer, or raise, at every fault point, and compare with an unbroken run."""

import difflib
import os
import signal

import pytest

from soda_state import Client
from soda_state.db import receipts
from tests.crashes import scenarios
from tests.crashes.callers import Prepared
from tests.crashes.world import World
from tests.crashes.writers import (
    drain,
    drain_despite_a_pause,
    dying_at,
    exit_status_of,
    points_passed,
    raising_at,
)
from tests.support import project_of

SCENARIOS = scenarios.collect()

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")]


@pytest.fixture
def queued(soda, repo, soda_home, tmp_path, tmp_path_factory, monkeypatch):
    """Gives the world with a scenario's commands waiting in the queue, and their ids."""

    def queued(name):
        if name.endswith(":trace"):
            from tests.tasks.fixtures import use_trace_double

            use_trace_double(monkeypatch, tmp_path_factory.mktemp("double"))
        monkeypatch.setenv("SODA_TRACKER", "trace" if name.endswith(":trace") else "sudocode")
        commands = SCENARIOS[name](soda, repo)
        commands = commands if isinstance(commands, list) else [commands]
        assert name.partition(":")[0] in {command.kind for command in commands}
        soda.close()
        with Client.open(repo, actor=soda.actor) as client:
            ids = [
                (c.submit(repo, soda.actor) if isinstance(c, Prepared) else client.submit(c)).id
                for c in commands
            ]
        return World([tmp_path, soda_home], tmp_path_factory.mktemp("spare")), ids

    return queued


def kill(project, number):
    assert exit_status_of(drain, project, dying_at(number)) == -signal.SIGKILL
    drain(project)


def raise_once(project, number):
    drain_despite_a_pause(project, raising_at(number))


def differences(world, ids, repo, fault=kill):
    """For each fault point at which a crash changes the outcome, how."""
    project = project_of(repo)
    world.reset()
    points = points_passed(drain, project)
    expected = world.describe()
    for command_id in ids:
        (receipt,) = (line for line in expected if f" id={command_id} kind=" in line)
        assert " status=applied " in receipt
    assert "batch.acknowledged" in points
    found = {}
    for number, point in enumerate(points):
        world.reset()
        fault(project, number)
        if (outcome := world.describe()) != expected:
            lines = difflib.unified_diff(expected, outcome, "no crash", "crash", n=0, lineterm="")
            found[f"{point} (point {number})"] = "\n".join(lines)
    return found


@pytest.mark.parametrize("kind", sorted(scenarios.COMMANDS))
def test_every_command_has_a_scenario(kind):
    assert kind in {name.partition(":")[0] for name in SCENARIOS}, "see tests/crashes/scenarios/"


@pytest.mark.parametrize("fault", [kill, raise_once])
@pytest.mark.parametrize("name", sorted(scenarios.selected()))
def test_a_fault_at_any_point_changes_nothing(name, fault, queued, repo):
    found = differences(*queued(name), repo, fault)
    if found:
        pytest.fail("\n\n".join(f"At {at}:\n{how}" for at, how in found.items()), False)


def test_a_command_that_is_applied_twice_is_noticed(queued, repo, monkeypatch):
    world, ids = queued("memory.append")
    monkeypatch.setattr("soda_state.db.receipts.insert", _only_outside_forks(receipts.insert))
    (point, how), *_ = differences(world, ids, repo).items()
    assert point.startswith("batch.committed")
    assert "1 Tests need a database" in how


def _only_outside_forks(function):
    """So the writers that are killed forget what they applied."""
    own = os.getpid()
    return lambda *args: os.getpid() == own and function(*args)
