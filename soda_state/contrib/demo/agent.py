"""One agent of the demo. It keeps no state of its own, and works until no task is left."""

import signal
import sys
from pathlib import Path

from soda_state.client.client import Client
from soda_state.commands import (
    AppendMemory,
    BeginTask,
    Begun,
    CommentOnTask,
    LandTask,
    RecordOutput,
    TakeInputs,
)
from soda_state.contrib.demo.counts import HANDED_OVER

_GETS_A_TYPO = "Parse JSON"


def work_on(begun: Begun, soda: Client) -> None:
    task, file = begun.task, _file_of(begun)
    assert task is not None
    for request in soda.call(TakeInputs(limit=1)).inputs:
        soda.submit(CommentOnTask(task.id, f"The supervisor says: {request.content}"))
    inherited = file.read_text() if file.exists() else ""
    if inherited:
        _say(soda, f"takes over from {begun.previous[-1].actor}, and finds its {file.name}.")
    code = f"{inherited}def {file.stem}(text):\n    return text\n"
    file.write_text(code.replace("):", ")") if task.title == _GETS_A_TYPO else code)
    soda.submit(RecordOutput("executor", f"Wrote {file.name}"))

    if error := soda.send(LandTask()).error:
        _say(soda, f"cannot land {file.name}: {error.code}, {error.message.splitlines()[-1]}")
        file.write_text(code)
        soda.call(LandTask())
        _say(soda, f"corrects {file.name}, and lands it.")
    soda.submit(AppendMemory(f"- {task.title}: see {file.name}"))


def hang_at_work(soda: Client) -> None:
    _file_of(soda.call(BeginTask(lease_seconds=1))).write_text(HANDED_OVER)
    print("hanging", flush=True)
    signal.pause()


def _file_of(begun: Begun) -> Path:
    assert begun.task and begun.path
    return Path(begun.path, begun.task.title.lower().replace(" ", "_") + ".py")


def _say(soda: Client, what: str) -> None:
    print(f"   - {soda.actor} {what}", flush=True)


if __name__ == "__main__":
    with Client.open() as soda:
        if "hang" in sys.argv:
            hang_at_work(soda)
        while (begun := soda.call(BeginTask(wait_seconds=60))).task:
            work_on(begun, soda)
