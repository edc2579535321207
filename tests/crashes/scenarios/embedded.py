from soda_state.commands import (
    CommitTasks,
    CreateTask,
    ImportTasks,
    InstallMergeDriver,
    LoadTasks,
    SetTrackerMode,
    StartRun,
    SyncTracker,
)
from soda_state.commands.forges import AddForgeTasks, ForgeTask
from tests.support import git


def sync(soda, repo):
    soda.call(CreateTask("Old title"))
    (page,) = (repo / ".sudocode/issues").iterdir()
    page.write_text(page.read_text().replace("Old title", "New title"))
    page.with_name("note.md").write_text("# Written by hand\n")
    return SyncTracker()


def mode(soda, repo):
    soda.call(CreateTask("A task"))
    return SetTrackerMode("markdown")


def install_driver(soda, repo):
    return InstallMergeDriver()


def load(soda, repo):
    soda.call(CreateTask("Committed"))
    soda.call(CommitTasks())
    soda.call(CreateTask("Replaced"))
    return LoadTasks("HEAD")


def import_tasks(soda, repo):
    return ImportTasks('{"id": "bd-1", "title": "Epic"}\n{"id": "bd-1.1", "title": "Part"}\n')


def add_from_forge(soda, repo):
    sources = [f"https://example.com/a/b/pulls/1 review {number}" for number in (1, 2)]
    return AddForgeTasks([ForgeTask(source, "A review", "Its text") for source in sources])


def commit_on_the_runs_branch(soda, repo):
    git(repo, "branch", "night")
    soda.call(StartRun("A night's work", branch="night"))
    soda.call(CreateTask("A task"))
    return CommitTasks()


def start_on_a_branch(soda, repo):
    git(repo, "branch", "night")
    soda.call(CreateTask("Exported"))
    return StartRun("A night's work", branch="night", run_id="night")


SCENARIOS = {
    "task.commit:on-the-runs-branch": commit_on_the_runs_branch,
    "run.start:withdrawing-an-export": start_on_a_branch,
    "tracker.add_from_forge": add_from_forge,
    "tracker.import": import_tasks,
    "tracker.load": load,
    "tracker.sync": sync,
    "tracker.mode": mode,
    "tracker.install_driver": install_driver,
}
