"""Real graphs on the saver."""

import asyncio
import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from soda_state import SodaSaver
from soda_state.commands import ListJournal
from soda_state.contrib.langgraph.saver import outbox
from tests.support import refused
from tests.threads.graphs import (
    approve,
    chain,
    echo,
    files_with,
    note_taker,
    on,
    said,
    say,
    script,
    then,
)

DURABILITIES = ["async", "sync", "exit"]


def history(graph):
    return [
        (step.metadata["source"], step.next, said(graph, step.config), len(step.interrupts))
        for step in graph.get_state_history(on())
    ]


@pytest.mark.parametrize("durability", DURABILITIES)
def test_history_is_what_langgraphs_own_saver_keeps(saver, rival, durability):
    def graph_on(saver):
        return chain(saver, echo, chain(None, echo, approve), echo, interrupt_before=["node2"])

    def converse(graph):
        for text in ("one " * 400, "two"):
            say(graph, text, durability=durability)
            graph.invoke(Command(resume="Ada"), on(), durability=durability)
            graph.invoke(None, on(), durability=durability)
        graph.update_state(on(), {"messages": [HumanMessage("an edit")]})
        return graph

    converse(graph_on(saver))
    assert history(graph_on(rival)) == history(converse(graph_on(InMemorySaver())))
    assert said(graph_on(rival))[-3:] == ["approved by Ada", "re: approved by Ada", "an edit"]


def test_an_interrupt_in_a_subgraph_is_resumed_after_its_process_was_killed(saver, repo):
    code = "say(chain(saver, echo, chain(None, echo, approve)), 'hi'); print('paused'); input()"
    with script(repo, code) as process:
        assert process.stdout.readline() == "paused\n"
        process.kill()
    graph = chain(saver, echo, chain(None, pytest.fail, approve))
    assert graph.get_state(on()).interrupts[0].value == "Who approves?"
    graph.invoke(Command(resume="Ada"), on())
    assert said(graph) == ["hi", "re: hi", "re: re: hi", "approved by Ada"]


def test_async_graphs_take_turns_side_by_side(repo, worker):
    async def converse(graph, thread):
        for text in ("one", "two"):
            await graph.ainvoke({"messages": [HumanMessage(f"{thread} {text}")]}, on(thread))
        return len([step async for step in graph.aget_state_history(on(thread))])

    async def main():
        async with SodaSaver.open(repo) as saver:
            graph = chain(saver, echo)
            assert await asyncio.gather(*(converse(graph, n) for n in range(12))) == [6] * 12
            assert said(graph, on(7)) == ["7 one", "re: 7 one", "7 two", "re: 7 two"]

    asyncio.run(main())


def test_time_travel_forks_and_keeps_both_branches(saver):
    graph = chain(saver, echo)
    say(graph, "one")
    after_one = graph.get_state(on()).config
    say(graph, "two")
    after_two = graph.get_state(on()).config
    say(graph, "other", after_one)
    assert said(graph) == ["one", "re: one", "other", "re: other"]
    edited = graph.update_state(after_one, {"messages": [HumanMessage("edit")]}, as_node=START)
    graph.invoke(None, edited)
    assert said(graph) == ["one", "re: one", "edit", "re: edit"]
    graph.invoke(None, graph.get_state(after_two).parent_config)
    graph.update_state(on(), None, as_node="__copy__")
    say(graph, "three")
    assert said(graph) == ["one", "re: one", "two", "re: two", "three", "re: three"]
    assert said(graph, after_two) == ["one", "re: one", "two", "re: two"]


def test_a_subgraph_with_memory_travels_in_time_with_its_parent(saver):
    class Count(TypedDict):
        seen: Annotated[int, operator.add]

    counter = chain(True, lambda state: {"seen": 1}, state=Count)
    graph = chain(saver, lambda state: {"messages": [AIMessage(str(counter.invoke({"seen": 0})))]})
    for text in ("one", "two", "three"):
        say(graph, text)
    assert said(graph)[-1] == "{'seen': 3}"
    before_second = [step for step in graph.get_state_history(on()) if step.next == ("node0",)][1]
    graph.invoke(None, before_second.config)
    assert said(graph)[-2:] == ["two", "{'seen': 2}"]


def test_a_paused_subgraph_can_be_edited_and_resumed(saver):
    graph = chain(saver, echo, chain(None, echo, echo, interrupt_before=["node1"]))
    say(graph, "hi")
    (paused,) = graph.get_state(on(), subgraphs=True).tasks
    graph.update_state(paused.state.config, {"messages": ["edit"]})
    graph.invoke(None, on())
    assert said(graph)[-2:] == ["edit", "re: edit"]


def test_the_work_of_finished_tasks_outlives_a_failure(saver, rival):
    class Squares(TypedDict):
        squares: Annotated[list, operator.add]

    calls = []

    def square(number):
        calls.append(number)
        if calls.count(19) == 1 and number == 19:
            raise OSError("not this time")
        return {"squares": [number**2]}

    builder = StateGraph(Squares).add_node(square)
    builder.add_conditional_edges(START, lambda state: [Send("square", n) for n in range(20)])
    with pytest.raises(OSError, match="not this time"):
        builder.compile(saver).invoke({"squares": []}, on())
    assert builder.compile(rival).invoke(None, on()) == {"squares": [n**2 for n in range(20)]}
    assert calls.count(0) == 1


def test_the_functional_api(saver, rival):
    draft = task(lambda: drafts.pop())
    drafts = ["the only draft"]

    def workflow(topic):
        return [draft().result(), interrupt(topic)]

    entrypoint(saver)(workflow).invoke("review", on())
    assert entrypoint(rival)(workflow).invoke(Command(resume=1), on()) == ["the only draft", 1]


def test_a_long_quick_run_keeps_every_step_and_write(saver, rival):
    graph = chain(saver, *[lambda state: {"messages": [AIMessage("on")]}] * 60)
    say(graph, "go")
    steps = list(rival.list(on()))
    assert [step.metadata["step"] for step in steps] == list(range(60, -2, -1))
    assert all(step.pending_writes for step in steps[1:])


def test_a_stream_that_is_closed_early_leaves_nothing_unsaved(saver, rival):
    def steps_kept(writer, reader):
        updates = chain(writer, echo, echo).stream({"messages": ["hi"]}, on())
        next(updates)
        updates.close()
        return [(step.metadata["step"], len(step.pending_writes)) for step in reader.list(on())]

    memory = InMemorySaver()
    assert steps_kept(saver, rival) == steps_kept(memory, memory) != []


@pytest.fixture
def patient(monkeypatch):
    """However slow the machine, every step counts as quick."""
    monkeypatch.setattr(outbox, "_WRITES_SECONDS", 60)
    monkeypatch.setattr(outbox, "_CHECKPOINT_SECONDS", 60)


def test_a_quick_turn_is_one_command(saver, soda, patient):
    say(chain(saver, echo), "hi")
    assert [entry.kind for entry in soda.call(ListJournal()).entries] == ["thread.save"]


def test_with_sync_durability_a_step_is_stored_before_the_next_begins(saver, rival, patient):
    seen = []
    look = then(lambda: seen.append(rival.get_tuple(on()).metadata["step"]))
    say(chain(saver, look, look), "hi", durability="sync")
    assert seen == [0, 1]


@pytest.mark.parametrize("durability", DURABILITIES)
def test_a_delta_channel_survives_copying_and_pruning(saver, durability):
    graph, expected = note_taker(saver), []
    for turn in range(7):
        graph.invoke({"notes": [f"turn {turn}"]}, on(), durability=durability)
        expected += [f"turn {turn}", len(expected) + 1]
        saver.prune(["chat"])
        saver.copy_thread("chat", f"copy {turn}")
        for thread in ("chat", f"copy {turn}"):
            assert graph.get_state(on(thread)).values == {"notes": expected}
    assert len(list(saver.list(on()))) <= 8


def test_runs_that_a_delta_channel_rests_on_are_not_deleted(saver):
    graph = note_taker(saver)
    for run in ("first", "second"):
        graph.invoke({"notes": [run]}, on(run_id=run))
    with refused("conflict", "DeltaChannel"):
        saver.delete_for_runs(["first"])
    saver.delete_for_runs(["second"])
    assert graph.get_state(on()).values == {"notes": ["first", 1]}


@dataclass
class Tripwire:
    name: str
    built = 0

    def __post_init__(self):
        Tripwire.built += 1


def test_only_allowed_types_are_rebuilt(saver, repo):
    def value_on(saver):
        return saver.get_tuple(on()).checkpoint["channel_values"]["__root__"]["wire"]

    chain(saver, lambda state: {"wire": Tripwire("mine")}, state=dict).invoke({}, on())
    built = Tripwire.built
    assert value_on(saver) == {"name": "mine"}
    assert Tripwire.built == built
    assert value_on(saver.with_allowlist([Tripwire])) == Tripwire("mine")
    with SodaSaver.open(repo, serde=JsonPlusSerializer(allowed_msgpack_modules=[Tripwire])) as own:
        assert value_on(own) == Tripwire("mine")


def test_configurable_is_not_stored_but_metadata_is(saver, soda_home):
    config = {**on(api_key="sk-hush-1", dsn="hush-2"), "metadata": {"user": "visible-ada"}}
    graph = chain(saver, echo, chain(None, echo))
    say(graph, "hi", config)
    graph.update_state(config, {"messages": ["more"]})
    assert files_with("hush-", soda_home) == []
    assert files_with("visible-ada", soda_home)
    assert len(list(graph.get_state_history(on(), filter={"user": "visible-ada"}))) == 5


def test_bad_arguments_are_explained(saver, monkeypatch):
    say(chain(saver, echo), "hi", on("1"))
    with refused("invalid", "thread_id"):
        saver.get_tuple({"configurable": {}})
    with refused("invalid", "is a list"):
        saver.prune("12", strategy="delete")
    with refused("invalid", "keep_latest or delete"):
        saver.prune(["1"], strategy="latest")
    with refused("conflict", "exists"):
        saver.copy_thread("other", "1")
    assert len(list(saver.list(None))) == 3
    monkeypatch.setenv("SODA_BROKER_URL", "redis://unused.invalid")
    with refused("local_only", "SODA_BROKER_URL"):
        SodaSaver.open()
