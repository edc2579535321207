"""What a call's config tells of the run that made it. A graph's run always has `metadata`."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, CheckpointMetadata

from soda_state.contrib.langgraph.commands import Follows, OnRepeat
from soda_state.contrib.langgraph.store.rows import DELTA_COUNTERS

_MAX_FIRST_TURNS = 10_000  # A run that fails before it saves is never heard of again.
_TRIGGERS = ("__start__", "branch:to:", "__pregel_tasks")


def follows(config: RunnableConfig, metadata: CheckpointMetadata) -> Follows:
    """An ordinary turn must continue from the latest checkpoint. A deliberate fork need not."""
    run, source = config.get("metadata"), metadata.get("source")
    # There LangGraph notes a checkpoint that the run's caller named.
    is_fork = run is None or run.get("checkpoint_id") or source == "fork"
    edits_subgraph = source == "update" and config["configurable"].get("checkpoint_ns")
    return "parent" if is_fork or edits_subgraph else "latest"


def on_repeat(
    config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_path: str
) -> OnRepeat:
    """Only a fork or a concurrent turn reruns a finished task. `update_state` may reuse its id."""
    if all(channel in WRITES_IDX_MAP for channel, _ in writes):
        return "replace"
    is_running_task = task_path and "__pregel_runtime" in config["configurable"]
    return "compare" if is_running_task and follows(config, {}) == "latest" else "ignore"


class FirstTurns:
    """How often its thread had been cleared when each run found it empty.

    A run is known by its `metadata`, which is the same object in all of its calls.
    """

    def __init__(self) -> None:
        self._clears: OrderedDict[int, tuple[object, int]] = OrderedDict()

    def begin(self, config: RunnableConfig, clears: int) -> None:
        if (run := config.get("metadata")) is not None and "__pregel_runtime" in config[
            "configurable"
        ]:
            self._clears[id(run)] = run, clears  # Keeping it stops its id from being reused.
            if len(self._clears) > _MAX_FIRST_TURNS:
                self._clears.popitem(last=False)

    def take_clears_seen(self, config: RunnableConfig) -> int | None:
        return self._clears.pop(id(config.get("metadata")), (None, None))[1]


class CallPredictor:
    """Predicts whether another call is about to come. A wrong guess costs only a short delay."""

    def __init__(self) -> None:
        self._has_deltas = False  # Then a checkpoint is not saved until the writes before it are.

    def expects_writes(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> bool:
        self._has_deltas |= DELTA_COUNTERS in metadata
        updated = checkpoint.get("updated_channels") or ()
        has_tasks = any(channel.startswith(_TRIGGERS) for channel in updated)
        is_step = metadata.get("source") in ("input", "loop")
        return is_step and has_tasks and self._saves_in_background(config)

    def expects_checkpoint(self, config: RunnableConfig, writes: Sequence[tuple[str, Any]]) -> bool:
        has_stopped = any(channel in WRITES_IDX_MAP for channel, _ in writes)
        return not has_stopped and self._saves_in_background(config)

    def _saves_in_background(self, config: RunnableConfig) -> bool:
        if self._has_deltas or "metadata" not in config or config.get("max_concurrency"):
            return False
        return bool(config["configurable"].get("__pregel_durability", "async") == "async")
