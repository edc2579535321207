"""Concurrent turns, wrong clocks and late writes."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from langgraph.checkpoint.base import id as checkpoint_ids

from soda_state import Rejected
from soda_state.commands import ListFailed
from soda_state.contrib.langgraph.saver import outbox
from tests.support import refused, wait_until
from tests.threads.graphs import (
    Notes,
    approve,
    chain,
    echo,
    files_with,
    on,
    said,
    say,
    script,
    then,
)

TAKE_TURNS = """
graph = chain(saver, echo)
print('ready'); input()
for number in range(25):
    try:
        say(graph, text := f'{sys.argv[1]} {number}')
        print(text)
    except Rejected as error:
        assert error.code == 'conflict'
"""


def test_every_turn_of_racing_processes_is_kept_or_refused(saver, repo):
    with ExitStack() as stack:
        racers = [stack.enter_context(script(repo, TAKE_TURNS, name)) for name in ("a", "b")]
        assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 2
        with ThreadPoolExecutor() as pool:
            outputs = list(pool.map(lambda racer: racer.communicate("\n")[0], racers))
    assert [racer.returncode for racer in racers] == [0, 0]
    kept = "".join(outputs).splitlines()
    assert kept
    assert {*kept, *(f"re: {text}" for text in kept)} <= set(said(chain(saver, echo)))


def test_threads_that_share_a_saver_lose_no_turn(saver):
    graph = chain(saver, echo, echo)

    def turn(number):
        try:
            return say(graph, str(number)) and f"re: re: {number}"
        except Rejected as error:
            assert error.code == "conflict"

    with ThreadPoolExecutor(4) as pool:
        kept = set(pool.map(turn, range(40))) - {None}
    assert kept and kept <= set(said(graph))


@pytest.mark.parametrize("earlier", [[], ["zero"]], ids=["new thread", "old thread"])
@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_turn_that_was_overtaken_gets_a_conflict(saver, rival, soda, durability, earlier):
    other = chain(rival, echo)
    for text in earlier:
        say(other, text)
    with refused("conflict", "Another turn changed thread 'chat'", Rejected):
        say(chain(saver, then(lambda: say(other, "quick"))), "slow", durability=durability)
    assert said(other)[-2:] == ["quick", "re: quick"]
    assert "re: slow" not in said(other)
    assert soda.call(ListFailed()).entries == []
    say(chain(saver, echo), "slow")
    assert said(other)[-3:] == ["re: quick", "slow", "re: slow"]


def test_an_overtaken_turn_does_not_replace_a_subgraphs_memory(saver, rival):
    def graph_on(saver, action):
        remembering = chain(True, then(action))
        return chain(saver, lambda state: remembering.invoke({"messages": state["messages"][-1:]}))

    other = graph_on(rival, lambda: None)
    with ThreadPoolExecutor(1) as pool, refused("conflict", "Another turn"):
        slow = graph_on(saver, lambda: pool.submit(say, other, "quick").result())
        say(slow, "slow", durability="sync")
    memory = rival.get_tuple(on(checkpoint_ns="node0")).checkpoint["channel_values"]["messages"]
    assert memory[-1].content == "re: quick"


def test_concurrent_turns_on_one_task_do_not_mix_their_delta_writes(saver, rival):
    def paused(saver, node):
        return chain(saver, node, state=Notes, interrupt_before=["node0"])

    def overtake(state):
        # The other turn has finished this very task, and has yet to save the checkpoint after it.
        (task,) = paused(rival, overtake).get_state(on()).tasks
        rival.put_writes(rival.get_tuple(on()).config, [("notes", ["theirs"])], task.id)
        return {"notes": ["ours"]}

    graph = paused(saver, overtake)
    graph.invoke({"notes": ["start"]}, on())
    with refused("conflict", "Another turn"):
        graph.invoke(None, on())
    graph.update_state(on(), {"notes": ["an edit is no rival"]}, as_node="node0")
    assert graph.get_state(on()).values["notes"][-1] == "an edit is no rival"


def test_deliberate_forks_do_not_conflict_even_side_by_side(saver, rival):
    say(chain(saver, echo), "one")
    start = saver.get_tuple(on()).config
    graph = chain(saver, then(lambda: say(chain(rival, echo), "left", start)))
    say(graph, "right", start, durability="sync")
    ends = {tuple(said(graph, step.config)[2:]) for step in saver.list(on())}
    assert {("left", "re: left"), ("right", "re: right")} <= ends


def test_a_turn_with_a_fast_clock_hides_no_later_one(saver, monkeypatch):
    graph, now = chain(saver, echo), time.time_ns
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint_ids, "_last_v6_timestamp", None)
        patch.setattr(time, "time_ns", lambda: now() + 10**17)
        say(graph, "fast")
    future = saver.get_tuple(on()).checkpoint["id"]
    say(graph, "right")
    latest = saver.get_tuple(on())
    assert latest.checkpoint["id"] < future
    assert said(graph) == ["fast", "re: fast", "right", "re: right"]
    assert [s.metadata["step"] for s in saver.list(on(), before=latest.config)] == [3, 2, 1, 0, -1]
    saver.prune(["chat"])
    assert said(graph)[-1] == "re: right"


@pytest.mark.parametrize("durability", ["async", "sync", "exit"])
@pytest.mark.parametrize("rest", ["nothing", "subgraph", "interrupt"])
def test_a_late_turn_does_not_revive_a_cleared_thread(saver, rival, soda_home, durability, rest):
    say(chain(saver, echo), "private one")
    steps = len(list(rival.list(on()))) + (0 if durability == "exit" else 2)

    def clear():
        wait_until(lambda: len(list(rival.list(on()))) == steps)
        rival.delete_thread("chat")

    more = {"nothing": [], "subgraph": [chain(None, echo)], "interrupt": [approve]}[rest]
    with refused("conflict", "was cleared"):
        say(chain(saver, then(clear), *more), "private two", durability=durability)
    assert list(rival.list(None)) == []
    assert files_with("private", soda_home) == []
    say(chain(saver, echo, chain(None, echo)), "afresh", durability=durability)
    assert said(chain(rival, echo)) == ["afresh", "re: afresh", "re: re: afresh"]


@pytest.mark.parametrize("rest", ["nothing", "subgraph", "interrupt"])
def test_nor_does_a_first_turn_that_had_saved_nothing(saver, rival, soda_home, rest):
    def clear_and_look():
        rival.delete_thread("chat")
        assert saver.get_tuple(on()) is None

    more = {"nothing": [], "subgraph": [chain(None, echo)], "interrupt": [approve]}[rest]
    for _ in range(2):
        with refused("conflict", "was cleared"):
            say(chain(saver, then(clear_and_look), *more), "private", durability="exit")
        assert list(rival.list(None)) == []
        assert files_with("private", soda_home) == []
    say(chain(saver, echo), "afresh", durability="exit")
    assert said(chain(rival, echo)) == ["afresh", "re: afresh"]


def test_late_direct_calls_do_not_revive_it_either(saver):
    say(chain(saver, echo), "hi")
    last = saver.get_tuple(on())
    saver.delete_thread("chat")
    saver.put_writes(last.config, [("messages", "late")], "task")
    with refused("conflict", "was cleared"):
        saver.put(last.config, {**last.checkpoint, "id": "late"}, last.metadata, {})
    assert list(saver.list(None)) == []


def test_a_chunk_that_is_pruned_in_flight_is_sent_again(saver, rival, monkeypatch):
    graph = chain(saver, lambda state: state, state=dict)
    for text in ("old " * 500, "new " * 500):
        graph.invoke({"text": text}, on())
    prunes, with_chunks = [["chat"]], outbox.with_chunks

    def look_then_prune(*args):
        command = with_chunks(*args)
        if prunes:
            # From another thread, and not waited for: our read holds up the end of its scrub.
            pool.submit(rival.prune, prunes.pop())
            wait_until(lambda: len(list(rival.list(on()))) == 1)
        return command

    monkeypatch.setattr(outbox, "with_chunks", look_then_prune)
    with ThreadPoolExecutor(1) as pool:
        graph.invoke({"text": "old " * 500}, on(), durability="exit")
    assert rival.get_tuple(on()).checkpoint["channel_values"] == {
        "__root__": {"text": "old " * 500}
    }
