"""A whole night's mishaps, while the fleet and the writer are killed at random."""

import os
import random
from collections import Counter
from pathlib import Path

import pytest

from soda_state import commands as c
from tests.git.helpers import commit
from tests.support import git, wait_until

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("SODA_TEST_SEED", "1"))
TASKS, KILLS = 40, 6
# Each session notes its cost before it reports it, so the notes are all that could be recorded.
# It then keeps talking, so that a slow machine cannot make it look hung.
SPEND = 'echo >> "$SCRIPTS/spent"; echo spend 1 100; while sleep 0.5; do echo; done &\n'
# A mishap lasts until its file is made, so a kill cannot make the fleet miss it.
MISHAPS = {
    "hang": '[ -e "$SCRIPTS/hang" ] || { kill $!; hang; }; work',
    "crash": '[ -e "$SCRIPTS/crash" ] || exit 3; work',
    "quota": '[ -e "$SCRIPTS/quota" ] || { echo resets $(($(date +%s) + 2)); exit 75; }; work',
    "question": """
        if grep -q Grams "$own.prompt$n"; then work
        else soda-state message send Unit? --to human --task-id $SODA_TASK_ID; fi""",
    "review": """
        if [ -n "$SODA_REVIEW" ]; then soda-state task land
        else work; soda-state task request-review; fi""",
    # The first session has its worktree before the rival lands, and ends only after that.
    "conflict": """
        if grep -qs rival shared.txt; then echo both > shared.txt; work
        else echo mine > shared.txt; touch "$SCRIPTS/mine"
            until git cat-file -e night:shared.txt; do sleep 0.2; done
        fi""",
    "rival": 'until [ -e "$SCRIPTS/mine" ]; do sleep 0.2; done; echo rival > shared.txt; work',
}


def test_forty_tasks_land_once_each(crew, start):
    dice = random.Random(SEED)
    crew.set(max_attempts=100)
    commit(crew.repo, {"broken": ""})
    crew.agent.write_text(crew.agent.read_text().replace("else work", f"else {SPEND}rm -f broken"))
    named = {name: crew.task(SPEND + script, name) for name, script in MISHAPS.items()}
    tasks = [*named.values(), *(crew.task(SPEND + "work") for _ in range(5))]
    while len(tasks) < TASKS:
        tasks.append(crew.task(SPEND + "work", blocked_by=dice.sample(tasks[:-8], 2)))
    args = ("--agent", "one", "--agent", "two", "-n", 8, "--branch", "night", "--idle-timeout", 4)

    def play_the_person():
        for question in crew.call(c.ListMessages(open=True)).messages:
            crew.call(c.SendMessage("Grams", reply_to=question.id))
        for name, note in (("hang", "silent"), ("crash", "status 3"), ("quota", "was stopped")):
            if any(note in (a.note or "") for a in crew.call(c.ListAttempts(named[name])).attempts):
                crew.signal(name)

    def closed():
        return crew.call(c.ListTasks(status=["closed"])).total

    def work_until(count):
        def has_moved_on():
            seen = crew.call(c.ShowStatus()).last_seq
            play_the_person()
            assert fleet.process.poll() is None, fleet.noise
            if closed() > done:
                return True
            crew.call(c.FollowJournal(seen, wait_seconds=1))
            return False

        while (done := closed()) < count:
            wait_until(has_moved_on, f"task {done + 1} to close")

    worker, fleet = start("worker"), crew.start(*args, "--watch")
    victims = ["fleet", "writer"] * (KILLS // 2)
    dice.shuffle(victims)
    for victim, count in zip(victims, sorted(dice.sample(range(1, TASKS), KILLS)), strict=True):
        work_until(count)
        if victim == "writer":
            worker.kill()
            worker = start("worker")
        else:
            fleet.kill()
            wait_until(lambda: not crew.agents_alive(), "the agents to die with their fleet")
            fleet = crew.start(*args, "--watch")
    work_until(TASKS + 1)  # One more task has fixed the target.
    fleet.wait_for("fleet.started")
    assert fleet.stop() == 0, fleet.noise
    wait_until(lambda: not crew.agents_alive())

    trailers = git(crew.repo, "log", "--first-parent", "--format=%(trailers:key=Task)", "night")
    landings = Counter(line.removeprefix("Task: ") for line in trailers.splitlines() if line)
    assert set(tasks) < set(landings) and list(landings.values()) == [1] * (TASKS + 1)
    files = crew.landed_files()
    assert "broken" not in files and {f"{task}.txt" for task in tasks} <= set(files)
    assert git(crew.repo, "show", "night:shared.txt") == "both"
    assert "approved" in crew.endings(named["review"])

    outputs = crew.call(c.ListOutputs()).outputs
    for output in outputs:
        reported = Path(output.output_path).read_text().count("spend 1 100")
        was_killed = output.summary.startswith("unfinished")
        assert (output.cost or 0) in ((0, reported) if was_killed else (reported,))
    assert len({output.output_path for output in outputs}) == len(outputs)
    spent = len((crew.scripts / "spent").read_text())
    assert TASKS <= crew.call(c.ShowBudget()).cost == crew.call(c.ReportRun()).total.cost <= spent
