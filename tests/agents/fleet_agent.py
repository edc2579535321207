"""One agent of the fleet test, as a process: `python -m tests.agents.fleet_agent [victim]`.

A task's title names the folder that it fills, and its description the folders that it builds on.
"""

import signal
import sys
import time
from pathlib import Path

from soda_state import Client
from soda_state.commands import (
    ClaimTask,
    CloseTask,
    CommitFiles,
    MergeBranch,
    ReadCodeState,
    ReadWorkState,
    RecordOutput,
    ShowRun,
)


def work_on(task, soda, branch, milestone):
    soda.call(MergeBranch(milestone, into=branch))
    missing = [name for name in task.description.split() if not Path(name).is_dir()]
    assert not missing, f"{task.title} was handed out before {missing} had been merged"
    path = Path(task.title, soda.actor)
    path.parent.mkdir(exist_ok=True)
    path.write_text("done\n")
    commit = soda.call(CommitFiles(f"Do {task.title}", [str(path)], branch=branch)).commit
    soda.call(RecordOutput("executor", commit))


def main(is_victim):
    with Client.open() as soda:
        branch, milestone = soda.call(ReadCodeState()).branch, soda.call(ShowRun()).branch
        while (work := soda.call(ReadWorkState(comment_limit=0))).open:
            # Only the victim's lease may run out, however slow the machine is.
            claim = work.ready and soda.call(ClaimTask(lease_seconds=1 if is_victim else 3600))
            if not (claim and claim.task):
                time.sleep(0.1)
                continue
            work_on(claim.task, soda, branch, milestone)
            if is_victim:
                signal.pause()
            soda.call(MergeBranch(branch))
            soda.call(CloseTask(claim.task.id, f"Done by {soda.actor}", claim.claim_id))


if __name__ == "__main__":
    main(is_victim="victim" in sys.argv)
