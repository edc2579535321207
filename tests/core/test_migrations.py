import shutil
import signal
import sqlite3
from contextlib import closing
from hashlib import sha256

import msgspec
import pytest
from sqlite_utils import Database

from soda_state import commands as c
from soda_state.testing import immediate_client
from tests.crashes.writers import drain, exit_status_of, killed_at
from tests.support import ROOT, project_of, shared_data
from tests.upkeep.support import sql

TABLES = ("runs", "iterations", "agent_outputs", "human_inputs")


@pytest.fixture
def legacy(repo):
    path = project_of(repo).database
    with closing(sqlite3.connect(path)) as db:
        db.executescript(shared_data("soda/legacy.sql").read_text())
    return path


def rows(path):
    with closing(Database(path)) as db:
        return {table: list(db[table].rows) for table in TABLES}


def test_the_original_database_opens_whole_after_a_backup(legacy, soda):
    before = rows(legacy)
    runs = soda.call(c.ListRuns()).runs
    assert [(run.id, run.status, run.root_task) for run in runs] == [
        ("e5c88f10", "running", "pantry-0m2vhd"),
        ("b71d04aa", "stuck", None),
        ("3f9a1c2e", "done", "pantry-k3x9qa"),
    ]
    assert rows(legacy.with_name("soda.db.v0.bak")) == before
    for table, after in rows(legacy).items():
        assert [{name: row[name] for name in before[table][0]} for row in after] == before[table]


def test_work_goes_on_in_the_original_database(legacy, soda):
    assert [one.id for one in soda.call(c.PendingInputs()).inputs] == [6, 7]
    assert [i.number for i in soda.call(c.ListIterations("b71d04aa")).iterations] == [1, 2, 1]
    output = soda.call(c.RecordOutput("executor", "more"))
    assert (output.id, output.iteration_id) == (14, 8)
    assert soda.call(c.FinishIteration("done")).id == 8
    soda.call(c.FinishRun("done"))
    assert soda.call(c.RecordOutput("executor", "unlinked")).iteration_id is None
    assert soda.call(c.AddInput("held")).run_id is None
    soda.call(c.ResumeRun("b71d04aa"))
    assert soda.call(c.BeginIteration("again", "b71d04aa")).number == 3


def test_what_people_added_to_the_original_database_survives(legacy, soda):
    with closing(sqlite3.connect(legacy)) as db:
        db.executescript(
            """
            ALTER TABLE agent_outputs ADD COLUMN cost REAL DEFAULT 1.5;
            CREATE INDEX by_type ON agent_outputs (agent_type);
            CREATE VIEW planners AS SELECT * FROM agent_outputs WHERE agent_type = 'planner';
            UPDATE runs SET config = 'not json';
            """
        )
    assert soda.call(c.ShowRun()).config == {"unreadable": "not json"}
    with closing(sqlite3.connect(legacy)) as db:
        costs = db.execute("SELECT cost FROM planners")
        assert costs.fetchall() == [(1.5,)] * 3
        assert db.execute("SELECT 1 FROM sqlite_master WHERE name = 'by_type'").fetchone()


def test_a_migrated_database_has_the_shape_of_a_fresh_one(legacy, soda, tmp_path):
    def shape(client):
        with closing(Database(f"{client.call(c.ShowStatus()).state_folder}/soda.db")) as db:
            return {
                table.name: (
                    {(col.name, col.type, col.notnull, col.is_pk) for col in table.columns},
                    {index.name for index in table.indexes},
                )
                for table in db.tables
            }

    with immediate_client() as fresh:
        assert shape(soda) == shape(fresh)


@pytest.mark.parametrize("was_renamed", [False, True])
def test_a_rewrite_that_a_writer_of_format_5_died_in_is_ended(repo, was_renamed):
    project = project_of(repo)
    shutil.copy(ROOT / "tests/release/v0.1/state/soda.db", project.database)
    staged = project.folder / ".memory.md.soda-new"
    project.memory.write_text("new\n" if was_renamed else "old\n")
    if not was_renamed:
        staged.write_text("new\n")
        (project.runtime / "staging").write_bytes(bytes(staged))
    file = {"name": bytes(project.memory), "before": sha256(b"old\n").digest(), "delete": False}
    change = ("INSERT INTO memory_versions VALUES ('redone', '', NULL, ?)", [b"old\n"])
    with closing(sqlite3.connect(project.database)) as db, db:
        intent = msgspec.msgpack.encode({"files": [file], "changes": [change]})
        db.execute("INSERT INTO intents VALUES (x'', 'rewrite', ?)", (intent,))
    with immediate_client(repo, home=project.home) as soda:
        versions = [one.version for one in soda.call(c.ListMemoryVersions()).versions]
    assert ("redone" in versions) == was_renamed
    assert not staged.exists()


def test_a_migration_that_is_killed_changes_nothing(repo):
    path = project_of(repo).database
    shutil.copyfile(ROOT / "tests/release/v0.1/state/soda.db", path)
    before = sql(path, "SELECT sql FROM sqlite_master"), sql(path, "PRAGMA user_version")
    killed = exit_status_of(drain, project_of(repo), killed_at("migration.before_commit"))
    assert killed == -signal.SIGKILL
    for one in (path, path.with_name("soda.db.v5.bak")):
        assert (
            sql(one, "SELECT sql FROM sqlite_master"),
            sql(one, "PRAGMA user_version"),
        ) == before
