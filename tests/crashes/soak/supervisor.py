"""Starting the processes, killing them at random, and judging what is left."""

import fcntl
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from soda_state import commands as c
from soda_state.commands.base import KINDS
from soda_state.core.registry import handler_of
from soda_state.log import HostLog
from soda_state.project.folder import default_home
from soda_state.queue.notifier import Notifier
from soda_state.testing import immediate_client
from soda_state.worker.main import run_worker
from tests.crashes.scenarios import COMMANDS
from tests.crashes.soak import checker, person
from tests.crashes.soak.ledger import Ledger
from tests.crashes.soak.producer import PER_PROJECT, produce
from tests.crashes.writers import drain, exit_status_of, fork
from tests.landing import invariants
from tests.support import git, make_repo, project_of, wait_until

WORKERS = ("worker", "standby")


class Site(NamedTuple):
    """A project, and the run, iteration and task that its producers share."""

    repo: Path
    tracker: str
    trace_home: str | None
    run: str
    iteration: int
    task: str


@dataclass
class Report:
    kills: Counter = field(default_factory=Counter)
    accepted: Counter = field(default_factory=Counter)  # By tracker and kind.
    dead_lettered: int = 0
    refused_for_a_merge: int = 0
    faults: list = field(default_factory=list)
    covered: set = field(default_factory=set)  # Kinds that ended as their episode expects.

    @property
    def uncovered(self):
        return set(COMMANDS) - self.covered


class Soak:
    """Needs a scratch SODA_HOME, a git identity and a `trc` on PATH."""

    def __init__(self, folder, seed):
        self.sites = [_prepare(folder, tracker) for tracker in ("sudocode", "trace")]
        self._projects = [project_of(site.repo) for site in self.sites]
        self._folder, self._seed, self._chance = folder, seed, random.Random(seed)
        self._stop_file = folder / "stop"
        self._producers = range(PER_PROJECT * len(self.sites))
        self._processes = {}
        self._kills = Counter()
        self._faults_after_kills = set()
        for request in KINDS.values():
            handler_of(request)  # Loaded once here, rather than after every fork.

    def run(self, kills, with_plain_git=False):
        people = [site.repo for site in self.sites if with_plain_git]
        try:
            for repo in people:
                self._processes[repo] = fork(person.work, repo, self._seed, self._stop_file)
            while self._kills.total() < kills:
                self._start_the_missing()
                self._let_them_work()
                self._kill_one()
                for site in self.sites:
                    self._faults_after_kills.update(
                        _named(site, checker.check_landings_under_way(site))
                    )
            self._stop_file.touch()
            self._start_the_missing()
            for name in (*self._producers, *people):
                self._processes[name].join()
                assert self._processes[name].exitcode == 0, f"{name} failed"
        finally:
            for process in self._processes.values():
                process.kill()
                process.join()
        for project in self._projects:
            drain(project)
        self._repeat_after_dead_letters()
        return self.report()

    def report(self):
        report = Report(self._kills, faults=sorted(self._faults_after_kills))
        for site in self.sites:
            ledgers = map(Ledger, sorted(self._folder.glob(f"ledger-{site.tracker}-*")))
            entries = [entry for ledger in ledgers for entry in ledger.entries.values()]
            report.accepted.update((site.tracker, entry.kind) for entry in entries)
            report.dead_lettered += len(checker.dead_letters(site))
            report.refused_for_a_merge += len(checker.refused_for_a_merge(site))
            report.covered |= checker.covered_kinds(site, entries)
            report.faults += _named(site, checker.check(site, entries))
        return report

    def _repeat_after_dead_letters(self):
        """A dead letter cuts its episode short, so one more producer runs them all, unkilled."""
        for number, site in enumerate(self.sites, len(self._producers)):
            if checker.dead_letters(site):
                status = exit_status_of(produce, *self._arguments(site, number), step=1)
                assert status == 0, f"producer {number} failed"
                drain(project_of(site.repo))

    def _arguments(self, site, number):
        ledger = self._folder / f"ledger-{site.tracker}-{number}"
        return site, number, self._seed, ledger, self._stop_file

    def _start_the_missing(self):
        for name, process in self._processes.items():
            assert process.is_alive(), f"{name} ended by itself, with status {process.exitcode}"
        for number in set(self._producers) - set(self._processes):
            site = self.sites[number // PER_PROJECT]
            self._processes[number] = fork(produce, *self._arguments(site, number))
        # Often left dead for a while, so that producers must do the writing.
        for name in WORKERS:
            if self._chance.random() < 0.25 and name not in self._processes:
                self._processes[name] = fork(run_worker, default_home(), HostLog())

    def _let_them_work(self):
        def progress():
            return sum(path.stat().st_size for path in self._folder.glob("ledger-*"))

        before = progress()
        wait_until(lambda: progress() > before, "any producer to get further")
        time.sleep(self._chance.uniform(0, 0.2))

    def _kill_one(self):
        role = self._chance.choices(["worker", "producer", "child"], [4, 3, 3])[0]
        project, number = self._chance.choice(self._projects), self._chance.choice(self._producers)
        is_whole_group = self._chance.random() < 0.5
        if role == "child":
            self._kills[role] += kill_child(project, is_whole_group)
        elif (name := number if role == "producer" else self._worker_of(project)) is not None:
            victim = self._processes.pop(name)
            victim.kill()
            victim.join()
            self._kills[role] += 1

    def _worker_of(self, project):
        serving = Notifier(project).worker()
        ours = (name for name in WORKERS if name in self._processes)
        return next((n for n in ours if serving and self._processes[n].pid == serving.pid), None)


def _named(site, faults):
    return [checker.Fault(sort, f"{site.tracker}: {what}") for sort, what in faults]


def _prepare(folder, tracker):
    repo = make_repo(folder / tracker)
    git(folder, "clone", "--bare", repo, f"{repo}-team.git")
    git(repo, "remote", "add", "team", f"{repo}-team.git")
    with immediate_client(repo, home=default_home()) as client:
        choice = client.call(c.UseTracker(tracker))
        check = invariants.recording("test ! -e bad", checker.passed_checks(repo))
        client.call(c.ChangeSetting("check_command", check))
        run = client.call(c.StartRun("Soak"))
        iteration = client.call(c.BeginIteration("Soak"))
        task = client.call(c.CreateTask("Soak"))
    return Site(repo, tracker, choice.trace_home, run.id, iteration.id, task.id)


def kill_child(project, is_whole_group):
    """Kill the git or `trc` that the project's writer runs, if one turns up soon."""
    deadline = time.monotonic() + 0.2
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError, IndexError, ProcessLookupError):
            pid = int(project.child_record.read_text().split()[2])
            # It holds the record's lock while it lives, so this id cannot be a stranger's.
            if _is_locked(project.child_record) and os.getsid(pid) == pid:
                os.kill(-pid if is_whole_group else pid, signal.SIGKILL)
                return True
        time.sleep(0.002)
    return False


def _is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
