"""Fleets in clones and homes of their own, which share nothing with the writer but Redis."""

import os
import subprocess

import pytest

from soda_state import commands as c
from tests.fleet.crew import PROGRAM, crew  # noqa: F401
from tests.support import Server, git, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def machine(crew, relay, broker, project, repo, tmp_path):  # noqa: F811
    """Gives the options of a process on a new machine."""

    def machine(name):
        home = tmp_path / name
        git(tmp_path, "clone", "--quiet", "--no-local", repo, home / "clone")
        git(home / "clone", "remote", "remove", "origin")
        (home / ".gitconfig").write_text(f"[user]\nname = {name}\nemail = {name}@example.com\n")
        env = {"HOME": str(home), "SODA_HOME": str(home / "soda"), **crew.env}
        env |= {"SODA_BROKER_URL": broker.url, "SODA_PROJECT": project.id}
        return {"cwd": home / "clone", "env": env}

    return machine


def test_two_fleets_finish_a_plan_though_one_is_lost(crew, machine, project, repo, tmp_path):  # noqa: F811
    crew.set(remote_landing="true", lease_seconds=6)
    on = 'case "$PWD" in "$HOME"/*) ;; *) exit 1;; esac; '  # Its folder is on its own machine.
    lost = crew.task(
        on + "if [ $n = 1 ]; then echo 1 > committed; git add .; git commit -qm Half; "
        "echo 2 > uncommitted; hang; else cat committed uncommitted > finished; fi",
        priority=0,
    )
    fleets = [Server("fleet", "--agent=one", argv=PROGRAM, **machine("one"))]
    try:
        saved = project.worktree_root() / "actors"
        wait_until(lambda: [*saved.glob("*/uncommitted")], "the work to be saved")
        mended = crew.task(on + "if [ $n = 1 ]; then work; touch broken; else rm broken; fi")
        own = crew.task(on + "work; soda-state task land", blocked_by=[lost, mended])
        fleets.append(Server("fleet", "--agent=one", argv=PROGRAM, **machine("two")))
        fleets[1].wait_for("task.begun")
        fleets[0].kill()
        wait_until(lambda: not holds_agents(crew, tmp_path / "one"), "its agent to die")
        (tmp_path / "one").rename(tmp_path / "lost")
        for task in (mended, lost, own):
            fleets[1].wait_for("task.landed", task=task)
        assert fleets[1].join() == 0
    finally:
        for fleet in fleets:
            fleet.kill()

    (first,), (second,) = (fleet.wait_for("fleet.started")["actors"] for fleet in fleets)
    attempts = [(one.actor, one.ending) for one in crew.show(lost).attempts]
    assert attempts == [(first, "expired"), (second, "landed")] and first != second
    branch = crew.call(c.ShowRun()).branch
    assert git(repo, "show", f"{branch}:finished") == "1\n2"
    assert {f"{mended}.txt", f"{own}.txt"} <= {*crew.landed_files()}
    assert "check_failed" in crew.prompt(mended, 2)
    assert "one: Half" in git(repo, "log", "--format=%an: %s", branch).splitlines()
    assert len(crew.call(c.ListRuns()).runs) == 1


def holds_agents(crew, home):  # noqa: F811
    return any(one.info["environ"]["HOME"] == str(home) for one in crew.agents_alive())


def test_a_fleet_that_could_not_work_says_so_and_starts_nothing(crew, machine, tmp_path):  # noqa: F811
    crew.task()
    far = machine("one")

    def refusal(cwd, *args):
        argv, env = [*PROGRAM, "fleet", "--agent=one", *args], {**os.environ, **far["env"]}
        done = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 1
        return done.stderr

    assert "runs their code" in refusal(far["cwd"])
    crew.set(remote_landing="true")
    assert "not in a clone" in refusal(tmp_path / "one")
    assert crew.call(c.ListRuns()).runs == []
