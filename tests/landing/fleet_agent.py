"""One agent of the end-to-end test: `python -m tests.landing.fleet_agent FOLDER [TASK]`.

A task's title names the file that it writes, its description the files that it builds on, and its
tag what goes wrong. It uses no git. It notes what it meets as outputs, and FOLDER is for signals.
Given a TASK, it first begins that, and is suspended in the middle of it.
"""

import os
import re
import signal
import sys
from pathlib import Path

from soda_state import Client, SodaError
from soda_state import commands as c
from tests.support import wait_until


def note(soda, begun, what):
    soda.call(c.RecordOutput("executor", what, task_id=begun.task.id, tokens=1))


def work_on(begun, soda, signals):
    task, folder = begun.task, Path(begun.path)
    assert all((folder / name).exists() for name in task.description.split()), "begun too early"
    with (folder / task.title).open("a") as file:
        file.write(f"attempt {begun.attempt}\n")
    match task.tags:
        case ["hopeless"]:
            soda.call(c.ReleaseTask(task.id, "It cannot be done"))
            return
        case ["reviewed"]:
            soda.call(c.RequestReview())
            return
        case ["conflicts"]:
            (folder / "index").write_text(f"{task.title}\n")
            (signals / task.title).touch()
            wait_until(lambda: len(os.listdir(signals)) == 2, "both to have begun")
        case ["clashes"]:
            (folder / f"{task.title}.port").write_text("8080\n")
    land(begun, soda)


def land(begun, soda):
    folder = Path(begun.path)
    while error := soda.send(c.LandTask()).error:
        note(soda, begun, error.code)
        if error.code == "conflict":
            (folder / "index").write_text(
                re.sub(r"[<=>]{7}.*\n", "", (folder / "index").read_text())
            )
        else:
            assert (error.code, begun.task.tags) == ("check_failed", ["clashes"]), error
            (folder / f"{begun.task.title}.port").write_text("8081\n")


def review(begun, soda):
    if begun.attempt == 1:
        soda.call(c.RequestChanges(begun.task.id, "Once more"))
    else:
        land(begun, soda)


def fall_asleep_at_work(task_id, soda):
    begun = soda.call(c.BeginTask(task_id, lease_seconds=1))
    Path(begun.path, begun.task.title).write_text("half done\n")
    os.kill(os.getpid(), signal.SIGSTOP)
    Path(begun.path, "stale").touch()
    try:
        soda.call(c.LandTask())
    except SodaError as error:
        note(soda, begun, error.code)


def main(signals, sleeps_at=None):
    with Client.open() as soda:
        if sleeps_at:
            fall_asleep_at_work(sleeps_at, soda)
        while (begun := soda.call(c.BeginTask(wait_seconds=1))).reason in (None, "waiting"):
            if begun.task:
                work_on(begun, soda, Path(signals))
            elif (begun := soda.call(c.BeginTask(review=True))).task:
                review(begun, soda)


if __name__ == "__main__":
    main(*sys.argv[1:])
