"""`SodaSaver` against LangGraph's stock `SqliteSaver`, on one long conversation each."""

import os
import random
import statistics
import string
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langsmith import tracing_context

from benchmarks.harness import Row, scratch, seconds, worker
from soda_state import SodaSaver

TURNS, MESSAGE_BYTES = 500, 500
SHORT_THREADS = 100  # Turn 10 is the median over so many conversations.
LAST_TURNS = 15  # And turn 500 is the median of so many, up to it.

Turn = Callable[[str], float]


def run() -> Iterator[Row]:
    with tracing_context(enabled=False):
        for has_worker in (True, False):
            yield from _compare(has_worker)


def _compare(has_worker: bool) -> Iterator[Row]:
    setting = "with a worker" if has_worker else "with no worker"
    with ExitStack() as stack:
        ours, stock, _ = _contenders(stack, has_worker)
        tenth = [_converse(ours, stock, f"short-{n}", 10)[-1] for n in range(SHORT_THREADS)]
    yield _timed(f"Turn 10, {setting}", tenth, "at most 1.25×", lambda ratio: ratio <= 1.25)

    with ExitStack() as stack:
        ours, stock, stock_file = _contenders(stack, has_worker)
        last = _converse(ours, stock, "long", TURNS)[-LAST_TURNS:]
        # While everything is still open, so that the write-ahead logs count.
        our_bytes = sum(f.stat().st_size for f in Path(os.environ["SODA_HOME"]).rglob("*"))
        stock_bytes = stock_file.stat().st_size
    yield _timed(f"Turn {TURNS}, {setting}", last, "under 1×", lambda ratio: ratio < 1)
    yield Row(
        f"State folder after {TURNS} turns, {setting}",
        f"{our_bytes / 1e6:.1f} MB",
        f"SqliteSaver: {stock_bytes / 1e6:.0f} MB",
        f"{stock_bytes / our_bytes:.0f}× smaller",
        "at least 50× smaller",
        stock_bytes >= 50 * our_bytes,
    )


def _contenders(stack: ExitStack, has_worker: bool) -> tuple[Turn, Turn, Path]:
    repo = stack.enter_context(scratch())
    if has_worker:
        stack.enter_context(worker(repo))
    stock_file = repo.parent / "stock.sqlite"
    ours = stack.enter_context(SodaSaver.open(repo))
    stock = stack.enter_context(SqliteSaver.from_conn_string(str(stock_file)))
    return _turn_on(ours), _turn_on(stock), stock_file


def _turn_on(saver: BaseCheckpointSaver[str]) -> Turn:
    letters = random.Random(0)  # No two messages are alike, so only history is repeated.
    replies: list[AIMessage] = []

    def text() -> str:
        return "".join(letters.choices(string.ascii_letters, k=MESSAGE_BYTES))

    builder = StateGraph(MessagesState)
    builder.add_node("reply", lambda state: {"messages": [replies.pop()]})
    graph: Any = builder.add_edge(START, "reply").compile(saver)

    def turn(thread: str) -> float:
        replies.append(AIMessage(text()))
        said = {"messages": [HumanMessage(text())]}
        return seconds(partial(graph.invoke, said, {"configurable": {"thread_id": thread}}))

    return turn


def _converse(ours: Turn, stock: Turn, thread: str, turns: int) -> list[tuple[float, float]]:
    return [(ours(thread), stock(thread)) for _ in range(turns)]


def _timed(
    measure: str, pairs: list[tuple[float, float]], target: str, is_met: Callable[[float], bool]
) -> Row:
    ours, stock = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = ours / stock
    peer = f"SqliteSaver: {stock * 1000:.1f} ms"
    return Row(measure, f"{ours * 1000:.1f} ms", peer, f"{ratio:.2f}×", target, is_met(ratio))
