"""What plain git and hand edits in the main checkout do to the live tasks."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from soda_state import commands as c
from soda_state.system import faults
from tests.embedded.helpers import (
    commit,
    create,
    edit,
    issue,
    jsonl,
    page_of,
    records,
    show,
    titles,
    write,
)
from tests.layouts import git_path
from tests.support import git, project_of, refused
from tests.upkeep.support import sql

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")]


@pytest.fixture
def issues(folder):
    return folder / "issues.jsonl"


@pytest.fixture
def task(soda, repo):
    """An open task, committed on main."""
    id = create(soda, "First")
    commit(repo)
    return id


@pytest.fixture
def clone(task, repo):
    git(repo, "clone", "--quiet", repo, repo.with_name("clone"))
    return repo.with_name("clone")


def rewrite(path, id, **changes):
    """Change a line as Sudocode would, with a new time."""
    lines = records(path)
    lines[id] |= {"updated_at": "2099-01-01 00:00:00", **changes}
    write(path, jsonl(*lines.values()))


def land(soda):
    begun = soda.call(c.BeginTask())
    write(Path(begun.path, begun.task.id), "")
    return soda.call(c.LandTask())


def start_night(soda, repo):
    git(repo, "branch", "night")
    soda.call(c.StartRun("A night's work", branch="night"))


@pytest.mark.parametrize("mode", ["jsonl", "markdown"])
@pytest.mark.parametrize(
    "line",
    [
        "stash --all",
        "reset --hard HEAD~1",
        "switch --force --detach HEAD~1",
        "switch --force --orphan empty",
        "checkout HEAD~1 -- .",
        "clean -fdx",
    ],
)
def test_no_git_command_takes_back_a_change(soda, repo, task, mode, line):
    soda.call(c.SetTrackerMode(mode))
    commit(repo)
    second = create(soda, "Second")
    commit(repo)
    soda.call(c.CloseTask(task, "Done"))
    soda.call(c.UpdateTask(second, title="Renamed"))
    create(soda, "Third")
    git(repo, *line.split())
    for _ in range(2):
        assert (titles(soda), show(soda, task).status) == (["First", "Renamed", "Third"], "closed")
        soda.call(c.SyncTracker())


def test_a_stash_that_is_popped_on_an_older_branch_deletes_nothing(soda, repo, task):
    git(repo, "branch", "old")
    others = [create(soda, f"Other {n}") for n in range(6)]
    commit(repo)
    git(repo, "branch", "--force", "old")
    create(soda, "Only on main")
    commit(repo)
    soda.call(c.CloseTask(others[0]))
    git(repo, "stash")
    git(repo, "switch", "old")
    git(repo, "stash", "pop")
    assert len(titles(soda)) == 8


def test_an_old_export_that_is_committed_late_reverts_nothing(soda, repo, task, issues):
    soda.call(c.UpdateTask(task, priority=0))
    old = issues.read_bytes()
    soda.call(c.CloseTask(task))
    create(soda, "Second")
    commit(repo)
    assert len(titles(soda)) == 2
    write(issues, old)
    commit(repo)
    assert (titles(soda), show(soda, task).status) == (["First", "Second"], "closed")


def test_a_revert_is_a_real_change_and_so_is_its_revert(soda, repo, task):
    soda.call(c.CloseTask(task))
    create(soda, "Second")
    commit(repo)
    for expected in ((["First"], "open"), (["First", "Second"], "closed")):
        titles(soda)
        git(repo, "revert", "--no-edit", "HEAD")
        assert (titles(soda), show(soda, task).status) == expected


@pytest.fixture
def stranger(soda, repo, task, clone):
    """The main checkout is on somebody else's branch, which changes a task and adds one."""
    theirs = clone / ".sudocode/issues.jsonl"
    rewrite(theirs, task, priority=0)
    write(theirs, theirs.read_bytes() + jsonl(issue("i-theirs")))
    commit(clone)
    git(repo, "fetch", clone, "main:stranger")
    git(repo, "switch", "stranger")
    soda.call(c.CommentOnTask(task, "Ours"))
    soda.call(c.SyncTracker())
    assert (titles(soda), show(soda, task).priority) == (["First"], 2)
    assert git(repo, "status", "--short") == ""


@pytest.mark.parametrize(
    "use",
    [
        lambda soda, repo: (git(repo, "switch", "main"), git(repo, "merge", "stranger")),
        lambda soda, repo: commit(repo),
        lambda soda, repo: soda.call(c.CommitTasks()),
        lambda soda, repo: soda.call(c.BeginTask()),
        lambda soda, repo: soda.call(c.StartRun("Carry on", branch="stranger")),
    ],
)
def test_a_strangers_branch_adds_no_task_until_it_is_used(soda, repo, task, stranger, use, issues):
    use(soda, repo)
    shown = show(soda, task)
    assert (len(titles(soda)), shown.priority, len(shown.comments)) == (2, 0, 1)
    soda.call(c.CommitTasks())
    assert (len(records(issues)), len(records(issues)[task]["feedback"])) == (2, 1)


def test_a_followed_branch_brings_its_tasks_when_it_is_merged(soda, repo, task):
    soda.call(c.ChangeSetting("tasks_follow_branch", "true"))
    git(repo, "switch", "-c", "feature")
    create(soda, "Second")
    commit(repo)
    git(repo, "switch", "main")
    assert titles(soda) == ["First"]
    git(repo, "merge", "feature")
    assert titles(soda) == ["First", "Second"]


def test_a_hand_edit_can_be_typed_back(soda, task, issues):
    for old, new in (("First", "Oops"), ("Oops", "First")):
        edit(issues, old, new)
        assert titles(soda) == [new]


def test_a_deleted_page_that_is_put_back_brings_its_task_back(soda, repo, task, folder):
    soda.call(c.SetTrackerMode("markdown"))
    commit(repo)
    page_of(folder, task).unlink()
    assert soda.call(c.SyncTracker()).deleted == [task]
    git(repo, "restore", ".")
    soda.call(c.SyncTracker())
    assert (titles(soda), git(repo, "status", "--short")) == (["First"], "")


def test_an_edit_of_an_old_page_does_not_reopen_a_landed_task(soda, repo, task, folder):
    start_night(soda, repo)
    land(soda)
    edit(page_of(folder, task), "status: open", "status: blocked")
    soda.call(c.SyncTracker())
    assert show(soda, task).status == "closed"


def test_what_a_read_has_seen_stays_when_git_takes_it_away(soda, repo, task, clone):
    rewrite(clone / ".sudocode/issues.jsonl", task, title="Pulled")
    commit(clone)
    git(repo, "pull", clone, "main")
    assert (titles(soda), git(repo, "status", "--short")) == (["Pulled"], "")
    git(repo, "reset", "--hard", "HEAD~1")
    assert titles(soda) == ["Pulled"]
    assert soda.call(c.ReadTaskHistory(task)).events[-1].new == {"title": "Pulled"}


@pytest.mark.parametrize("has_seen_it_land", [False, True])
def test_only_a_real_change_reopens_a_landed_task(soda, repo, task, clone, has_seen_it_land):
    land(soda)
    if has_seen_it_land:
        commit(repo)
        git(clone, "pull")
    rewrite(clone / ".sudocode/issues.jsonl", task, status="in_progress", priority=0)
    commit(clone)
    git(repo, "stash")
    git(repo, "pull", "--no-rebase", "--no-edit", clone, "main")
    expected = "in_progress" if has_seen_it_land else "closed"
    assert (show(soda, task).status, show(soda, task).priority) == (expected, 0)


def test_sudocode_with_an_old_cache_changes_only_what_it_meant_to(soda, task, issues):
    old = issues.read_bytes()
    soda.call(c.CloseTask(task))
    create(soda, "Second")
    write(issues, old)
    rewrite(issues, task, title="Theirs")
    assert (titles(soda), show(soda, task).status) == (["Second", "Theirs"], "closed")


def test_a_deleted_line_deletes_its_task_and_the_history_keeps_it(soda, repo, task, issues):
    create(soda, "Child", parent=task)
    commit(repo)
    write(issues, issues.read_bytes().split(b"\n", 1)[1])
    (child,) = soda.call(c.ListTasks()).tasks
    assert (child.title, child.parent) == ("Child", None)
    event = soda.call(c.ReadTaskHistory(task)).events[-1]
    assert (event.action, event.old["title"]) == ("deleted", "First")


def test_pages_that_a_teammate_edits_and_deletes_arrive_without_the_jsonl(soda, repo, task):
    doomed = create(soda, "Doomed")
    soda.call(c.SetTrackerMode("markdown"))
    commit(repo)
    git(repo, "clone", "--quiet", repo, clone := repo.with_name("clone"))
    edit(page_of(clone / ".sudocode", task), "priority: 2", "priority: 0")
    page_of(clone / ".sudocode", doomed).unlink()
    write(clone / ".sudocode/issues/note.md", "# Typed")
    commit(clone)
    start_night(soda, repo)
    soda.call(c.CloseTask(task))
    git(repo, "pull", clone, "main")
    assert titles(soda) == ["First", "Typed"]
    assert (show(soda, task).status, show(soda, task).priority) == ("closed", 0)


def test_a_repeated_import_from_beads_reopens_nothing_after_a_stash(soda, repo):
    export = json.dumps({"id": "bd-1", "title": "Job", "updated_at": "2026-01-01T00:00:00Z"})
    soda.call(c.ImportTasks(export))
    commit(repo)
    land(soda)
    git(repo, "stash")
    assert soda.call(c.ImportTasks(export)).unchanged == 1
    assert show(soda, "bd-1").status == "closed"


@pytest.mark.parametrize("obstacle", ["index.lock", "rebase-merge", "MERGE_HEAD"])
def test_while_git_is_at_work_tasks_change_and_the_files_wait(soda, repo, task, issues, obstacle):
    git_path(repo, obstacle).touch()
    create(soda, "Second")
    assert (len(titles(soda)), len(records(issues))) == (2, 1)
    git_path(repo, obstacle).unlink()
    soda.call(c.CommentOnTask(task, "Later"))
    assert len(records(issues)) == 2


def test_an_edit_that_overtakes_an_export_is_kept(soda, task, issues, monkeypatch):
    def interfere(point):
        if point == "export.before_file" and b"First" in issues.read_bytes():
            edit(issues, "First", "Typed")

    monkeypatch.setattr(faults, "hook", interfere)
    soda.call(c.CloseTask(task))
    soda.call(c.SyncTracker())
    assert (records(issues)[task]["title"], records(issues)[task]["status"]) == ("Typed", "closed")


def test_an_export_that_fails_is_named_and_loses_nothing(soda, task, folder):
    page_of(folder, task).unlink()
    (folder / "issues").rmdir()
    write(folder / "issues", "A file is in the way")
    create(soda, "Second")
    assert "could not be written" in soda.send(c.ListTasks()).warnings[0]
    (folder / "issues").unlink()
    soda.call(c.SyncTracker())
    assert (soda.send(c.ListTasks()).warnings, len(list(folder.glob("issues/*.md")))) == ([], 2)


@pytest.mark.parametrize("mode", ["jsonl", "markdown"])
@pytest.mark.parametrize("is_committed", [False, True])
def test_a_run_with_a_branch_takes_the_export_out_of_the_checkout(soda, repo, mode, is_committed):
    id = create(soda, "First")
    soda.call(c.SetTrackerMode(mode))
    if is_committed:
        commit(repo)
    soda.call(c.UpdateTask(id, title="Renamed"))
    create(soda, "Second")
    start_night(soda, repo)
    assert git(repo, "status", "--short") == ""
    land(soda)
    soda.call(c.SyncTracker())
    made = soda.call(c.CommitTasks())
    assert (made.branch, git(repo, "status", "--short")) == ("night", "")
    assert soda.call(c.CommitTasks()).commit is None
    soda.call(c.FinishRun(status="done"))
    git(repo, "merge", "night")
    assert (titles(soda), show(soda, id).status) == (["Renamed", "Second"], "closed")
    soda.call(c.SyncTracker())
    assert git(repo, "status", "--short") == ""


def test_a_persons_git_never_meets_a_fleet_on_its_own_branch(client, repo, worker):
    client.call(c.CreateTask("First"))
    commit(repo)
    git(repo, "clone", "--quiet", repo, upstream := repo.with_name("upstream"))
    start_night(client, repo)
    is_over, landed = threading.Event(), []

    def agent(name):
        while not is_over.is_set():
            client.call(c.CreateTask(name), actor=name)
            begun = client.call(c.BeginTask(), actor=name)
            write(Path(begun.path, begun.task.id), "")
            landed.append(client.call(c.LandTask(), actor=name).task.id)
            client.call(c.CommitTasks(), actor=name)

    with ThreadPoolExecutor() as threads:
        fleet = [threads.submit(agent, name) for name in "ab"]
        try:
            for number in count():
                write(upstream / f"theirs-{number}", "")
                commit(upstream)
                write(repo / "README.md", f"Draft {number}")
                pull = f"git pull -q --no-rebase --no-edit {upstream} main"
                line = f"git stash -q && {pull} && git stash pop -q && git commit -qam Draft"
                done = subprocess.run(line, shell=True, cwd=repo, capture_output=True)
                assert done.returncode == 0, done.stdout + done.stderr
                assert git(repo, "status", "--short") == ""
                if (number >= 15 and len(landed) >= 6) or any(one.done() for one in fleet):
                    break
        finally:
            is_over.set()
        for one in fleet:
            one.result()
    assert {task.id for task in client.call(c.ReadWorkState()).closed} == set(landed)


def test_a_load_replaces_the_tasks_and_saves_the_old_ones(soda, repo, task, issues):
    soda.call(c.CloseTask(task))
    second = create(soda, "Second")
    with refused("not_found"):
        soda.call(c.LoadTasks("HEAD~1"))
    loaded = soda.call(c.LoadTasks("HEAD"))
    assert (loaded.ids, show(soda, task).status) == (sorted([task, second]), "open")
    assert (titles(soda), git(repo, "status", "--short")) == (["First"], "")
    write(issues, Path(loaded.saved, "issues.jsonl").read_bytes())
    soda.call(c.LoadTasks())
    assert (titles(soda), show(soda, task).status) == (["First", "Second"], "closed")


def test_the_database_has_the_tables_of_the_specification(soda, repo, task):
    spec = soda.call(c.CreateSpec("Auth", tags=["api"])).id
    soda.call(c.LinkTasks(task, "implements", spec))
    line = (
        "SELECT issues.title, relationship_type, to_type, specs.title, tag, count(*) FROM issues "
        "JOIN relationships ON from_id = issues.id JOIN specs ON specs.id = to_id "
        "JOIN tags ON tags.entity_id = specs.id JOIN events ON events.entity_id = issues.id"
    )
    assert sql(project_of(repo).database, line) == [
        ("First", "implements", "spec", "Auth", "api", 2)
    ]
