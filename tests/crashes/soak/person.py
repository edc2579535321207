"""Somebody who uses plain git in the main checkout all the while. They are never killed."""

import itertools
import random
import subprocess
import time

from tests.git.helpers import commit
from tests.support import git, wait_until

MOST_SECONDS_BETWEEN_STEPS = 2.0


def work(repo, seed, stop_file):
    """Look, commit and pull. Each commit that git reported as made is listed for the checker."""
    chance, upstream = random.Random(seed), repo.with_name(f"{repo.name}-upstream")
    git(repo.parent, "clone", repo, upstream)
    for name in (f"person-{number}" for number in itertools.count()):
        if stop_file.exists():
            return
        _try(repo, "status")
        if chance.random() < 0.5:
            _commit(repo, name)
        else:
            commit(upstream, {name: name})
            if not _pull(repo, upstream):
                continue
        with made_files(repo).open("a") as made:
            print(name, file=made)
        time.sleep(chance.uniform(0, MOST_SECONDS_BETWEEN_STEPS))


def made_files(repo):
    return repo.with_name(f"{repo.name}-persons-files")


def _commit(repo, name):
    (repo / name).write_text(name)
    wait_until(lambda: _try(repo, "add", name), "the person's add")
    wait_until(lambda: _try(repo, "commit", "--message", name, name), "the person's commit")


def _pull(repo, upstream):
    if _try(repo, "pull", "--no-rebase", "--no-edit", upstream, "main"):
        return True
    if (repo / ".git/MERGE_HEAD").exists():
        wait_until(lambda: _try(repo, "merge", "--abort"), "the person's merge to be given up")
    return False


def _try(repo, *args):
    return subprocess.run(["git", *args], cwd=repo, capture_output=True).returncode == 0
