"""The write path: `output.record` with a 200-byte summary, beside stock Huey and bare SQLite."""

import multiprocessing
import sqlite3
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from benchmarks import harness, peers
from benchmarks.harness import Row, medians, scratch, seconds
from soda_state import Client, SodaWarning
from soda_state.commands import RecordOutput, ShowStatus

ROUNDS = 5
LOAD_SECONDS = 2.0
FAIRNESS_SECONDS = 7.0


class System(Protocol):
    """One way to store outputs, in a scratch folder."""

    database: Path

    def __init__(self, repo: Path) -> None: ...

    def serving(self) -> AbstractContextManager[object]: ...

    def sender(self, *, wait: bool) -> Callable[[], object]: ...


class Ours:
    def __init__(self, repo: Path) -> None:
        self._repo = repo
        with Client.open(repo) as soda:
            self.database = Path(soda.call(ShowStatus()).state_folder, "soda.db")

    def serving(self) -> AbstractContextManager[object]:
        return harness.worker(self._repo)

    def sender(self, *, wait: bool) -> Callable[[], object]:
        soda = Client.open(self._repo, actor="bench")
        send = soda.call if wait else soda.submit
        return lambda: send(RecordOutput(agent_type="executor", summary=peers.SUMMARY))


class Direct:
    def __init__(self, repo: Path) -> None:
        self._folder, self.database = repo, repo / "peer.db"
        peers.open_database(repo).close()

    def serving(self) -> AbstractContextManager[object]:
        return nullcontext()

    def sender(self, *, wait: bool) -> Callable[[], object]:
        return partial(peers.insert, peers.open_database(self._folder))


class StockHuey(Direct):
    def __init__(self, repo: Path) -> None:
        super().__init__(repo)
        peers.open_huey(repo)

    @contextmanager
    def serving(self) -> Iterator[None]:
        argv = [sys.executable, "-m", "benchmarks.peers", str(self._folder)]
        with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as process:
            try:
                huey, record = peers.open_huey(self._folder)
                if not huey.pending_count():
                    peers.wait_for(record(peers.SUMMARY, True))
                huey.storage.close()
                yield
            finally:
                process.kill()

    def sender(self, *, wait: bool) -> Callable[[], object]:
        _, record = peers.open_huey(self._folder)
        if wait:
            return lambda: peers.wait_for(record(peers.SUMMARY, True))
        return lambda: record(peers.SUMMARY, False)


class Load(NamedTuple):
    per_second: float
    slowest_share: float  # Of the mean producer's count.
    lock_errors: int


def stored(system: System, at_least: int = 0) -> int:
    """The number of rows, once it has reached `at_least`."""
    with closing(sqlite3.connect(f"{system.database.as_uri()}?mode=ro", uri=True)) as db:
        while (
            rows := db.execute("SELECT max(id) FROM agent_outputs").fetchone()[0] or 0
        ) < at_least:
            time.sleep(0.002)
    return int(rows)


def drain(kind: type[System], backlog: int) -> float:
    """Rows a second, from when the worker is up."""
    with scratch() as repo:
        system = kind(repo)
        send = system.sender(wait=False)
        for _ in range(backlog):
            send()
        with system.serving():
            done = stored(system, 1)
            return (backlog - done) / seconds(lambda: stored(system, backlog))


def load(kind: type[System], producers: int, wait: bool, duration: float = LOAD_SECONDS) -> Load:
    """Producers send flat out. The clock stops when the last row is stored."""
    processes = multiprocessing.get_context("fork")
    ready, opening = processes.Barrier(producers + 1), processes.Lock()
    counts, errors = processes.Array("q", producers), processes.Array("q", producers)

    def produce(system: System, index: int) -> None:
        with opening:
            send = system.sender(wait=wait)
        ready.wait()
        deadline, sent = time.monotonic() + duration, 0
        while time.monotonic() < deadline:
            try:
                send()
                sent += 1
            except sqlite3.OperationalError:
                errors[index] += 1
        counts[index] = sent

    with scratch() as repo, (system := kind(repo)).serving():
        before = stored(system)
        crowd = [processes.Process(target=produce, args=(system, i)) for i in range(producers)]
        for process in crowd:
            process.start()
        ready.wait(timeout=120)
        started = time.perf_counter()
        for process in crowd:
            process.join()
            assert process.exitcode == 0, "a producer failed"
        total = sum(counts[:])
        stored(system, before + total)
        rate = total / (time.perf_counter() - started)
    return Load(rate, min(counts[:]) * producers / total, sum(errors[:]))


def round_trip_ms(kind: type[System]) -> float:
    with scratch() as repo, (system := kind(repo)).serving():
        send = system.sender(wait=True)
        return statistics.median(seconds(send) for _ in range(500)) * 1000


def floor() -> float:
    with scratch() as repo, closing(peers.open_database(repo)) as db:
        return 256 * 200 / seconds(lambda: [peers.insert(db, 256) for _ in range(200)])


def compare(measure: str, ours: Callable[[], float], huey: Callable[[], float], target: int) -> Row:
    found = medians(ROUNDS, {"ours": ours, "huey": huey})
    ratio = found["ours"] / found["huey"]
    rates = f"{found['ours']:,.0f}/s", f"Huey {found['huey']:,.0f}/s"
    return Row(measure, *rates, f"{ratio:.1f}×", f"{target}×", ratio >= target)


def run() -> Iterator[Row]:
    def rate(kind: type[System], producers: int, wait: bool) -> Callable[[], float]:
        return lambda: load(kind, producers, wait).per_second

    warnings.simplefilter("ignore", SodaWarning)
    backlogs = partial(drain, Ours, 20_000), partial(drain, StockHuey, 2_000)
    yield compare("Draining a backlog", *backlogs, 10)
    for wait, producers, target in ((False, 8, 4), (False, 32, 4), (True, 8, 10), (True, 32, 20)):
        measure = f"`{'call' if wait else 'submit'}`, {producers} producers"
        yield compare(
            measure, rate(Ours, producers, wait), rate(StockHuey, producers, wait), target
        )

    trip = medians(ROUNDS, {k.__name__: partial(round_trip_ms, k) for k in (Ours, StockHuey)})
    ratio = trip["StockHuey"] / trip["Ours"]
    times = f"{trip['Ours']:.2f} ms", f"Huey {trip['StockHuey']:.2f} ms"
    yield Row("`call` round trip, one producer", *times, f"{ratio:.1f}×", "4×", ratio >= 4)

    for wait, peer, name in ((False, StockHuey, "Huey"), (True, Direct, "SQLite")):
        ours, theirs = (load(kind, 32, wait, FAIRNESS_SECONDS) for kind in (Ours, peer))
        yield Row(
            f"`{'call' if wait else 'submit'}`, 32 producers for 7 s: the slowest's share",
            f"{ours.slowest_share:.2f}, {ours.lock_errors} lock errors",
            f"{name} {theirs.slowest_share:.2f}, {theirs.lock_errors} lock errors",
            target="0.8, none",
            met=ours.slowest_share >= 0.8 and not ours.lock_errors,
        )

    for producers in (1, 32):
        found = medians(3, {k.__name__: rate(k, producers, True) for k in (Ours, Direct)})
        rates = f"{found['Ours']:,.0f}/s", f"SQLite {found['Direct']:,.0f}/s"
        measure = f"`call` beside direct writes, {producers} at once"
        yield Row(measure, *rates, f"{found['Ours'] / found['Direct']:.1f}×")
    yield Row("Floor: 256 rows a transaction", "", f"SQLite {medians(3, {'': floor})['']:,.0f}/s")
