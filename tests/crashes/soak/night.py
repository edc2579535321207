"""A fleet that publishes, while a teammate pushes and a person uses plain git in the checkout."""

import random
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil

from soda_state import Client
from soda_state import commands as c
from tests.crashes.soak import checker, person
from tests.crashes.soak.checker import Fault
from tests.crashes.soak.supervisor import kill_child
from tests.crashes.writers import fork
from tests.git.helpers import commit
from tests.landing import invariants
from tests.support import SODA, Server, git, make_repo, project_of

BRANCH, OPEN_TASKS, STALL_SECONDS, LAST_FLEET_SECONDS = "night", 6, 120, 600
AGENT = "sleep 0.2; echo $SODA_TASK_ID > $SODA_TASK_ID.txt"
FLEET = ("fleet", "-n", 3, "--branch", BRANCH, "--publish", "--publish-every", 1)
WITHOUT_OUTPUT = ("sh", "-c", 'exec "$@" > /dev/null', "sh", *SODA)


class Night:
    """Needs a scratch SODA_HOME and a git identity."""

    def __init__(self, folder, seed):
        self.repo, self.remote = make_repo(folder / "night"), folder / "night-team.git"
        self._teammate, self._stop_file = folder / "night-teammate", folder / "night-stop"
        self._seed, self._chance = seed, random.Random(seed)
        self._servers, self._teammates_files = {}, []
        self.tasks, self.kills = [], Counter()
        git(folder, "clone", "--bare", self.repo, self.remote)
        git(folder, "clone", self.remote, self._teammate)
        git(self.repo, "remote", "add", "origin", self.remote)

    def run(self, kills):
        """Give the faults."""
        with Client.open(self.repo, timeout=60) as self._soda:
            self._prepare()
            at_the_keyboard = None
            try:
                self._start_the_missing()
                self._servers["fleet"].wait_for("fleet.started")
                at_the_keyboard = fork(person.work, self.repo, self._seed, self._stop_file)
                while self.kills.total() < kills:
                    self._start_the_missing()
                    self._let_them_work()
                    self._kill_one()
            finally:
                self._stop_file.touch()
                for server in self._servers.values():
                    server.kill()
                if at_the_keyboard:
                    at_the_keyboard.join()
            assert at_the_keyboard.exitcode == 0, "the person failed"
            self._finish()
        return self.faults()

    def faults(self):
        with Client.open(self.repo, timeout=60) as soda:
            return [Fault(sort, f"night: {what}") for sort, what in self._check(soda)]

    def _prepare(self):
        self._soda.call(c.UseTracker("sudocode"))
        check = invariants.recording("true", checker.passed_checks(self.repo))
        self._soda.call(c.ChangeSetting("check_command", check))
        self._soda.call(c.ChangeSetting("max_attempts", 100))

    def _start_the_missing(self):
        for name, server in self._servers.items():
            assert server.process.poll() is None, f"the {name} ended by itself: {server.noise}"
        for _ in range(OPEN_TASKS - len(self.tasks) + self._count_closed()):
            self.tasks.append(self._soda.call(c.CreateTask("Write a file")).id)
        if "fleet" not in self._servers:
            self._servers["fleet"] = self._start_fleet("--watch")
        if "worker" not in self._servers and self._chance.random() < 0.5:
            self._servers["worker"] = Server("worker")

    def _start_fleet(self, *options):
        return Server(*FLEET, *options, "--", "sh", "-c", AGENT, argv=WITHOUT_OUTPUT, cwd=self.repo)

    def _count_closed(self):
        return self._soda.call(c.ListTasks(status=["closed"])).total

    def _let_them_work(self):
        if self._chance.random() < 0.1:
            self._teammates_files.append(name := f"teammate-{len(self._teammates_files)}")
            commit(self._teammate, {name: name})
            git(self._teammate, "push")
        before = self._soda.call(c.ShowStatus()).last_seq
        assert self._soda.call(c.FollowJournal(before, wait_seconds=STALL_SECONDS)).entries, "stall"
        time.sleep(self._chance.uniform(0, 1))

    def _kill_one(self):
        role = self._chance.choices(["fleet", "worker", "child", "descendant"], [1, 1, 3, 3])[0]
        if role not in ("fleet", "worker"):
            # A fleet that meets an error before any work says so and ends, for its person to see.
            self._servers["fleet"].wait_for("fleet.started")
        if role == "child":
            self.kills[role] += kill_child(project_of(self.repo), self._chance.random() < 0.5)
        elif role == "descendant":
            self.kills[role] += self._kill_a_descendant()
        elif role in self._servers:
            self._servers.pop(role).kill()
            self.kills[role] += 1

    def _kill_a_descendant(self):
        """An agent, a check, or the git of a landing or a publish."""
        with suppress(psutil.Error, IndexError):
            family = psutil.Process(self._servers["fleet"].process.pid).children(recursive=True)
            self._chance.choice(
                [one for one in family if one.cmdline()[0] != sys.executable]
            ).kill()
            return True
        return False

    def _finish(self):
        self.tasks.append(self._soda.call(c.CreateTask("Write the last file")).id)
        fleet = self._start_fleet()
        try:
            fleet.process.wait(LAST_FLEET_SECONDS)
        finally:
            self._last_status = fleet.kill()

    def _check(self, soda):
        if self._last_status != 0:
            yield Fault("refused", f"the last fleet ended with status {self._last_status}")
        landings = Counter(tip.landed for tip in invariants.tips(self.repo, BRANCH))
        published = git(self.remote, "ls-tree", "--name-only", BRANCH).split()
        for task in self.tasks:
            status = soda.call(c.ShowTask(task)).status
            if (landings[task], status) != (1, "closed"):
                sort = "doubled" if landings[task] > 1 else "lost"
                yield Fault(sort, f"{task} has {landings[task]} landings, and is {status}")
        for name in {*(f"{task}.txt" for task in self.tasks), *self._teammates_files}:
            if name not in published:
                yield Fault("lost", f"{name} is not on the published branch")
        for tip in invariants.unchecked(self.repo, checker.passed_checks(self.repo), BRANCH):
            yield Fault("unchecked", f"{tip} was the tip of {BRANCH}, and passed no check")
        yield from checker.check_persons_work(self.repo)
        git(self.repo, "fsck", "--no-dangling")
