from soda_state.commands import (
    CommitTasks,
    CreateTask,
    ImportTasks,
    InstallMergeDriver,
    RecoverTasks,
    SetTrackerMode,
    SyncTracker,
)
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


def recover(soda, repo):
    soda.call(CreateTask("Committed"))
    soda.call(CommitTasks())
    soda.call(CreateTask("Taken away"))
    git(repo, "reset", "--hard")
    return RecoverTasks()


def import_tasks(soda, repo):
    return ImportTasks('{"id": "bd-1", "title": "Epic"}\n{"id": "bd-1.1", "title": "Part"}\n')


SCENARIOS = {
    "tracker.import": import_tasks,
    "tracker.recover": recover,
    "tracker.sync": sync,
    "tracker.mode": mode,
    "tracker.install_driver": install_driver,
}
