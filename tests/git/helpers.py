"""Arranging repositories with plain git."""

from pathlib import Path

from tests.layouts import git_path
from tests.support import git, wait_until


def write(folder, contents):
    """None deletes a file."""
    for name, content in contents.items():
        path = Path(folder, name)
        if content is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)


def commit(folder, contents, message="Change"):
    write(folder, contents)
    git(folder, "--literal-pathspecs", "add", "--force", "--", *contents)
    git(folder, "commit", "--quiet", "--message", message)
    return tip(folder)


def branch_with(repo, name, contents):
    """A new branch with one commit. The checkout ends where it began."""
    git(repo, "checkout", "--quiet", "-b", name)
    made = commit(repo, contents, f"Work on {name}")
    git(repo, "checkout", "--quiet", "-")
    return made


def tip(folder, name="HEAD"):
    return git(folder, "rev-parse", name)


def branches(repo):
    return git(repo, "branch", "--format=%(refname:short)").split()


def changes(folder):
    """What `git status --short` lists, with a dot for each blank."""
    lines = git(folder, "--no-optional-locks", "status", "--short", "--branch", "-uall")
    return [line[:2].replace(" ", ".") + line[2:] for line in lines.splitlines()[1:]]


def files_in(folder):
    paths = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    theirs = (path for path in paths if path.parts[0] not in (".git", ".soda-id"))
    return {str(path): Path(folder, path).read_text() for path in theirs}


def locks_in(repo):
    return sorted(path.name for path in git_path(repo, "objects").parent.rglob("*.lock"))


def hook(repo, name, script):
    path = git_path(repo, f"hooks/{name}")
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


class Gate:
    """A script that stops where it is, until the test lets it go on."""

    def __init__(self, folder):
        self.reached, self.opened = folder / "reached", folder / "opened"
        self.script = f"touch {self.reached}; until [ -e {self.opened} ]; do sleep 0.02; done"

    def wait(self):
        wait_until(self.reached.exists, "the script")

    def open(self):
        self.opened.touch()
