"""LangGraph's checkpoints. Nothing here imports LangGraph, and the writer decodes no value."""

from soda_state.state.threads import removal, saving, viewing
from soda_state.state.threads.store import checkpoints_path

__all__ = ["checkpoints_path", "removal", "saving", "viewing"]
