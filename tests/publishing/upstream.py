"""A bare remote, and a teammate's clone of it."""

import json
import os
import subprocess

import pytest

from soda_state import SodaError
from tests.git.helpers import commit
from tests.support import SODA, git, json_lines


class Upstream:
    def __init__(self, repo, folder):
        self.bare, self.clone = folder / "origin.git", folder / "teammate"
        git(repo, "clone", "--quiet", "--bare", ".", str(self.bare))
        git(repo, "remote", "add", "origin", str(self.bare))
        git(repo, "fetch", "--quiet", "origin")
        git(repo, "branch", "--quiet", "--set-upstream-to=origin/main")
        git(folder, "clone", "--quiet", str(self.bare), str(self.clone))

    def tips(self):
        listed = git(self.bare, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)")
        return dict(line.split() for line in listed.splitlines())

    def switch(self, branch):
        git(self.clone, "fetch", "--quiet")
        git(self.clone, "checkout", "--quiet", "-B", branch, f"origin/{branch}")

    def push(self, contents, branch="main", message="A teammate's change"):
        self.switch(branch)
        made = commit(self.clone, contents, message)
        git(self.clone, "push", "--quiet", "origin", branch)
        return made

    def merge(self, how, branch="work"):
        """As a forge's button does: by merge, squash or rebase."""
        self.switch("main")
        if how == "rebase":
            self.switch(branch)
            git(self.clone, "rebase", "--quiet", "--force-rebase", "--signoff", "main")
        elif how == "squash":
            git(self.clone, "merge", "--quiet", "--squash", f"origin/{branch}")
            git(self.clone, "commit", "--quiet", "--no-edit")
        else:
            git(self.clone, "merge", "--quiet", "--no-ff", "--no-edit", f"origin/{branch}")
        git(self.clone, "push", "--quiet", "origin", "HEAD:main")

    def files(self, branch="work"):
        names = git(self.bare, "ls-tree", "--name-only", branch).split()
        return sorted({*names} - {"README.md", ".sudocode", ".trace", ".soda-id"})

    def statuses(self, branch="work"):
        return statuses(git(self.bare, "show", f"{branch}:.sudocode/issues.jsonl"))

    def soda(self, *args):
        """The teammate's own soda-state, with a home of its own."""
        env = {**os.environ, "SODA_HOME": str(self.clone.with_name("teammates-home"))}
        argv = [*SODA, *args, "--json", "--actor", "teammate"]
        return json.loads(subprocess.check_output(argv, cwd=self.clone, env=env))["result"]

    def push_tasks(self):
        self.soda("task", "commit")
        git(self.clone, "push", "--quiet", "origin", "main")


def statuses(issues):
    return {task["id"]: task["status"] for task in json_lines(issues)}


def refusal(team, command):
    with pytest.raises(SodaError) as raised:
        team.call(command)
    return raised.value
