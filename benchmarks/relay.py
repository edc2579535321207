"""Commands through Redis, the relay and the worker, against bare Dramatiq with results.

Dramatiq's actor stores nothing, and its worker is tuned to poll every 50 ms. Both sides use one
Redis, first as docs/relay.md asks (synced on every write), then as it comes (never synced).
"""

import os
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dramatiq
import redis
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends.redis import RedisBackend

from benchmarks.harness import SODA, Row, medians, scratch, seconds, worker
from soda_state import Client
from soda_state.broker.redis import Broker
from soda_state.client.remote import RemoteTransport
from soda_state.commands import RecordOutput, ShowStatus

COMMANDS, CALLERS, ROUNDS, IDLE_CALLS = 1000, 8, 3, 15
IDLE_SECONDS = 0.3
SUMMARY = "x" * 200
REDIS_SETTINGS = {
    "synced Redis": ["--appendonly", "yes", "--appendfsync", "always"],
    "unsynced Redis": [],
}

Send = Callable[[], Callable[[], object]]
"""Sends one command, and gives the function that waits for its result."""


def run() -> Iterator[Row]:
    for label, settings in REDIS_SETTINGS.items():
        with (
            scratch() as repo,
            _redis(repo.parent, settings) as url,
            worker(repo),
            _process([*SODA, "relay"], url),
            _process([sys.executable, "-m", "benchmarks.relay"], url),
            Client.open(repo) as local,
            Client(RemoteTransport(Broker(url), local.project_id)) as soda,
        ):
            yield from _compare(label, soda, url)


def _compare(label: str, soda: Client, url: str) -> Iterator[Row]:
    command = RecordOutput(agent_type="executor", summary=SUMMARY)
    actor, backend = _bare_dramatiq(url)

    def send_bare() -> Callable[[], object]:
        message = actor.send("executor", SUMMARY)
        return lambda: message.get_result(backend=backend, block=True, timeout=60_000)

    def call_bare() -> object:
        return send_bare()()

    soda.call(ShowStatus())
    call_bare()
    ours, bare = _idle(lambda: soda.call(command)), _idle(call_bare)
    yield Row(
        f"Idle round trip, {label}",
        f"{ours:.1f} ms",
        f"Dramatiq {bare:.1f} ms",
        f"{ours / bare:.2f}",
        "at most 50 ms",
        ours <= 50,
    )
    yield _rates(
        f"Send {COMMANDS}, then fetch each result, {label}",
        lambda: _send_then_fetch(lambda: soda.submit(command).result),
        lambda: _send_then_fetch(send_bare),
    )
    yield _rates(
        f"{CALLERS} callers that each wait, {label}",
        lambda: _in_parallel(lambda: soda.call(command)),
        lambda: _in_parallel(call_bare),
    )


def _idle(call: Callable[[], object]) -> float:
    samples = []
    for _ in range(IDLE_CALLS):
        time.sleep(IDLE_SECONDS)
        samples.append(seconds(call) * 1000)
    return statistics.median(samples)


def _rates(measure: str, ours: Callable[[], None], bare: Callable[[], None]) -> Row:
    taken = medians(ROUNDS, {"ours": lambda: seconds(ours), "bare": lambda: seconds(bare)})
    ratio = taken["bare"] / taken["ours"]
    return Row(
        measure,
        f"{COMMANDS / taken['ours']:,.0f}/s",
        f"Dramatiq {COMMANDS / taken['bare']:,.0f}/s",
        f"{ratio:.2f}",
        "at least 0.7",
        ratio >= 0.7,
    )


def _send_then_fetch(send: Send) -> None:
    for fetch in [send() for _ in range(COMMANDS)]:
        fetch()


def _in_parallel(call: Callable[[], object]) -> None:
    with ThreadPoolExecutor(CALLERS) as threads:
        list(threads.map(lambda _: call(), range(COMMANDS)))


def _bare_dramatiq(url: str) -> tuple[Any, RedisBackend]:
    backend = RedisBackend(url=url)  # type: ignore[no-untyped-call]
    broker = RedisBroker(url=url)  # type: ignore[no-untyped-call]
    broker.add_middleware(Results(backend=backend))  # type: ignore[no-untyped-call]

    @dramatiq.actor(broker=broker, store_results=True)
    def record(agent_type: str, summary: str) -> dict[str, str]:
        return {"agent_type": agent_type, "summary": summary}

    return record, backend


@contextmanager
def _redis(folder: Path, settings: list[str]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"redis://127.0.0.1:{port}"
    place = ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
    with _process(["redis-server", *place, "--save", "", *settings], url) as server:
        while server.poll() is None:
            with suppress(redis.ConnectionError), redis.Redis.from_url(url) as client:
                client.ping()
                break
            time.sleep(0.02)
        yield url


@contextmanager
def _process(argv: list[str], url: str) -> Iterator["subprocess.Popen[bytes]"]:
    env = {**os.environ, "SODA_BROKER_URL": url}
    with subprocess.Popen(
        argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


if __name__ == "__main__":
    peer, _ = _bare_dramatiq(os.environ["SODA_BROKER_URL"])
    dramatiq.Worker(peer.broker, worker_timeout=50).start()
    threading.Event().wait()
