"""Round trips through Sudocode's own command line, where `sudocode` is on PATH."""

import json
import os
import shutil
import subprocess

import pytest

from soda_state.commands import (
    CloseTask,
    CommentOnSpec,
    CommentOnTask,
    CreateSpec,
    LinkTasks,
    ReadWorkState,
    ShowSpec,
    SyncTracker,
)
from tests.embedded.helpers import create, edit, page_of, records, show, write

pytestmark = pytest.mark.skipif(
    not shutil.which("sudocode"), reason="the real Sudocode is not on PATH"
)


@pytest.fixture
def sudocode(repo, folder):
    write(folder / "config.local.json", '{"telemetry": {"disabled": true}}')

    def run(*args):
        env = {**os.environ, "SUDOCODE_DISABLE_UPDATE_CHECK": "true"}
        done = subprocess.run(["sudocode", *args], cwd=repo, env=env, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in args else None

    return run


def test_what_we_write_survives_its_rewrite(soda, folder, sudocode):
    spec = soda.call(CreateSpec("Auth", "Text", "api")).id
    first = create(soda, "First ü", issue_type="bug", estimated_minutes=5, tags=["b", "A"])
    second = create(soda, "Second", description=f"[[{spec}]]", parent=first, assignee="ada")
    soda.call(LinkTasks(first, "implements", spec))
    soda.call(CommentOnTask(first, "On itself"))
    soda.call(CommentOnSpec(spec, "Given", task_id=first))
    soda.call(CommentOnSpec(spec, "With no giver"))
    soda.call(CloseTask(second))
    before = [show(soda, first), show(soda, second), soda.call(ShowSpec(spec))]

    sudocode("init")
    sudocode("import")
    assert [issue["id"] for issue in sudocode("--json", "ready")["issues"]] == [first]
    theirs = sudocode("--json", "issue", "create", "Theirs")["id"]
    assert len(records(folder / "issues.jsonl")) == 3
    assert soda.call(SyncTracker()).problems == []
    assert [show(soda, first), show(soda, second), soda.call(ShowSpec(spec))] == before
    assert show(soda, theirs).title == "Theirs"


@pytest.mark.filterwarnings("ignore:.*changed in both files")  # Its `link` leaves a stale page.
def test_what_it_writes_survives_ours(soda, folder, sudocode):
    sudocode("init")
    blocker, waiter = (sudocode("--json", "issue", "create", title)["id"] for title in "AB")
    sudocode("link", blocker, waiter, "--type", "blocks")
    assert [task.id for task in soda.call(ReadWorkState()).blocked] == [waiter]
    assert soda.call(SyncTracker()).updated == []
    edit(page_of(folder, waiter), "title: B", "title: Edited")
    soda.call(SyncTracker())
    soda.call(CloseTask(blocker, "Done"))

    sudocode("import")
    (ready,) = sudocode("--json", "ready")["issues"]
    assert (ready["id"], ready["title"]) == (waiter, "Edited")
    sudocode("export")
    assert [comment.text for comment in show(soda, blocker).comments] == ["Done"]
