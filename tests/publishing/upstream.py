"""A bare remote, and a teammate's clone of it."""

from tests.git.helpers import commit
from tests.support import git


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
