"""What the store keeps, what it gives back, and what it does when its file is damaged."""

import random
import sqlite3
from contextlib import closing

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from soda_state import Failed, SodaSaver, SodaWarning
from soda_state.commands import (
    AppendMemory,
    ChangeSetting,
    ClearThread,
    ListFailed,
    ListThreads,
    PruneThreads,
    ShowReceipt,
)
from soda_state.contrib.langgraph.commands import SaveCheckpoints
from soda_state.contrib.langgraph.store import chunks
from soda_state.contrib.langgraph.store.database import checkpoints_path
from soda_state.contrib.langgraph.store.sending import describe
from tests.crashes.scenarios.threads import step
from tests.support import project_of, refused
from tests.threads.graphs import chain, echo, files_with, on, said, say


@pytest.fixture
def store(repo):
    return checkpoints_path(project_of(repo))


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def prose(seed, size=500):
    return random.Random(seed).randbytes(size // 2).hex()


_stretched = st.builds(lambda part, times: part * times, st.binary(max_size=9), st.integers(0, 900))
_nested = st.recursive(
    st.integers(-9, 2**40) | st.text() | _stretched,
    lambda inner: (
        st.builds(
            lambda items, times: items * times, st.lists(inner, max_size=4), st.integers(1, 9)
        )
        | st.dictionaries(st.text(max_size=3), inner, max_size=20)
        | inner.map(lambda value: msgspec.msgpack.Ext(5, msgspec.msgpack.encode(value)))
    ),
    max_leaves=12,
)


@settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(_nested.map(msgspec.msgpack.encode) | _stretched, st.sampled_from([0, 0, 1]))
def test_any_bytes_come_back_as_they_were_split(data, missing):
    data, stored = data[: len(data) - missing], {}
    value = chunks.split(("msgpack", data), stored)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE pieces (thread, digest, data)")
        lacking = chunks.unstored(db, "t", [value], stored)
        db.executemany("INSERT INTO pieces VALUES ('t', ?, ?)", lacking.items())
        chunks.sweep(db, "t", [value])
        assert chunks.join(db, "t", value) == ("msgpack", data)


@pytest.mark.parametrize(
    "grown",
    [
        lambda texts: texts,
        lambda texts: {"agent": {"log": texts, "reversed": texts[::-1]}, "turn": len(texts)},
        lambda texts: msgspec.msgpack.Ext(5, msgspec.msgpack.encode(["module", "Class", texts])),
        lambda texts: texts[len(texts) // 2 :],
        lambda texts: [text[at : at + 20] for text in texts for at in range(0, 500, 20)],
        "".join,
    ],
    ids=["list", "nested", "object", "window", "small items", "string"],
)
def test_a_step_adds_little_however_long_the_value_is(grown):
    texts, stored = [prose(n) for n in range(2010)], {}
    sizes = []
    for count in range(2000, 2010):
        chunks.split(("msgpack", msgspec.msgpack.encode(grown(texts[:count]))), stored)
        sizes.append(sum(map(len, stored.values())))
    assert sizes[0] > 500_000
    assert (sizes[-1] - sizes[0]) / 9 < 4000


def test_the_store_grows_with_what_was_said_and_shrinks_again(repo, store, soda):
    def size_after(turns):
        with SodaSaver.open(repo) as saver:
            reply = chain(
                None, lambda state: {"messages": [AIMessage(prose(-len(state["messages"])))]}
            )
            graph = chain(saver, reply)
            for turn in turns:
                say(graph, prose(turn))
            assert said(graph)[::2] == [prose(turn) for turn in range(turns.stop)]
        return sql(store, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[
            0
        ][0]

    half, whole = size_after(range(30)), size_after(range(30, 60))
    assert whole < 2.2 * half  # With the square, it would be four times.
    soda.call(PruneThreads(["chat"]))
    assert store.stat().st_size < 0.5 * whole
    soda.call(ClearThread("chat"))
    assert store.stat().st_size < 64 * 1024


@pytest.mark.parametrize("has_worker", [False, True])
def test_deleted_text_is_nowhere_in_the_state_folder(saver, soda_home, request, has_worker):
    if has_worker:
        request.getfixturevalue("worker")
    graph, dice = chain(saver, lambda state: state, state=dict), random.Random(1)
    threads = [f"thread-{letter}" for letter in "abcdefgh"]
    for turn in range(8):
        for thread in dice.sample(threads, len(threads)):
            age = "new" if turn == 7 else "old"
            graph.invoke({"text": f"{age} of {thread}. " * dice.randint(1, 300)}, on(thread))
    for thread in threads:
        assert files_with(f"old of {thread}", soda_home)
        saver.prune([thread])
        assert files_with(f"old of {thread}", soda_home) == []
    for thread in threads:
        assert files_with(f"new of {thread}", soda_home)
        saver.delete_thread(thread)
        assert files_with(f"of {thread}", soda_home) == []


def test_rows_that_sqlite_moved_leave_no_copy_behind(client, store):
    dice, threads = random.Random(3), [f"<{number}>" for number in range(40)]
    for number in range(1200):
        thread, stored = dice.choice(threads), {}
        value = chunks.split(("bytes", thread.encode() * dice.randint(2, 200)), stored)
        checkpoint = describe(("", str(number), None), {}, value, {}, None)
        client.submit(SaveCheckpoints(thread, [checkpoint]))
    for thread in threads:
        assert client.call(ClearThread(thread)).removed
        assert files_with(thread * 2, store.parent.parent) == []


def test_clearing_takes_a_failed_saves_text_from_the_journal(client, store, soda_home):
    store.parent.mkdir()
    store.write_text("not a database " * 100)
    mine, other = (client.send(step(1, name=name, thread=name)) for name in ("mine", "other"))
    assert (mine.status, mine.error.code) == ("failed", "store_damaged")
    assert "soda.db-wal" in files_with("Reply to mine", soda_home)
    store.unlink()
    client.call(ClearThread("mine"))
    assert files_with("Reply to mine", soda_home) == []
    assert client.call(ShowReceipt(other.id)).args["thread_id"] == "other"


def test_a_read_that_keeps_deleted_text_alive_is_reported(soda, store, soda_home):
    soda.call(step(1))
    with closing(sqlite3.connect(store, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM checkpoints").fetchall()
        with pytest.warns(SodaWarning, match="repeat this command"):
            soda.call(ClearThread("chat"))
    soda.call(ClearThread("chat"))
    assert files_with("Message 0", soda_home) == []


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda path: path.write_bytes(b"rubbish" * 1000), "store_damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "store_damaged"),
        (lambda path: sql(path, "PRAGMA user_version = 2"), "store_too_new"),
        (lambda path: sql(path, "PRAGMA application_id = 0"), "bad_file"),
    ],
    ids=["rubbish", "cut short", "newer", "foreign"],
)
def test_a_store_that_cannot_be_used_fails_only_its_own_commands(repo, client, store, spoil, code):
    with SodaSaver.open(repo) as saver:
        say(chain(saver, echo), "hi")
    spoil(store)
    before = store.read_bytes()
    tickets = [client.submit(one) for one in (step(1), step(2), ClearThread("chat"))]
    client.call(AppendMemory("Other commands go on."))
    for ticket in tickets:
        with refused(code, str(store), Failed):
            ticket.result()
    assert len(client.call(ListFailed()).entries) == 3
    with SodaSaver.open(repo) as saver, refused(code, str(store), Failed):
        saver.get_tuple(on())
    assert store.read_bytes() == before


def test_altered_text_is_noticed_and_its_thread_can_still_be_cleared(saver, rival, store):
    graph = chain(saver, echo)
    say(chain(rival, echo), "pay 10 " * 300)
    sql(store, "UPDATE pieces SET data = replace(data, 'pay 10', 'pay 99')")
    with refused("store_damaged", "missing or altered"):
        said(graph)
    sql(store, "UPDATE checkpoints SET content = 'rubbish'")
    with refused("store_damaged", "cannot be read"):
        said(graph)
    saver.delete_thread("chat")
    assert said(graph) == []


def test_a_setting_moves_the_store_even_for_an_open_saver(saver, soda, repo, store):
    graph = chain(saver, echo)
    assert soda.call(ListThreads()).threads == [] == said(graph)
    assert not store.exists()
    say(graph, "here")
    soda.call(ChangeSetting("checkpoints_path", "data/my chats?.sqlite"))
    say(graph, "there")
    assert said(graph) == ["there", "re: there"]
    assert (repo / "data" / "my chats?.sqlite").stat().st_mode & 0o777 == 0o600
    soda.call(ChangeSetting("checkpoints_path"))
    assert said(graph) == ["here", "re: here"]


def test_a_store_that_cannot_be_made_fails_the_turn(saver, soda):
    soda.call(ChangeSetting("checkpoints_path", "README.md/checkpoints.sqlite"))
    with refused("store_unavailable", "README.md/checkpoints.sqlite", Failed):
        say(chain(saver, echo), "hi")


def test_a_message_that_is_changed_in_place_is_saved_as_changed(saver, rival):
    def redact(state):
        state["messages"][0].content = "redacted"
        return echo(state)

    say(chain(saver, echo), prose(1, 3000))
    say(chain(saver, redact), "two")
    assert said(chain(saver, echo))[0] == said(chain(rival, echo))[0] == "redacted"


def test_a_step_that_is_too_large_says_what_to_do(saver):
    graph = chain(saver, lambda state: {"file": random.randbytes(33 << 20)}, state=dict)
    with refused("too_large", "Keep large data in files"):
        graph.invoke({}, on(), durability="exit")
