"""Several actors at work on one repository."""

import json
import os
import subprocess
import threading
import time
import warnings
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from soda_state.commands import (
    BeginTask,
    ChangeSetting,
    CreateTask,
    LandTask,
    ListAttempts,
    ShowLandingQueue,
    ShowTask,
)
from soda_state.landing import landing_queue
from soda_state.system.files import FileLock
from soda_state.system.processes import interruptible
from tests.git.helpers import write
from tests.support import SODA, TIMEOUT_SECONDS, git, project_of, wait_until
from tests.upkeep.support import sql


class Team:
    def __init__(self, soda, repo):
        warnings.filterwarnings("ignore", "This project now uses")
        self.send = soda.send
        self.call, self.repo, self._processes = soda.call, repo, []

    def set(self, **settings):
        for name, value in settings.items():
            self.call(ChangeSetting(name, value))

    def new(self, title="A task", **fields):
        return self.call(CreateTask(title, **fields)).id

    def begin(self, actor, task_id=None, **fields):
        return self.call(BeginTask(task_id, **fields), actor=actor)

    def work(self, actor, contents, **fields):
        """Begin a new task, and write these files."""
        begun = self.begin(actor, self.new(f"Work of {actor}"), **fields)
        write(begun.path, contents)
        return begun

    def land(self, actor, **fields):
        return self.call(LandTask(**fields), actor=actor)

    def start_landing(self, actor, *args):
        """In a process of its own. Returns once that has its place in the queue."""
        argv = interruptible([*SODA, "task", "land", "--json", "--actor", actor, *args])
        self._processes.append(subprocess.Popen(argv, cwd=self.repo, stdout=subprocess.PIPE))
        wait_until(lambda: actor in self.queue(), f"{actor} to join the landing queue")
        return self._processes[-1]

    @contextmanager
    def holding_the_slots(self, count=1, seconds=None):
        """No check can start within this block, or for so many seconds."""
        folder = project_of(self.repo).runtime / "actors"
        folder.mkdir(exist_ok=True)
        locks = [FileLock(folder / f"slot.{number + 1}") for number in range(count)]
        with ExitStack() as stack:
            for lock in locks:
                stack.enter_context(closing(lock)).acquire()
                stack.callback(lock.release)  # Closing is not enough, if this process has forked.
                if seconds:
                    timer = threading.Timer(seconds, lock.release)
                    timer.start()
                    stack.callback(timer.join)
            yield

    def set_silence(self, actor, seconds):
        """Date the last heartbeat of a caller that is suspended."""
        project, then = project_of(self.repo), time.monotonic() - seconds
        (id,) = (entry.id for entry in landing_queue.entries(project) if entry.actor == actor)
        (heartbeat,) = project.runtime.glob(f"landing/*.{id}/{landing_queue.HEARTBEAT}")
        os.utime(heartbeat, (then, then))

    def notices(self):
        found = sql(project_of(self.repo).database, "SELECT reason, subject, task_id FROM notices")
        return [tuple(row) for row in found]

    def queue(self):
        return {entry.actor: entry.state for entry in self.call(ShowLandingQueue()).landings}

    def wait_for(self, **states):
        wait_until(lambda: self.queue() == states, f"the landing queue to be {states}")

    def expire(self, task_id):
        update = (
            f"UPDATE claims SET expires_at = '2000-01-01T00:00:00Z' WHERE task_id = '{task_id}'"
        )
        sql(project_of(self.repo).database, update)

    def quietly(self, step, *args, **fields):
        """Take a step whose warnings another test checks."""
        with warnings.catch_warnings(action="ignore"):
            return step(*args, **fields)

    def risky_changes(self):
        select = "SELECT task_id, text FROM notices WHERE reason = 'risky_change'"
        return sql(project_of(self.repo).database, select)

    def status(self, task_id):
        return self.call(ShowTask(task_id)).status

    def endings(self, task_id):
        return [(a.actor, a.ending) for a in self.call(ListAttempts(task_id)).attempts]

    def landed(self, branch="main"):
        """The branch's files, other than the README that it began with."""
        return sorted(
            {*git(self.repo, "ls-tree", "-r", "--name-only", branch).split()} - {"README.md"}
        )

    def stop(self):
        for process in self._processes:
            process.kill()
            process.communicate()


class Gate:
    """A check that notes the files it was given, waits to be opened, and fails on a file `bad`."""

    def __init__(self, folder):
        folder.mkdir()
        self._folder = folder
        self.command = (
            f"echo $(ls | grep -v README) >> {folder}/seen; echo waiting; "
            f"until [ -e {folder}/open ]; do sleep 0.02; done; ! ls bad"
        )

    def open(self):
        (self._folder / "open").touch()

    def seen(self):
        path = Path(self._folder, "seen")
        return sorted(path.read_text().splitlines()) if path.exists() else []

    def wait_for(self, *trees):
        wait_until(lambda: self.seen() == sorted(trees), f"checks of {trees}")


def receipt_of(process):
    return json.loads(process.communicate(timeout=TIMEOUT_SECONDS)[0])


def outcome(process):
    """The error code of a landing that was started, or else its status."""
    receipt = receipt_of(process)
    return receipt["error"]["code"] if receipt["error"] else receipt["status"]
