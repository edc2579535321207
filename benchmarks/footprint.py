"""What it costs to have around: an idle worker, one command-line call, and a long history."""

import os
import sqlite3
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.harness import Row, medians, scratch, seconds, worker
from benchmarks.peers import SUMMARY
from soda_state import Client, SodaWarning
from soda_state.commands import CreateTask, RecordOutput, ShowStatus, WaitForQueue
from soda_state.queue import message
from soda_state.queue.storage import QUEUE_NAME

IDLE_SECONDS = 30
OUTPUT = RecordOutput(agent_type="executor", summary=SUMMARY)
_WITHOUT_REDIS = "import sys; sys.modules['redis'] = None; import huey"


def cpu_seconds(pid: int) -> float:
    """Linux only. The scheduler's count is exact, where that in `stat` goes by ticks."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def idle(*, with_tasks: bool) -> Row:
    with scratch() as repo, worker(repo) as process:
        with Client.open(repo) as soda:
            os.environ["SODA_TRACKER"] = "sudocode"
            soda.send(CreateTask("Watched") if with_tasks else OUTPUT)
        time.sleep(10)  # Start-up is not idling.
        before = cpu_seconds(process.pid)
        time.sleep(IDLE_SECONDS)
        percent = (cpu_seconds(process.pid) - before) / IDLE_SECONDS * 100
    measure = "Idle worker" + (", watching `.sudocode/`" if with_tasks else "")
    return Row(measure, f"{percent:.3f}% of a core", target="0.1%", met=percent <= 0.1)


def command_line() -> Iterator[Row]:
    program = str(Path(sys.executable).with_name("soda-state"))
    commands = {
        "ours": [program, "output", "record", "executor", SUMMARY],
        "`import huey`": [sys.executable, "-c", "import huey"],
        "`import huey` where it finds no redis": [sys.executable, "-c", _WITHOUT_REDIS],
    }
    with scratch() as repo, worker(repo):
        start = partial(subprocess.run, cwd=repo, check=True, stdout=subprocess.DEVNULL)
        found = medians(40, {n: partial(seconds, partial(start, a)) for n, a in commands.items()})
    ours = found.pop("ours")
    for name, peer in found.items():
        times = f"{ours * 1000:.0f} ms", f"{name} {peer * 1000:.0f} ms"
        yield Row("One CLI command", *times, f"{ours / peer:.2f}×", "1.5×", ours <= 1.5 * peer)


def queue_up(repo: Path, count: int) -> None:
    """A backlog of real messages, written in one transaction because a million syncs are slow."""
    with Client.open(repo) as soda:
        queue = Path(soda.call(ShowStatus()).state_folder, "queue.db")
    sealed = message.seal(OUTPUT, actor="bench")
    sealed.checkout = str(repo)
    copies = (msgspec.structs.replace(sealed, id=message.new_id()) for _ in range(count))
    with closing(sqlite3.connect(queue)) as db, db:
        rows = ((QUEUE_NAME, message.pack(copy)) for copy in copies)
        db.executemany("INSERT INTO task (queue, data) VALUES (?, ?)", rows)


def history() -> Iterator[Row]:
    clients = {}
    with ExitStack() as stack:
        for name, count in (("short", 100_000), ("long", 1_000_000)):
            repo = stack.enter_context(scratch())
            queue_up(repo, count)
            process = stack.enter_context(worker(repo))
            soda = clients[name] = stack.enter_context(Client.open(repo))
            while soda.call(ShowStatus()).queued:
                time.sleep(0.5)
            assert soda.call(ShowStatus()).last_seq >= count
        megabytes = peak_megabytes(process.pid)
        measure = "Worker's peak memory, draining 1,000,000 commands"
        yield Row(measure, f"{megabytes:.0f} MB", target="100 MB", met=megabytes < 100)

        def submit_many(soda: Client) -> None:
            for _ in range(500):
                soda.submit(OUTPUT)
            soda.call(WaitForQueue())

        works = {
            "`call`": (2000, lambda soda: soda.call(OUTPUT)),
            "500 `submit`s": (15, submit_many),
            "`status`": (500, lambda soda: soda.call(ShowStatus())),
        }
        for what, (rounds, work) in works.items():
            found = medians(
                rounds, {n: partial(seconds, partial(work, c)) for n, c in clients.items()}
            )
            ratio = found["long"] / found["short"]
            times = (
                f"{found['long'] * 1000:.2f} ms",
                f"after 100,000: {found['short'] * 1000:.2f} ms",
            )
            yield Row(
                f"{what} after 1,000,000 commands", *times, f"{ratio:.2f}×", "1.3×", ratio <= 1.3
            )


def takeover() -> Row:
    def once() -> float:
        with scratch() as repo, worker(repo) as first, Client.open(repo) as soda:
            argv = [sys.executable, "-m", "soda_state", "worker"]
            with subprocess.Popen(argv, stderr=subprocess.PIPE) as standby:
                assert standby.stderr is not None
                log = standby.stderr
                next(line for line in log if b"lane.standing_by" in line)
                started = time.perf_counter()
                first.kill()
                first.wait()
                soda.submit(OUTPUT)
                next(line for line in log if b"command.applied" in line)
                elapsed = time.perf_counter() - started
                standby.terminate()
        return elapsed

    elapsed = medians(5, {"": once})[""]
    measure = "From killing a worker to its standby's first receipt"
    return Row(measure, f"{elapsed * 1000:.0f} ms", target="2 s", met=elapsed <= 2)


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore", SodaWarning)
    yield from command_line()
    yield takeover()
    yield idle(with_tasks=False)
    yield idle(with_tasks=True)
    yield from history()
