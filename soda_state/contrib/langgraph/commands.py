"""LangGraph conversations. `SodaSaver` serialises their checkpoints; here they are only bytes."""

from typing import Annotated, Any, Literal

import msgspec

from soda_state.commands.base import Command, Limit, PageSize, PageStart, Query, Result, about
from soda_state.errors import Rejected

ThreadId = Annotated[str, about("The thread, as in LangGraph's `thread_id`.")]


class Thread(Result):
    thread_id: str
    checkpoints: int
    updated_at: str


class Threads(Result):
    threads: list[Thread]


class ThreadState(Thread):
    """`values` is the latest state as plain data: an object appears as its fields."""

    checkpoint_id: str | None
    values: dict[str, Any]

    def as_text(self) -> str:
        lines = [f"{self.thread_id}: {self.checkpoints} checkpoints, updated {self.updated_at}"]
        for channel, value in self.values.items():
            if isinstance(value, list) and value and all(map(_is_message, value)):
                lines += ["", *(f"{one['type']}: {_text(one['content'])}" for one in value)]
            else:
                lines += ["", f"{channel} = {_text(value)}"]
        return "\n".join(lines)


class RemovedCheckpoints(Result):
    removed: int


class ListThreads(Query[Threads]):
    """List the threads, the most recently updated first."""

    kind = "thread.list"

    limit: PageSize = None
    offset: PageStart = 0


class ShowThread(Query[ThreadState]):
    """Show a thread's latest state, such as its messages."""

    kind = "thread.show"
    positional = ("thread_id",)

    thread_id: ThreadId


class ClearThread(Command[RemovedCheckpoints]):
    """Delete a thread for good. Clearing one that is empty changes nothing."""

    kind = "thread.clear"
    positional = ("thread_id",)
    destructive = True

    thread_id: ThreadId


class PruneThreads(Command[RemovedCheckpoints]):
    """Delete the history of threads for good, and keep their latest state."""

    kind = "thread.prune"
    local_only = True
    positional = ("thread_ids",)
    destructive = True

    thread_ids: Annotated[list[str], about("The threads.")] = []
    all: Annotated[bool, about("Every thread.")] = False
    keep: Annotated[Limit, about("How many checkpoints to keep of each graph and subgraph.")] = 1

    def __post_init__(self) -> None:
        if bool(self.thread_ids) == self.all:
            raise Rejected("invalid", "Give either thread_ids or all.")


# The rest is between `SodaSaver` and the writer.


class Value(msgspec.Struct, array_like=True, omit_defaults=True):
    """Serialised bytes: `head`, then the chunks that `digests` name. See `store.chunks`."""

    type: str
    head: bytes
    digests: bytes = b""
    version: str | None = None  # Of its channel, so that the next checkpoint can reuse it.


class CheckpointContent(msgspec.Struct, array_like=True):
    frame: Value  # The checkpoint, less the values in `channels`.
    channels: dict[str, Value]
    replayed: list[str]  # Channels with no value here, which its ancestors' writes add up to.


class Checkpoint(msgspec.Struct, array_like=True):
    namespace: str
    id: str
    parent_id: str | None
    run_id: str | None
    metadata: str  # JSON.
    content: CheckpointContent


# `compare` ignores a repeat, unless it differs and a `DeltaChannel` would be rebuilt from it.
OnRepeat = Literal["ignore", "replace", "compare"]


class Write(msgspec.Struct, array_like=True):
    namespace: str
    checkpoint_id: str
    task_id: str
    task_path: str
    position: int
    channel: str
    value: Value
    on_repeat: OnRepeat = "ignore"


Follows = Literal["latest", "parent", "anything"]
Refusal = Literal["moved_on", "cleared", "pieces_gone"]


class Saved(Result):
    """A refusal is a result, since a rejection would keep the conversation in the journal."""

    refusal: Refusal | None = None


class SaveCheckpoints(Command[Saved]):
    """Store checkpoints and pending writes, all or none."""

    kind = "thread.save"
    internal = local_only = True

    thread_id: ThreadId
    checkpoints: Annotated[list[Checkpoint], about("Oldest first.")] = []
    writes: Annotated[list[Write], about("Each belongs to a checkpoint.")] = []
    pieces: Annotated[list[tuple[bytes, bytes]], about("Digests and data not yet stored.")] = []
    follows: Annotated[
        Follows, about("What the first checkpoint comes after: a turn, a fork or an import.")
    ] = "parent"
    within: Annotated[str | None, about("The main graph's checkpoint, for a subgraph's.")] = None
    clears_seen: Annotated[
        int | None, about("For a first turn: how often the thread had been cleared as it began.")
    ] = None


class CopyThread(Command[Result]):
    """Copy a thread, with its history, to one that is empty."""

    kind = "thread.copy"
    internal = local_only = True

    thread_id: ThreadId
    target_id: Annotated[str, about("The new thread.")]


class DeleteThreadRuns(Command[RemovedCheckpoints]):
    """Delete the checkpoints that these LangGraph runs made, in any thread."""

    kind = "thread.delete_runs"
    internal = local_only = destructive = True

    run_ids: Annotated[list[str], about("As in the checkpoints' metadata.")]


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and "type" in value and "content" in value


def _text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
