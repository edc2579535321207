"""What a hook with nothing to say adds to an agent's tool call."""

import json
import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, medians, scratch, seconds
from soda_state import Client, SodaWarning
from soda_state.commands import ClaimTask, CreateTask, RecordOutput, UseTracker


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore", SodaWarning)
    hook = [str(Path(sys.executable).with_name("soda-state")), "hook", "codex"]
    with scratch() as repo, Client.open(repo, actor="codex-bench") as soda:
        event = {"session_id": "bench", "cwd": str(repo), "hook_event_name": "PostToolUse"}
        payload = json.dumps({**event, "tool_response": "x" * 10_000}).encode()
        start = partial(subprocess.run, input=payload, check=True, capture_output=True)
        soda.call(UseTracker("sudocode"))
        soda.call(ClaimTask(soda.call(CreateTask("Held")).id))
        assert start([*hook, "start"]).stdout

        def ours() -> float:
            soda.call(RecordOutput("executor", "The database keeps changing."), actor="other")
            return seconds(partial(start, [*hook, "news"]))

        bare = partial(seconds, partial(start, [sys.executable, "-c", "pass"]))
        own, peer = medians(100, {"ours": ours, "bare": bare}).values()
        assert not start([*hook, "news"]).stdout
    times = f"{own * 1000:.1f} ms", f"`python -c pass` {peer * 1000:.1f} ms"
    yield Row("A hook with nothing to say", *times, f"{own / peer:.2f}×", "2×", own <= 2 * peer)
