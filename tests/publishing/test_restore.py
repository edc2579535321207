"""A restore takes back neither the tasks nor the remote, so what is known of them stays too."""

import json
from pathlib import Path

from soda_state import Client
from soda_state import commands as c
from soda_state.commands.forges import AddForgeTasks, ForgeTask
from tests.publishing.upstream import refusal
from tests.support import cli, project_of
from tests.upkeep.support import sql


def test_what_a_publish_has_learnt_since_the_backup_stays(tracker, team, run, upstream, repo):
    backup = json.loads(cli(repo, "backup", "--json").stdout)["path"]
    pushed = team.quietly(team.call, c.PublishRun()).commit
    (imported,) = team.call(AddForgeTasks([ForgeTask("an issue", "Imported", "")])).ids
    upstream.push({"a.txt": "Theirs\n"})
    task = refusal(team, c.PublishRun()).details["task_id"]
    cli(repo, "restore", backup)
    with Client.open(repo, actor="bob") as soda:
        assert "<<<<<<<" in Path(soda.call(c.BeginTask(task)).path, "a.txt").read_text()
        assert soda.send(c.PublishRun()).error.details["task_id"] == task
        assert soda.call(c.ShowPublication()).publication.commit == pushed
    assert sql(project_of(repo).database, "SELECT task_id FROM forge_tasks")[0][0] == imported
