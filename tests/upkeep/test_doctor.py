import shutil
import tomllib

import pytest

from soda_state.commands import AppendMemory, ChangeSetting, CreateTask, RecordOutput
from tests.support import cli, project_of
from tests.tasks.fixtures import hide_trc, use_trace_double
from tests.upkeep.support import as_json, command_line, contents, damage, save_checkpoint, sql


def said_of(repo, check, status="problem"):
    """What the doctor says with this status. Only a problem may make it exit with 1."""
    diagnosis = as_json(repo, "doctor", status=int(status == "problem"))
    assert diagnosis["healthy"] == (status != "problem")
    found = diagnosis["findings"]
    return " ".join(f["message"] for f in found if (f["check"], f["status"]) == (check, status))


@pytest.fixture
def project(client, repo, monkeypatch):
    """One in which every store has been used, and which nobody has open."""
    monkeypatch.setenv("SODA_TRACKER", "sudocode")
    for command in (AppendMemory("one"), CreateTask("Parse"), save_checkpoint("chat")):
        assert client.send(command).status == "applied"
    client.close()
    return project_of(repo)


def test_a_healthy_project_passes_every_check_and_is_not_changed(project, repo):
    before = contents(project.folder)
    lines = [line.split()[:2] for line in cli(repo, "doctor").stdout.splitlines()]
    checks = "installation project settings database queue checkpoints memory worker tracker"
    checks += " worktrees"
    assert lines == [["ok", check] for check in checks.split()]
    assert contents(project.folder) == before


def test_a_folder_is_not_made_a_project(repo, soda_home):
    assert "not a project yet" in said_of(repo, "project", "ok")
    assert not (repo / ".soda-id").exists() and not any(soda_home.iterdir())


@pytest.mark.parametrize("page", [0, -1])
@pytest.mark.parametrize(
    ("check", "name", "way_out"),
    [
        ("database", "soda.db", "soda-state restore"),
        ("queue", "queue.db", "Move it away"),
        ("checkpoints", "data/checkpoints.sqlite", "Move it away"),
    ],
)
def test_a_damaged_store_is_named_with_the_fix(check, name, way_out, page, project, repo):
    damage(project.folder / name, page)
    message = said_of(repo, check)
    assert f"{project.folder / name} is damaged" in message and way_out in message


@pytest.mark.parametrize(
    ("check", "lose"),
    [("database", lambda p: p.database.unlink()), ("project", lambda p: shutil.rmtree(p.folder))],
)
def test_the_advice_for_lost_state_fixes_it(check, lose, project, repo):
    command_line(repo, "backup")
    lose(project)
    advice = said_of(repo, check).rpartition("soda-state ")[2]
    command_line(repo, *advice.split())
    assert "sound" in said_of(repo, "database", "ok")


def test_a_lost_or_damaged_id(project, repo):
    (repo / ".soda-id").write_text("nonsense")
    assert "project adopt" in said_of(repo, "project")
    (repo / ".soda-id").unlink()
    assert project.id in said_of(repo, "project", "ok")
    (repo / ".git/soda-state-id").unlink()
    assert f"project adopt {project.id}" in said_of(repo, "project")


def test_broken_settings(project, repo):
    project.settings_file.write_text('{"retention_dais": 3}')
    assert "Did you mean 'retention_days'" in said_of(repo, "settings")


def test_a_home_that_is_a_file(repo, monkeypatch):
    monkeypatch.setenv("SODA_HOME", str(repo / "README.md"))
    assert "README.md" in said_of(repo, "project")


def test_every_installed_extra_is_named(project, repo, pytestconfig):
    declared = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    named = said_of(repo, "installation", "ok").split("Extras: ")[1].rstrip(".\n").split(", ")
    assert {*named} == declared["optional-dependencies"].keys() - {"all"}


def test_a_missing_git(project, repo, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    assert "`git` is not on PATH" in said_of(repo, "installation")


def test_a_missing_trc(client, repo, monkeypatch, tmp_path):
    use_trace_double(monkeypatch, tmp_path)
    assert client.send(CreateTask("Parse")).status == "applied"
    assert "trace is in use" in said_of(repo, "tracker", "ok")
    hide_trc(monkeypatch)
    assert "`trc` is not on PATH" in said_of(repo, "tracker")


def test_a_tracker_file_with_a_merge_conflict(project, repo):
    with (repo / ".sudocode" / "issues.jsonl").open("a") as file:
        file.write("<<<<<<< HEAD\n")
    assert "issues.jsonl" in said_of(repo, "tracker", "warning")


def test_a_backlog_with_no_worker(client, repo):
    client.call(ChangeSetting("max_backlog_megabytes", 1))
    client.submit(RecordOutput("executor", "x" * 900_000))
    assert "commands wait: 1" in said_of(repo, "worker", "warning")
    assert "near its limit" in said_of(repo, "queue", "warning")


def test_a_worker_that_serves_and_then_is_paused(client, repo, worker):
    client.call(AppendMemory("one"))
    assert str(worker.process.pid) in said_of(repo, "worker", "ok")
    (repo / "no-database").symlink_to(repo)
    (repo / "no-database").replace(project_of(repo).database)
    worker.wait_for("lane.paused")
    assert "is paused" in said_of(repo, "worker")


def test_warnings_about_failures_the_clock_privacy_and_memory(project, repo):
    sql(project.database, "UPDATE receipts SET status = 'failed', finished_at = '2999-01-01'")
    project.folder.chmod(0o755)
    project.memory.write_bytes(b"caf\xe9")
    assert "Failed and not retried: 3" in said_of(repo, "database", "warning")
    assert "Check the clock" in said_of(repo, "database", "warning")
    assert "chmod 700" in said_of(repo, "project", "warning")
    assert "UTF-8" in said_of(repo, "memory", "warning")
