"""A person's random git, among task commands and a teammate's changes, against a plain model.

`SODA_GIT_MODEL_SEEDS` and `SODA_GIT_MODEL_STEPS` make it long.
"""

import os
import random
import subprocess
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest

from soda_state import commands as c
from soda_state.testing import immediate_client
from tests.embedded.helpers import commit, write
from tests.support import git

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")]

SEEDS = range(int(os.environ.get("SODA_GIT_MODEL_SEEDS", 1)))
STEPS = int(os.environ.get("SODA_GIT_MODEL_STEPS", 70))


@dataclass
class Expected:
    """We change the status and the priority, the teammate adds tags, and both add comments."""

    status: str = "open"
    priority: int = 2
    tags: set = field(default_factory=set)
    comments: set = field(default_factory=set)


class History:
    """Tasks are known by their titles, since a merge may give one another id."""

    def __init__(self, soda, repo, teammate, upstream, seed):
        self.soda, self.repo, self.teammate, self.upstream = soda, repo, teammate, upstream
        self.random, self.numbers, self.log = random.Random(seed), count(), []
        self.tasks = {"First": Expected()}
        self.unpulled = []  # The teammate's commits, each with its effect on the model.

    def step(self):
        ours = [
            self.create,
            self.comment,
            self.prioritise,
            self.claim,
            self.land,
            self.commit_tasks,
        ]
        persons = [self.switch, self.stash, self.pop, self.reset, self.clean, self.rebase]
        persons += [self.pull, self.pull, self.revert, self.commit_all, self.old_checkout]
        action = self.random.choice([*ours * 2, *persons, *[self.teammate_works] * 3])
        self.log.append(action.__name__)
        action()
        if self.random.random() < 0.6:  # Otherwise several steps pass between two looks.
            self.check()

    def check(self):
        found = {}
        state = self.soda.call(c.ReadWorkState())
        for task in (*state.open, *state.closed):
            said = {one.text for one in state.comments if one.task_id == task.id}
            found[task.title] = Expected(task.status, task.priority, set(task.tags), said)
        assert found == self.tasks, " ".join(self.log)

    def name(self, what):
        return f"{what}-{next(self.numbers)}"

    def pick(self, client, *statuses):
        tasks = client.call(c.ListTasks()).tasks
        fitting = [task for task in tasks if not statuses or task.status in statuses]
        return self.random.choice(sorted(fitting, key=lambda task: task.title) or [None])

    # Our commands.

    def create(self):
        self.tasks[self.soda.call(c.CreateTask(self.name("ours"))).title] = Expected()

    def comment(self):
        task = self.pick(self.soda)
        said = self.soda.call(c.CommentOnTask(task.id, self.name("remark")))
        self.tasks[task.title].comments.add(said.text)

    def prioritise(self):
        task, priority = self.pick(self.soda), self.random.choice([1, 2])
        self.soda.call(c.UpdateTask(task.id, priority=priority))
        self.tasks[task.title].priority = priority

    def claim(self):
        if task := self.pick(self.soda, "open", "in_progress"):
            is_open = task.status == "open"
            self.soda.call(c.UpdateTask(task.id, status="in_progress" if is_open else "open"))
            self.tasks[task.title].status = "in_progress" if is_open else "open"

    def land(self):
        begun = self.soda.send(c.BeginTask()).result
        if begun and begun["task"]:
            expected = self.tasks[begun["task"]["title"]]
            assert expected.status == "open", self.log
            write(Path(begun["path"], self.name("landed")), "")
            if self.soda.send(c.LandTask()).error:  # The person's checkout may be in the way.
                self.soda.call(c.CloseTask(begun["task"]["id"], force=True))
            expected.status = "closed"

    def commit_tasks(self):
        self.soda.send(c.CommitTasks())

    # The teammate, whose clone is also the remote.

    def teammate_works(self):
        task, word = self.pick(self.teammate), self.name("theirs")
        command, effect = self.random.choice(
            [
                (c.CreateTask(word), lambda: self.tasks.setdefault(word, Expected())),
                (c.CommentOnTask(task.id, word), lambda: self.tasks[task.title].comments.add(word)),
                (
                    c.UpdateTask(task.id, tags=[*task.tags, word]),
                    lambda: self.tasks[task.title].tags.add(word),
                ),
            ]
        )
        self.teammate.call(command)
        commit(self.upstream)
        self.unpulled.append(effect)

    # The person.

    def git(self, *args):
        """A conflict is given up, which takes away whatever is not committed."""
        done = subprocess.run(["git", *args], cwd=self.repo, capture_output=True, text=True)
        if git(self.repo, "ls-files", "--unmerged"):
            if self.random.random() < 0.5:
                self.check()
            for way_out in ("rebase --abort", "revert --abort", "reset --hard"):
                git(self.repo, *way_out.split(), check=False)
        return done.returncode == 0

    def switch(self):
        branches = git(self.repo, "branch", "--list", "--format=%(refname:short)", "side-*").split()
        new = ["-c", self.name("side")]
        self.git("switch", *self.random.choice([["main"], new, [*new, "HEAD~2"], branches[-1:]]))

    def stash(self):
        self.git("stash", *self.random.choice([[], ["--include-untracked"]]))

    def pop(self):
        self.git("stash", "pop")

    def reset(self):
        self.git("reset", *self.random.choice([["--hard"], ["--hard", "HEAD~1"], ["HEAD~1"]]))

    def clean(self):
        self.git("clean", "-fdx")

    def rebase(self):
        self.git("rebase", "--autostash", "main")

    def old_checkout(self):
        if self.git("checkout", "HEAD~2", "--", ".sudocode"):
            self.check()
            self.git("reset", "--hard")

    def commit_all(self):
        write(self.repo / self.name("own"), "")
        commit(self.repo)

    def revert(self):
        """A committed hand edit is a real change, and so is its revert."""
        task, word = self.pick(self.soda), self.name("typed")
        self.soda.call(c.SyncTracker())
        self.commit_all()
        file, title = self.repo / ".sudocode/issues.jsonl", f'"title":"{task.title}"'
        before = file.read_text() if file.exists() else ""
        if title in before and "typed" not in before and task.issue_type is None:
            file.write_text(before.replace(title, f'{title},"issue_type":"{word}"'))
            commit(self.repo)
            assert self.soda.call(c.ShowTask(task.id)).issue_type == word, self.log
            assert self.git("revert", "--no-edit", "HEAD")
            assert self.soda.call(c.ShowTask(task.id)).issue_type is None, self.log

    def pull(self):
        how = self.random.choice(["--rebase", "--no-rebase"])
        self.git("switch", "main")
        if git(self.repo, "branch", "--show-current") == "main":
            self.git("pull", how, "--autostash", "--no-edit", self.upstream, "main")
            tip = git(self.upstream, "rev-parse", "HEAD")
            if self.git("merge-base", "--is-ancestor", tip, "HEAD"):
                while self.unpulled:
                    self.unpulled.pop(0)()
                self.check()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", ["checked out", "the run's"])
@pytest.mark.parametrize(
    ("mode", "dialect", "has_driver"),
    [("jsonl", "current", False), ("jsonl", "early", True), ("markdown", "current", True)],
)
def test_no_change_is_lost_and_none_comes_back(soda, repo, mode, dialect, has_driver, target, seed):
    soda.call(c.ChangeSetting("tracker_dialect", dialect))
    soda.call(c.CreateTask("First"))
    soda.call(c.SetTrackerMode(mode))
    if has_driver:
        soda.call(c.InstallMergeDriver())
    commit(repo)
    upstream = repo.with_name("upstream")
    git(repo, "clone", "--quiet", repo, upstream)
    if target == "the run's":
        git(repo, "branch", "night")
        soda.call(c.StartRun("A night's work", branch="night"))
    with immediate_client(upstream) as teammate:
        history = History(soda, repo, teammate, upstream, f"{mode} {dialect} {target} {seed}")
        for _ in range(STEPS):
            history.step()
    history.check()
