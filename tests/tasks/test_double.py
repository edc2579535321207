"""The double answers as the real `trc` was recorded to."""

import os
import re
import subprocess

from tests.support import json_lines, shared_data

ID = re.compile(r"demo-[0-9a-z]{6}")


def masked(text):
    text = re.sub(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+Z)?", "<time>", text)
    return re.sub(r"\{(.*)\}", lambda found: str(sorted(found[1].split(", "))), text)


def test_the_recorded_calls_replay(trace, repo):
    calls = json_lines(shared_data("trace/transcripts.jsonl").read_text())
    ours = {"demo-zzzzzz": "demo-zzzzzz"}

    def translated(text):
        return ID.sub(lambda found: ours[found[0]], text).replace("<repo>", str(repo))

    assert len(calls) == 58
    for call in calls:
        done = subprocess.run(
            ["trc", *map(translated, call["argv"])],
            cwd=repo,
            env={**os.environ, "TYPER_USE_RICH": "0"},
            capture_output=True,
            text=True,
        )
        for recorded, printed in zip(*map(ID.findall, (call["stdout"], done.stdout)), strict=True):
            ours.setdefault(recorded, printed)
        last_line = done.stderr.strip().rpartition("\n")[2].strip()
        assert (done.returncode, masked(done.stdout), masked(last_line)) == (
            call["exit"],
            masked(translated(call["stdout"])),
            masked(call["stderr_last_line"]),
        ), call["argv"]
