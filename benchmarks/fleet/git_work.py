"""New branches, and what other agents' commit hooks cost a bystander."""

import subprocess
import time
from contextlib import ExitStack

from benchmarks.fleet.projects import drain_seconds, git, repository, served
from benchmarks.fleet.trials import Figures
from benchmarks.harness import SODA, seconds
from benchmarks.peers import SUMMARY
from soda_state import Client
from soda_state.commands import CreateBranch, ListOutputs, RecordOutput

GIT = "git"
AGENTS = 4
_PAUSE_SECONDS = 0.002


def branches(system: str, count: int) -> Figures:
    names = [f"work-{number}" for number in range(count)]
    with ExitStack() as stack:
        if system == GIT:
            repo = stack.enter_context(repository())
            elapsed = seconds(lambda: [git(repo, "branch", name) for name in names])
        else:
            repo, process = stack.enter_context(served(1))
            elapsed = drain_seconds(repo, process, [CreateBranch(name) for name in names])
        assert set(git(repo, "branch", "--format=%(refname:short)").split()) == {"main", *names}
    return {"rate": count / elapsed}


def bystander(system: str, duration: int, has_hooks: bool) -> Figures:
    """Outputs are recorded for `duration` seconds, while each agent commits in its worktree."""
    with served(1) as (repo, _), Client.open(repo, timeout=600) as soda, ExitStack() as stack:
        if has_hooks:
            hook = repo / ".git/hooks/pre-commit"
            hook.parent.mkdir(exist_ok=True)
            hook.write_text(f"#!/bin/sh\nsleep {duration}\ntouch hook-ran\n")
            hook.chmod(0o755)
        trees = [repo.parent / f"agent-{number}" for number in range(AGENTS)]
        for tree in trees:
            git(repo, "worktree", "add", "--quiet", str(tree))
            (tree / "work.txt").write_text(tree.name)
        argv = [*SODA, "git", "commit", "work.txt", "-m", "Work", "--timeout", "600"]
        agents = [
            stack.enter_context(subprocess.Popen(argv, cwd=tree, stdout=subprocess.DEVNULL))
            for tree in trees
        ]
        waits, deadline = [], time.monotonic() + duration
        while time.monotonic() < deadline or any(agent.poll() is None for agent in agents):
            waits.append(seconds(lambda: soda.call(RecordOutput("executor", SUMMARY))))
            time.sleep(_PAUSE_SECONDS)
        for tree, agent in zip(trees, agents, strict=True):
            assert agent.wait() == 0 and git(tree, "show", "HEAD:work.txt") == tree.name
            assert (tree / "hook-ran").exists() == has_hooks
        assert soda.call(ListOutputs(limit=1, offset=len(waits) - 1)).outputs
    return {"p99": sorted(waits)[len(waits) * 99 // 100], "longest": max(waits)}
