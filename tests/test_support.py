"""The shortcuts that make tests cheap give what the real thing gives."""

import os
import sqlite3
from contextlib import closing

import pytest

from soda_state.db import connection, migrations
from tests import templates
from tests.fork_server import ForkServer
from tests.support import cli, git


@pytest.fixture
def forks():
    with closing(ForkServer(os.environ)) as forks:
        yield forks


def test_a_fork_answers_as_a_new_process_does(forks, repo):
    cli(repo, "memory", "append", "l'été", fresh=True)
    for args, stdin in (["memory", "read"], b""), (["nonsense"], b""), (["call"], b"{\n"):
        forked = forks.run(args, repo, stdin, dict(os.environ))
        fresh = cli(repo, *args, stdin=stdin, status=forked.returncode, fresh=True)
        assert fresh.stdout or fresh.stderr
        assert (forked.stdout.decode(), forked.stderr.decode()) == (fresh.stdout, fresh.stderr)


def test_a_variable_that_python_reads_at_start_up_needs_a_new_process(forks, repo):
    assert forks.run(["status"], repo, b"", {**os.environ, "PYTHONPATH": "other"}) is None


def test_a_copied_database_is_like_a_migrated_one(tmp_path, monkeypatch):
    def described(path):
        connection.create_or_migrate(path)
        with closing(sqlite3.connect(path)) as db:
            pragmas = ("user_version", "journal_mode", "page_size", "auto_vacuum")
            schema = db.execute("SELECT sql FROM sqlite_master").fetchall()
            return schema, [db.execute(f"PRAGMA {name}").fetchone() for name in pragmas]

    assert migrations.migrate is templates.migrate
    copied = described(tmp_path / "copied.db")
    monkeypatch.setattr(migrations, "migrate", templates.real_migrate)
    assert copied == described(tmp_path / "migrated.db")


def test_a_copied_repository_is_clean_and_on_main(repo):
    assert git(repo, "status", "--short", "--branch") == "## main"
    assert git(repo, "log", "--format=%s") == "Start"
