"""What most tests start from, made once in each process and then copied."""

import atexit
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from soda_state.db import migrations
from soda_state.system import faults

real_migrate = migrations.migrate


@cache
def repository(commit):
    """A repository on main, with one commit or none. Nobody's git configuration affects it."""
    folder = Path(tempfile.mkdtemp(prefix="soda-template-"), "repo")
    atexit.register(shutil.rmtree, folder.parent)
    folder.mkdir()
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}

    def git(*args):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        no_background_work = ("-c", "maintenance.auto=false")
        argv = ["git", *identity, *no_background_work, *args]
        subprocess.run(argv, cwd=folder, env=env, check=True)

    git("init", "--quiet", "--initial-branch=main")
    for sample in folder.glob(".git/hooks/*.sample"):
        sample.unlink()
    if commit:
        (folder / "README.md").write_text("# Demo\n")
        git("add", "README.md")
        git("commit", "--quiet", "--message=Start")
    return folder


@cache
def _database(version):
    """The bytes of a `soda.db` that the real migrations made from nothing."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        real_migrate(db, Path("soda.db"), 0)
        return db.serialize()


def migrate(connection, *args, **options):
    """`migrations.migrate`, but an empty database is copied, unless a test injects faults."""
    if faults.hook or connection.execute("SELECT 1 FROM sqlite_master").fetchall():
        real_migrate(connection, *args, **options)
        return
    with closing(sqlite3.connect(":memory:")) as template:
        template.deserialize(_database(migrations.latest()))
        template.backup(connection)
