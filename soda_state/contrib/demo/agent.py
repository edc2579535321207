"""The demo's scripted agent. The fleet starts it in a worktree, and lands what it leaves there."""

import os
import signal
import time
from pathlib import Path

from soda_state.client.client import Client
from soda_state.commands import AppendMemory, CommentOnTask, ShowTask, TakeInputs
from soda_state.contrib.demo.counts import HANDED_OVER

_GETS_KILLED, _GETS_A_TYPO = "Parse CSV", "Parse JSON"
_STEP_SECONDS = 0.4  # A person can follow the display at this pace.


def work(soda: Client, task_id: str) -> None:
    title = soda.call(ShowTask(task_id)).title
    file = Path(title.lower().replace(" ", "_") + ".py")
    _say(f"Reading the task, {title}")
    for request in soda.call(TakeInputs(limit=1)).inputs:
        soda.call(CommentOnTask(task_id, f"The supervisor says: {request.content}"))

    is_first_try = not file.exists()
    code = f"def {file.stem}(text):\n    return text\n"
    _say(f"Writing {file}" if is_first_try else f"Correcting {file}")
    if is_first_try and title == _GETS_KILLED:
        file.write_text(HANDED_OVER)
        os.kill(os.getpid(), signal.SIGKILL)
    elif is_first_try and title == _GETS_A_TYPO:
        file.write_text(code.replace("):", ")"))
    else:
        file.write_text(file.read_text() + code if title == _GETS_KILLED else code)
        soda.call(AppendMemory(f"- {title}: see {file}"))


def _say(activity: str) -> None:
    print(activity, flush=True)
    time.sleep(_STEP_SECONDS)


if __name__ == "__main__":
    with Client.open() as soda:
        work(soda, os.environ["SODA_TASK_ID"])
