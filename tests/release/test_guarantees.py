"""The sentences of docs/guarantees.md that no test of a single feature covers."""

import re
from pathlib import Path

from soda_state import Client
from soda_state import commands as c
from soda_state.cli.task_files import MAX_YAML_BYTES, MAX_YAML_VALUES
from soda_state.commands.base import MAX_COMMAND_BYTES, MAX_NESTING, MAX_VALUES
from soda_state.commands.embedded import MAX_IMPORTED_LINES
from soda_state.commands.plans import MAX_PLANNED_TASKS
from soda_state.handlers.memory import CURATE_ABOVE_BYTES
from soda_state.settings import Settings
from tests.git.helpers import Gate, hook, tip, write
from tests.landing.conftest import double, embedded, team, tracker
from tests.support import cli, git, project_of, refused

__all__ = ["double", "embedded", "team", "tracker"]

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/guarantees.md").read_text()


def test_the_limits_are_those_of_the_code():
    defaults = Settings()
    for row in (
        f"One command | {MAX_COMMAND_BYTES >> 20} MiB; as JSON, 64 MiB and {MAX_VALUES:,} values",
        f"Nesting within a command | {MAX_NESTING} levels",
        f"{MAX_PLANNED_TASKS:,} tasks; in YAML, {MAX_YAML_BYTES >> 20} MiB and {MAX_YAML_VALUES:,}",
        f"Beads | {MAX_IMPORTED_LINES:,} lines and {MAX_VALUES:,} values",
        f"backlog | {defaults.max_backlog_megabytes:,} MB",
        f"`trc` | {defaults.child_timeout_seconds:g} seconds",
        f"a warning past {CURATE_ABOVE_BYTES >> 10} KB",
    ):
        assert row in PAGE


def test_the_tests_that_it_names_exist():
    named = re.findall(r"`((?:tests|\.ci)/[^`]*)`", PAGE)
    assert named and [path for path in named if not (ROOT / path).exists()] == []


def test_a_failed_command_keeps_its_receipt_and_can_be_retried(client, repo):
    hook(repo, "pre-commit", "exit 1")
    write(repo, {"a": "1"})
    first = client.send(c.CommitFiles("Add a", ["a"]), id="same")
    assert first.status == "failed"
    hook(repo, "pre-commit", "exit 0")
    assert client.send(c.CommitFiles("Add a", ["a"]), id="same") == first
    client.call(c.RetryCommand("same"))
    client.call(c.WaitForQueue())
    assert git(repo, "log", "-1", "--format=%s") == "Add a"


def test_a_landing_must_be_called_again_rather_than_retried(embedded, team, repo):
    team.set(check_command="false")
    team.work("ann", {"a": "1"})
    with refused("check_failed") as caught:
        team.land("ann")
    team.set(check_command="true")
    before, again = tip(repo), team.call(c.RetryCommand(caught.value.command_id)).command_id
    team.call(c.WaitForQueue())
    assert (team.call(c.ShowReceipt(again)).error.code, tip(repo)) == ("invalid", before)
    assert team.land("ann").commit == tip(repo) != before


def test_a_commit_on_the_target_goes_round_the_check(embedded, team, repo):
    team.set(check_command="false")
    write(repo, {"a": "1"})
    team.call(c.CommitFiles("Unchecked", ["a"]))
    assert git(repo, "log", "-1", "--format=%s") == "Unchecked"


def test_the_hook_of_an_unwaited_commit_holds_up_commands_but_not_reads(
    client, worker, repo, tmp_path
):
    gate = Gate(tmp_path)
    hook(repo, "pre-commit", f"echo Mine > by-hook; {gate.script}")
    write(repo, {"a": "1"})
    try:
        client.submit(c.CommitFiles("Slow", ["a"]))
        gate.wait()
        with Client.open(repo) as other:
            assert other.call(c.ReadMemory()).text == ""
            with refused("still_queued"):
                other.call(c.AppendMemory("Later"), timeout=0.2)
    finally:
        gate.open()
    client.call(c.WaitForQueue())
    assert client.call(c.ReadMemory()).text == "Later\n"
    assert (repo / "by-hook").read_text() == "Mine\n"


def test_the_history_keeps_a_note_that_an_editor_overwrote(client, repo):
    memory = project_of(repo).memory
    client.call(c.AppendMemory("First"))
    opened = memory.read_bytes()
    client.call(c.AppendMemory("Second"))
    memory.write_bytes(opened)
    assert client.call(c.ReadMemory()).text == "First\n"
    assert "Second" in cli(repo, "memory", "history").stdout
