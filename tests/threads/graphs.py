"""Small real graphs, and ways to talk to them."""

import os
import subprocess
import sys
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from tests.support import ROOT


def chain(saver, *nodes, state=MessagesState, **options):
    named = [(f"node{number}", node) for number, node in enumerate(nodes)]
    return StateGraph(state).add_sequence(named).add_edge(START, "node0").compile(saver, **options)


def echo(state):
    return {"messages": [AIMessage(f"re: {state['messages'][-1].content}")]}


def approve(state):
    return {"messages": [AIMessage(f"approved by {interrupt('Who approves?')}")]}


def then(action):
    """A node that does something in the middle of a turn, and then answers."""

    def node(state):
        action()
        return echo(state)

    return node


def extend(notes, batches):
    return [*notes, *(note for batch in batches for note in batch)]


class Notes(TypedDict):
    notes: Annotated[list, DeltaChannel(extend, snapshot_frequency=5)]


def note_taker(saver):
    return chain(saver, lambda state: {"notes": [len(state["notes"])]}, state=Notes)


def on(thread="chat", **more):
    return {"configurable": {"thread_id": thread, **more}}


def say(graph, text, config=None, **options):
    return graph.invoke({"messages": [HumanMessage(text)]}, config or on(), **options)


def said(graph, config=None):
    values = graph.get_state(config or on()).values
    return [message.content for message in values.get("messages", [])]


def files_with(text, folder):
    """Read by another process: closing a database's file would drop this one's locks on it."""
    done = subprocess.run(["grep", "-rlaF", "-Dskip", text, folder], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return [os.path.basename(line) for line in done.stdout.splitlines()]


def script(folder, code, *args):
    """A process that has `saver` and this module's names."""
    preamble = (
        "import sys; from tests.threads.graphs import *; from soda_state import *\n"
        "from soda_state import SodaSaver; saver = SodaSaver.open()\n"
    )
    return subprocess.Popen(
        [sys.executable, "-u", "-c", preamble + code, *args],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
