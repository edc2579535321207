import shutil
import stat
import subprocess
import uuid

import pytest

from soda_state import Client, SodaWarning
from soda_state.commands import (
    AppendMemory,
    BeginTask,
    CloseTask,
    CreateTask,
    ReadMemory,
    ShowStatus,
    ShowTask,
    StartRun,
    UseTracker,
)
from soda_state.project.folder import Project
from tests.support import SODA, cli, git, json_lines, make_repo, project_of, refused

AN_ID = "0b7f5a3e-1c2d-4e5f-8a9b-0c1d2e3f4a5b"


def id_in(folder):
    with Client.open(folder) as soda:
        return soda.project_id


def test_a_folder_without_soda_id_gets_a_new_uuid(tmp_path):
    project_id = id_in(tmp_path)
    assert (tmp_path / ".soda-id").read_text() == f"{project_id}\n"
    assert uuid.UUID(project_id).version == 4


@pytest.mark.parametrize(
    "content",
    [
        AN_ID.encode(),
        f"\ufeff{AN_ID}\r\n".encode(),
        f"  {AN_ID.upper()}\n\n".encode(),
    ],
)
def test_an_existing_soda_id_is_used(repo, content):
    (repo / ".soda-id").write_bytes(content)
    assert id_in(repo) == AN_ID
    assert (repo / ".soda-id").read_bytes() == content


def test_the_project_directory_is_created_under_dot_soda(repo, monkeypatch, tmp_path):
    monkeypatch.delenv("SODA_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = tmp_path / ".soda" / "projects" / id_in(repo)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert (folder / "outputs").is_dir()


def test_a_missing_project_directory_is_recreated(repo):
    project = project_of(repo)
    shutil.rmtree(project.folder)
    assert id_in(repo) == project.id
    assert project.folder.is_dir()


@pytest.mark.parametrize("content", ["", " \n", "../../etc", f"{AN_ID}\n{AN_ID}", "{" + AN_ID])
def test_a_bad_soda_id_is_an_error_that_names_the_file(repo, soda_home, content):
    (repo / ".soda-id").write_text(content)
    assert str(repo / ".soda-id") in cli(repo, "status", status=1).stderr
    assert (repo / ".soda-id").read_text() == content
    assert not (soda_home / "projects").exists()


def test_simultaneous_first_starts_agree(repo, soda_home):
    argv = [*SODA, "status", "--json"]
    racers = [subprocess.Popen(argv, cwd=repo, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    ids = {json_lines(racer.communicate()[0])[0]["result"]["project_id"] for racer in racers}
    assert ids == {folder.name for folder in (soda_home / "projects").iterdir()}
    assert len(ids) == 1
    assert (repo / ".git/info/exclude").read_text().split().count(".soda-id") == 1


def test_soda_id_stays_out_of_git(repo):
    (repo / ".git/info/exclude").write_text("*.log")
    id_in(repo)
    (repo / "a.log").touch()
    assert git(repo, "status", "--porcelain") == ""


def test_subfolders_and_worktrees_are_the_same_project(repo, tmp_path):
    (repo / "a/b").mkdir(parents=True)
    git(repo, "worktree", "add", "-b", "side", tmp_path / "side")
    assert id_in(tmp_path / "side") == id_in(repo / "a/b") == id_in(repo)
    assert not (tmp_path / "side/.soda-id").exists()


def test_worktrees_of_a_bare_repository_are_one_project(repo, tmp_path):
    git(tmp_path, "clone", "--bare", repo, "bare.git")
    for name in ("one", "two"):
        git(tmp_path / "bare.git", "worktree", "add", "-b", name, tmp_path / name)
    assert id_in(tmp_path / "one") == id_in(tmp_path / "two")


def test_a_nested_repository_is_its_own_project(repo):
    assert id_in(repo) != id_in(make_repo(repo / "vendor"))


def test_a_moved_repository_keeps_its_state_and_its_queued_commands(repo, tmp_path, recwarn):
    with Client.open(repo) as soda:
        soda.call(AppendMemory("kept"))
        soda.submit(StartRun("spec"), id="queued")
    recwarn.clear()
    moved = repo.rename(tmp_path / "moved")
    with Client.open(moved) as soda:
        assert not recwarn.list
        run = soda.call(StartRun("spec"), id="queued")
        assert run.base_commit == git(moved, "rev-parse", "HEAD")
        assert soda.call(ReadMemory()).text == "kept\n"
        assert soda.call(ShowStatus()).root == str(moved)


@pytest.mark.parametrize("losing", ["clean -fdx", "stash --all"])
@pytest.mark.parametrize("has_moved", [False, True])
def test_a_checkout_that_loses_its_id_gets_it_back(repo, tmp_path, losing, has_moved):
    cli(repo, "memory", "append", "kept")
    before = id_in(repo)
    repo = repo.rename(tmp_path / "moved") if has_moved else repo
    git(repo, *losing.split())
    assert not (repo / ".soda-id").exists()
    read = cli(repo, "memory", "read")
    assert read.stdout == "kept\n" and "warning" not in read.stderr
    git(repo, "stash", "clear")
    assert id_in(repo) == before
    assert ((repo / ".soda-id").read_text(), git(repo, "status", "-s")) == (f"{before}\n", "")


def test_a_stash_that_holds_the_id_can_still_be_popped(repo):
    before = id_in(repo)
    (repo / "notes").write_text("Mine")
    git(repo, "stash", "--all")
    id_in(repo)
    git(repo, "stash", "pop")
    assert (id_in(repo), git(repo, "status", "-s")) == (before, "?? notes")


def test_a_clone_and_a_copy_without_the_id_are_new_projects(repo, tmp_path):
    original = id_in(repo)
    git(tmp_path, "clone", repo, "clone")
    copy = shutil.copytree(repo, tmp_path / "copy", ignore=shutil.ignore_patterns(".soda-id"))
    assert len({original, id_in(tmp_path / "clone"), id_in(copy)}) == 3


def test_an_id_with_no_copy_gains_one_and_is_ignored_again(repo):
    """Release 0.2 kept no copy."""
    before = id_in(repo)
    for name in ("soda-state-id", "info/exclude"):
        (repo / ".git" / name).unlink()
    id_in(repo)
    assert git(repo, "status", "-s") == ""
    git(repo, "clean", "-fdx")
    assert id_in(repo) == before


def test_project_new_starts_afresh_and_keeps_the_former_state(repo):
    cli(repo, "memory", "append", "kept")
    old = id_in(repo)
    (repo / ".soda-id").write_text("damaged")
    said = cli(repo, "project", "new").stdout
    git(repo, "clean", "-fdx")
    assert id_in(repo) in said and old not in said
    assert cli(repo, "memory", "read").stdout == ""
    cli(repo, "project", "adopt", old)
    git(repo, "clean", "-fdx")
    assert cli(repo, "memory", "read").stdout == "kept\n"


def test_if_the_copy_is_lost_too_the_warning_names_the_way_back(repo):
    cli(repo, "memory", "append", "kept")
    old = id_in(repo)
    git(repo, "clean", "-fdx")
    (repo / ".git/soda-state-id").unlink()
    first = cli(repo, "memory", "read")
    assert f"soda-state project adopt {old}" in first.stderr
    assert first.stdout == "" and id_in(repo) != old
    cli(repo, "project", "adopt", old.upper())
    assert cli(repo, "memory", "read").stdout == "kept\n"
    assert old in cli(repo, "project", "list").stdout


@pytest.mark.parametrize("name", [AN_ID, "..", ""])
def test_only_a_known_project_can_be_adopted(repo, name):
    before = id_in(repo)
    assert "project list" in cli(repo, "project", "adopt", name, status=1).stderr
    assert id_in(repo) == before


def test_a_copied_folder_is_warned_of(repo, tmp_path):
    id_in(repo)
    copy = shutil.copytree(repo, tmp_path / "copy")
    with pytest.warns(SodaWarning, match="same project id"):
        id_in(copy)
    assert project_of(repo).roots().root == str(repo)
    cli(copy, "project", "new")
    assert id_in(copy) != id_in(repo)


@pytest.mark.filterwarnings("ignore:.*same project id")
def test_a_copy_cannot_work_on_the_originals_tasks_until_it_adopts_them(soda, repo, tmp_path):
    soda.call(UseTracker("sudocode"))
    task = soda.call(CreateTask("The original's")).id
    copy = shutil.copytree(repo, tmp_path / "copy")
    with Client.open(copy, actor="ann") as copied:
        for command in (BeginTask(), CloseTask(task)):
            with refused("bad_checkout", "project new"):
                copied.call(command)
        assert soda.call(ShowTask(task)).status == "open"
        cli(copy, "project", "adopt", soda.project_id)
        assert copied.call(CloseTask(task)).status == "closed"
    with refused("bad_checkout", str(copy)):
        soda.call(BeginTask(), actor="bob")


def test_the_writer_accepts_only_checkouts_of_its_project(repo, tmp_path, soda_home):
    other = make_repo(tmp_path / "other")
    id_in(other)
    with refused("bad_checkout"):
        Project(soda_home, id_in(repo)).locate(str(other))


def test_a_home_that_is_a_file_is_named(repo, tmp_path):
    (tmp_path / "file").touch()
    done = cli(repo, "status", env={"SODA_HOME": str(tmp_path / "file")}, status=1)
    assert str(tmp_path / "file") in done.stderr


def test_soda_project_without_a_broker_is_warned_of(repo, monkeypatch):
    monkeypatch.setenv("SODA_PROJECT", AN_ID)
    with pytest.warns(SodaWarning, match="SODA_BROKER_URL"):
        assert id_in(repo) != AN_ID
