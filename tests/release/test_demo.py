import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from soda_state.contrib.demo import show
from soda_state.contrib.demo.counts import count_results
from tests.support import cli

pytestmark = pytest.mark.slow


def test_the_demo_loses_nothing_and_would_notice(tmp_path, soda_home):
    done = cli(tmp_path, "demo", "--keep", env={"TMPDIR": str(tmp_path)})
    assert "Nothing was lost or doubled." in done.stdout
    assert not list(soda_home.iterdir())

    repo, home = map(Path, re.search(r"cd (.*); export SODA_HOME=(.*)", done.stdout).groups())
    (state,) = (home / "projects").iterdir()
    with closing(sqlite3.connect(state / "soda.db")) as db, db:
        db.execute("DELETE FROM agent_outputs WHERE id = 1")
    counts = count_results(repo, state, show.TASKS, len(show.INPUTS))
    (wrong,) = (count.what for count in counts if count.found != count.expected)
    assert wrong.startswith("sessions recorded")
