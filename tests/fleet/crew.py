"""A project whose every task comes with the shell lines that its agent runs."""

import os
import subprocess
import sys
import warnings

import psutil
import pytest

from soda_state import Client
from soda_state import commands as c
from tests.support import ROOT, Server, git, json_lines, wait_until

PROGRAM = [sys.executable, "-P", str(ROOT / "tests" / "fleet" / "scripted.py")]
CHECK = "test ! -e broken"
# `$n` counts the task's sessions from 1. `hang` leaves a child outside the agent's process group.
AGENT = """#!/bin/sh
own="$SCRIPTS/$SODA_TASK_ID"
echo "$SODA_ACTOR ${PROVIDER:-command} ${RESUMED:--}" >> "$own.sessions"
n=$(($(wc -l < "$own.sessions")))
cat > "$own.prompt$n"
work() { echo "$SODA_TASK_ID" > "$SODA_TASK_ID.txt"; }
await() { until [ -e "$SCRIPTS/$1" ]; do sleep 0.05; done; }
hang() {
    ("$PYTHON" -ISc 'import os; os.setsid(); os.execvp("sleep", ["sleep", "300"])' &)
    touch "$own.hangs"
    sleep 300
}
if [ -e "$own.sh" ]; then . "$own.sh"; else work; fi
"""


class Crew:
    def __init__(self, soda, repo, scripts):
        self.call, self.repo, self.scripts, self._fleets = soda.call, repo, scripts, []
        self.agent = scripts / "agent.sh"
        self.agent.write_text(AGENT)
        self.agent.chmod(0o755)
        self.env = {"AGENT": str(self.agent), "SCRIPTS": str(scripts), "PYTHON": sys.executable}

    def set(self, **settings):
        for name, value in settings.items():
            self.call(c.ChangeSetting(name, value))

    def task(self, script="work", title="A task", **fields):
        id = self.call(c.CreateTask(title, **fields)).id
        (self.scripts / f"{id}.sh").write_text(script)
        return id

    def run(self, *args, status=0, env=None):
        """Run a fleet to its end, by default with the driver `one`."""
        env = {**os.environ, **self.env, **(env or {})}
        argv = [*PROGRAM, *self._args(args)]
        done = subprocess.run(argv, cwd=self.repo, env=env, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        lines = (line for line in done.stderr.splitlines() if line.startswith("{"))
        done.events = json_lines("\n".join(lines))
        return done

    def start(self, *args):
        self._fleets.append(Server(*self._args(args), argv=PROGRAM, env=self.env, cwd=self.repo))
        return self._fleets[-1]

    def signal(self, name):
        (self.scripts / name).touch()

    def wait_for_hang(self, task):
        wait_until((self.scripts / f"{task}.hangs").exists, f"{task} to hang")

    def show(self, task):
        return self.call(c.ShowTask(task))

    def endings(self, task):
        return [attempt.ending for attempt in self.show(task).attempts]

    def sessions(self, task):
        """The actor, the provider and the resumed session of each."""
        path = self.scripts / f"{task}.sessions"
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def prompt(self, task, number=1):
        return (self.scripts / f"{task}.prompt{number}").read_text()

    def attention(self):
        return [item.reason for item in self.call(c.ListAttention()).items]

    def landed_files(self):
        return git(self.repo, "ls-tree", "--name-only", self.call(c.ShowRun()).branch).split()

    def agents_alive(self):
        """Every process that an agent of this test has started."""
        return [
            process
            for process in psutil.process_iter(["environ"])
            for env in [process.info["environ"] or {}]
            if env.get("SCRIPTS") == str(self.scripts) and "SODA_TASK_ID" in env
        ]

    def stop(self):
        for fleet in self._fleets:
            fleet.kill()
        wait_until(lambda: not self.agents_alive(), "the agents to end")

    def _args(self, args):
        has_agent = "--agent" in args or "--" in args
        return ["fleet", *([] if has_agent else ["--agent", "one"]), *map(str, args)]


def logged(done, event):
    return [one for one in done.events if one["event"] == event]


@pytest.fixture
def crew(repo, tmp_path):
    warnings.filterwarnings("ignore", "This project now uses")
    warnings.filterwarnings("error", ".* is still blocked")
    (tmp_path / "scripts").mkdir()
    with Client.open(repo, timeout=60) as soda:
        crew = Crew(soda, repo, tmp_path / "scripts")
        crew.set(check_command=CHECK)
        yield crew
        crew.stop()
