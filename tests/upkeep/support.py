"""Running upkeep as a user would, and giving it damage to deal with."""

import json
import multiprocessing
import os
import sqlite3
from contextlib import closing
from types import SimpleNamespace

from click.testing import CliRunner

import soda_state.admin.backup
import soda_state.admin.doctor
import soda_state.admin.restore  # noqa: F401
from soda_state.cli import cli
from soda_state.commands import ListOutputs, ReadMemory
from soda_state.contrib.langgraph.commands import (
    Checkpoint,
    CheckpointContent,
    SaveCheckpoints,
    Value,
)
from soda_state.system import faults
from tests.crashes.writers import exit_status_of


def command_line(folder, *args, status=0, hook=None):
    """`soda-state` in a forked process, which starts at once. Gives None if it was killed."""
    reader, writer = multiprocessing.Pipe(duplex=False)

    def run():
        os.chdir(folder)
        faults.hook = hook
        done = CliRunner().invoke(cli, list(map(str, args)), catch_exceptions=False)
        writer.send((done.exit_code, done.stdout, done.stderr))

    with reader, writer:
        if (died := exit_status_of(run)) < 0:
            return None
        assert died == 0, "it raised an exception"
        code, stdout, stderr = reader.recv()
    assert code == status, stdout + stderr
    return SimpleNamespace(stdout=stdout, stderr=stderr)


def as_json(folder, *args, **options):
    return json.loads(command_line(folder, *args, "--json", **options).stdout)


def refusal(folder, *args):
    return SimpleNamespace(**as_json(folder, *args, status=1)["error"])


def summaries(client):
    return [output.summary for output in client.call(ListOutputs()).outputs]


def notes(client):
    return client.call(ReadMemory()).text.splitlines()


def save_checkpoint(thread, checkpoint_id="1"):
    content = CheckpointContent(Value("msgpack", b"\x80"), {}, [])
    checkpoint = Checkpoint("", checkpoint_id, None, None, "{}", content)
    return SaveCheckpoints(thread, [checkpoint], follows="anything")


def sql(path, statement, *values):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement, values).fetchall()


def damage(path, page=0):
    """Spoil a page of a database that nobody has open, counting from the end if negative."""
    sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
    with path.open("r+b") as file:
        file.seek(page * 4096, os.SEEK_END if page < 0 else os.SEEK_SET)
        file.write(b"\xff" * 4096)


def contents(folder):
    """Every file that holds state. SQLite's readers may add empty logs."""
    return {
        path.name: path.read_bytes()
        for path in folder.iterdir()
        if path.is_file() and path.stat().st_size and not path.name.endswith("-shm")
    }
