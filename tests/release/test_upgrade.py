"""An older writer never gets to see, and reject, a command of this version."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from soda_state import Client
from soda_state import commands as c
from soda_state.db import migrations
from soda_state.queue.notifier import Notifier
from soda_state.system.files import FileLock
from tests.release.stored import install
from tests.support import cli, project_of, refused


@pytest.fixture
def project(repo, soda_home):
    install("v0.1", repo, soda_home)
    return project_of(repo)


def format_of(project):
    with closing(sqlite3.connect(project.database)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("is_new_project", [False, True])
def test_a_submit_first_gives_the_database_a_format_that_stops_older_writers(
    project, repo, is_new_project
):
    if is_new_project:
        shutil.rmtree(project.folder)
    with Client.open(repo) as client, pytest.warns(match="No worker"):
        client.submit(c.SendMessage(to="human", text="Which units?"))
    assert format_of(project) == migrations.latest()


def test_beside_an_older_worker_nothing_is_queued_and_the_error_names_it(project, repo):
    project.runtime.mkdir(exist_ok=True)
    (project.runtime / "worker.json").write_text(
        json.dumps({"pid": os.getpid(), "version": "0.1.0"})
    )
    with Client.open(repo, actor="agent") as client:
        with (
            closing(FileLock(project.writer_lock)) as lock,
            lock,
            closing(Notifier(project).project_listener()),
        ):
            question = c.SendMessage(to="human", text="Which units?")
            for send, request in (
                (client.submit, question),
                (client.call, question),
                (client.call, c.ShowStatus()),
            ):
                with refused("worker_too_old", f"{os.getpid()} runs soda-state 0.1.0.*Restart"):
                    send(request)
            assert "Restart it" in cli(repo, "doctor", status=1).stdout
            for words in (["backup"], ["project", "remove"]):
                assert "Restart it" in cli(repo, *words, status=1).stderr
            assert format_of(project) == 5
        assert client.call(c.ListQueue()).depth == 5
        client.call(question)
        assert client.call(c.ShowStatus()).open_questions == 1


def test_doctor_does_not_say_that_an_unmigrated_project_has_no_tracker(project, repo):
    findings = json.loads(cli(repo, "doctor", "--json").stdout)["findings"]
    (tracker,) = (one["message"] for one in findings if one["check"] == "tracker")
    assert "migrated" in tracker
