import subprocess
import sys
from pathlib import Path

import pytest

from soda_state import Failed
from soda_state.commands import AppendMemory, ReadMemory, ShowStatus
from soda_state.testing import immediate_client


def test_an_immediate_client_applies_at_once_in_a_home_that_goes_away(soda_home):
    with immediate_client() as soda:
        folder = Path(soda.call(ShowStatus()).state_folder)
        soda.submit(AppendMemory("at once"))
        assert (folder / "memory.md").read_text() == "at once\n"
        assert soda.call(ReadMemory()).text == "at once\n"
    assert not folder.exists()
    assert not list(soda_home.iterdir())


def test_users_get_the_fixture_with_no_set_up(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "from soda_state.commands import RecordOutput\n"
        "def test_mine(soda):\n"
        "    assert soda.call(RecordOutput('a', 's')).id == 1\n"
    )
    # Without a folder of its own, this pytest would stop to clear away earlier runs' folders.
    command = [sys.executable, "-m", "pytest", "--basetemp", tmp_path / "inner"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert b"1 passed" in done.stdout


def test_beside_a_worker_the_fixture_says_why_it_cannot_write(soda, worker):
    with pytest.raises(Failed, match=r"A worker .* Use Client\.open"):
        soda.call(AppendMemory("never"))
