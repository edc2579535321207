"""Bad input is refused before anything is started."""

import os
import shutil

import pytest

from soda_state import commands as c
from tests.support import cli, git


def refusal(crew, *args, status=1, env=None):
    done = cli(crew.repo, "fleet", *args, status=status, env=env)
    assert crew.call(c.ListAttempts()).attempts == []
    return done.stderr


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        ([], 2, "Give --agent"),
        (["--agent", "hal"], 1, "no driver named 'hal'"),
        (["--agent", "'claude"], 2, "open quote"),
        (["--", "./absent.sh"], 1, "not installed"),
        (["--for", "8 hours", "true"], 2, "not a duration"),
        (["--idle-timeout", "0", "true"], 2, "not a duration"),
        (["--budget", "nan", "true"], 2, "dollars above 0"),
        (["-n", "0", "true"], 2, "not in the range"),
        (["--spec", "absent.md", "true"], 2, "does not exist"),
        (["--prompt", "/dev/null", "true"], 2, "is empty"),
        (["--branch", "a..b", "true"], 1, "name of a branch"),
    ],
)
def test_bad_options(crew, args, status, said):
    crew.task()
    assert said in refusal(crew, *args, status=status)
    assert crew.call(c.ListRuns()).runs == []


def test_no_task(crew):
    assert "No task is open" in refusal(crew, "true")


def test_no_check(crew):
    crew.task()
    crew.set(check_command=None)
    assert "--no-check" in refusal(crew, "true")
    crew.run("--no-check")


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_a_budget_that_would_bound_nothing(crew, tmp_path, agent):
    crew.task()
    (tmp_path / agent).symlink_to(shutil.which("false"))
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    args = ("--agent", agent, "--dry-run")
    assert "--max-tokens or --for" in refusal(crew, *args, "--budget", "5", env=env)
    cli(crew.repo, "fleet", *args, "--budget", "5", "--for", "8h", env=env)
    crew.call(c.StartRun("A night's work"))
    crew.call(c.LimitRun(max_cost=5))
    assert "--max-tokens or --for" in refusal(crew, *args, env=env)
    crew.call(c.LimitRun(max_tokens=1000))
    cli(crew.repo, "fleet", *args, env=env)


def test_no_identity(crew):
    crew.task()
    assert "no identity" in refusal(crew, "true", env={"GIT_AUTHOR_NAME": ""})


def test_another_branch_than_the_runs(crew):
    crew.task()
    crew.call(c.StartRun("", branch="one"))
    assert "lands on one" in refusal(crew, "--branch", "two", "true")


def test_a_run_without_a_branch_gets_one(crew):
    task, run = crew.task(), crew.call(c.StartRun("A cookbook"))
    crew.run()
    assert crew.call(c.ShowRun()).id == run.id and f"{task}.txt" in crew.landed_files()
    assert crew.call(c.ShowRun()).branch.startswith("fleet/")


def test_a_dry_run_prints_the_commands_and_changes_nothing(crew):
    task, branches = crew.task(), git(crew.repo, "branch")
    done = crew.run("--dry-run", "--budget", 5, "--agent", "one --model 'a b'")
    assert f"{crew.agent} --model 'a b'" in done.stdout and "follows its script" in done.stdout
    assert crew.call(c.ListRuns()).runs == crew.sessions(task) == []
    assert git(crew.repo, "branch") == branches
