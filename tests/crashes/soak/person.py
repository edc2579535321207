"""Somebody who uses plain git in the main checkout all the while. They are never killed."""

import itertools
import random
import subprocess
import time

from tests.git.helpers import commit
from tests.support import git, wait_until

# A target that moves faster than its check runs starves every landing, so the person keeps the
# machine's pace: a rest is up to this many times as long as the step before it.
LONGEST_REST = 20
EDITED_FILE, EDIT = "README.md", "An hour of work, never committed"


def work(repo, seed, stop_file):
    """Look, commit and pull. Each commit that git reported as made is listed for the checker."""
    chance, upstream = random.Random(seed), repo.with_name(f"{repo.name}-upstream")
    git(repo.parent, "clone", repo, upstream)
    (repo / EDITED_FILE).write_text(EDIT)
    made_files(repo).touch()
    for name in (f"person-{number}" for number in itertools.count()):
        if stop_file.exists():
            return
        began = time.monotonic()
        _try(repo, "status")
        is_made = _commit(repo, name) if chance.random() < 0.5 else _pull(repo, upstream, name)
        wait_until(lambda: _clear_up(repo), "the person to clear up")
        if is_made:
            with made_files(repo).open("a") as made:
                print(name, file=made)
        time.sleep(chance.uniform(0, LONGEST_REST) * (time.monotonic() - began))


def made_files(repo):
    return repo.with_name(f"{repo.name}-persons-files")


def _commit(repo, name):
    (repo / name).write_text(name)
    return _try(repo, "add", name) and _try(repo, "commit", "--message", name, name)


def _pull(repo, upstream, name):
    commit(upstream, {name: name})
    return _try(repo, "pull", "--no-rebase", "--no-edit", upstream, "main")


def _clear_up(repo):
    """Git reads the index before it locks it, so it may write back one that is out of date."""
    _try(repo, "merge", "--quit")
    if not _try(repo, "diff", "--cached", "--quiet"):
        _try(repo, "reset", "--quiet", "--", ".")
        return False
    return _try(repo, "clean", "--force", "--", "person-*")


def _try(repo, *args):
    return subprocess.run(["git", *args], cwd=repo, capture_output=True).returncode == 0
