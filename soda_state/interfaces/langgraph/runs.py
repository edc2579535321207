"""What a call's config tells of the run that made it. A graph's run always has `metadata`."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, CheckpointMetadata

from soda_state.commands.threads import Follows

_TRIGGERS = ("__start__", "branch:to:", "__pregel_tasks")


def follows(config: RunnableConfig, metadata: CheckpointMetadata) -> Follows:
    """Only an ordinary turn of the main graph must continue from the latest checkpoint."""
    run = config.get("metadata")
    # There LangGraph notes a checkpoint that the run's caller named.
    is_deliberate = run is None or run.get("checkpoint_id") or metadata.get("source") == "fork"
    return "parent" if is_deliberate or config["configurable"].get("checkpoint_ns") else "latest"


def expects_writes(
    config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata
) -> bool:
    """Whether tasks should follow this checkpoint. A wrong guess costs a moment, nothing more."""
    return (
        _saves_in_background(config)
        and metadata.get("source") in ("input", "loop")
        # With a DeltaChannel, the next checkpoint waits until the writes are stored.
        and "counters_since_delta_snapshot" not in metadata
        and any(name.startswith(_TRIGGERS) for name in checkpoint.get("updated_channels") or ())
    )


def expects_checkpoint(config: RunnableConfig, writes: Sequence[tuple[str, Any]]) -> bool:
    """Whether a checkpoint should follow these writes, as none does an error or an interrupt."""
    return _saves_in_background(config) and not any(name in WRITES_IDX_MAP for name, _ in writes)


def _saves_in_background(config: RunnableConfig) -> bool:
    durability = config["configurable"].get("__pregel_durability", "async")
    return "metadata" in config and durability == "async" and not config.get("max_concurrency")
