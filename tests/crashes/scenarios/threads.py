import msgspec

from soda_state.commands import ClearThread, PruneThreads
from soda_state.contrib.langgraph.commands import (
    CopyThread,
    DeleteThreadRuns,
    SaveCheckpoints,
    Write,
)
from soda_state.contrib.langgraph.store.chunks import split
from soda_state.contrib.langgraph.store.sending import describe


def step(number, parent=None, *, name="step", thread="chat"):
    """A checkpoint with `number` messages, and a write. By default it follows the one before."""
    pieces = {}

    def value(plain):
        return split(("msgpack", msgspec.msgpack.encode(plain)), pieces)

    messages = value([f"Message {n}. " * 100 for n in range(number)])
    id, parent = f"{name}-{number}", parent or (f"step-{number - 1}" if number > 1 else None)
    checkpoint = describe(("", id, parent), {"run_id": id}, value({}), {"messages": messages}, None)
    write = Write("", id, "task", "", 0, "messages", value(f"Reply to {id}. " * 100))
    return SaveCheckpoints(thread, [checkpoint], [write], list(pieces.items()), "latest")


def converse(soda):
    for thread in ("chat", "other"):
        for number in (1, 2, 3):
            assert soda.call(step(number, thread=thread)).refusal is None


def save_first(soda, repo):
    return step(1)


def save_rivals(soda, repo):
    """Each keeps its answer, though the store has moved on by the time that they come again."""
    converse(soda)
    return [step(4), step(4, name="rival"), step(5)]


def save_around_clear(soda, repo):
    converse(soda)
    return [step(4), ClearThread("chat"), step(5), step(1, name="afresh")]


def after_conversing(command):
    def scenario(soda, repo):
        converse(soda)
        return command

    return scenario


SCENARIOS = {
    "thread.save": save_first,
    "thread.save:rivals": save_rivals,
    "thread.clear": save_around_clear,
    "thread.prune": after_conversing(PruneThreads(all=True)),
    "thread.copy": after_conversing(CopyThread("chat", "copy")),
    "thread.delete_runs": after_conversing(DeleteThreadRuns(["step-3"])),
}
