"""The real command, against a provider on loopback. It starts slowly, so each run checks a lot."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from typing import TypedDict

import pytest

from soda_state import SodaSaver
from soda_state.commands import AppendMemory, ClearThread, ListThreads, ReadMemory, ShowThread
from soda_state.contrib.chat.environment import Environment
from soda_state.contrib.chat.kimi import Kimi
from soda_state.contrib.langgraph.store.database import checkpoints_path
from soda_state.system.processes import interruptible
from tests.crashes.scenarios.threads import step
from tests.support import ROOT, SODA, cli, project_of, refused
from tests.threads.graphs import chain, on

SLASH_COMMANDS = ("/session-clear", "/memory-clear", "/reset")


class Chat:
    """A running chat, with its output and its errors as one text."""

    def __init__(self, process):
        self.process = process
        self.greeting = self.read_to("Ctrl-D\n")

    def type(self, line):
        self.process.stdin.write(f"{line}\n".encode(errors="surrogateescape"))

    def read_to(self, end):
        text = b""
        while not text.endswith(end.encode()):
            more = self.process.stdout.read(1)
            assert more, f"it ended before {end!r}: {text.decode()}"
            text += more
        return text.decode()

    def say(self, line):
        """All the output that a line causes. An unknown command marks the end of it."""
        self.type(f"{line}\n/exi")
        end = "error: There is no command /exi. Did you mean '/exit'?\n"
        return self.read_to(end).removesuffix(end)


@contextmanager
def chatting(folder, argv=(*SODA, "chat"), **env):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    argv = interruptible(argv)
    with subprocess.Popen(argv, cwd=folder, env=os.environ | env, bufsize=0, **pipes) as process:
        try:
            yield Chat(process)
            if process.poll() is None:
                assert (process.communicate()[0], process.returncode) == (b"", 0)
        finally:
            process.kill()


def test_the_example_meets_the_specifications_checks(tmp_path, provider):
    shutil.copy(ROOT / "examples" / "chat" / "main.py", tmp_path)
    subprocess.run([sys.executable, "-m", "py_compile", "main.py"], cwd=tmp_path, check=True)

    def main(thread):
        return chatting(tmp_path, ["python3", "main.py"], MEMCLI_THREAD_ID=thread)

    with main("one") as chat:
        assert chat.greeting.startswith("Thread one: restored 0 messages.\n")
        assert all(command in chat.greeting for command in SLASH_COMMANDS)
        assert chat.say("My name is Zoë") == "kimi> re: My name is Zoë\n"
        assert (tmp_path / "data" / "checkpoints.sqlite").is_file()
        chat.process.kill()
        chat.process.wait()

    with main("two") as other, main("one") as chat:
        other.say("Who am I?")
        assert provider.heard() == ["Who am I?"]

        assert chat.greeting.startswith("Thread one: restored 2 messages.\n")
        chat.say("Who am I?")
        assert provider.requests[-1]["messages"] == [
            {"role": "user", "content": "My name is Zoë"},
            {"role": "assistant", "content": "re: My name is Zoë"},
            {"role": "user", "content": "Who am I?"},
        ]

        assert [chat.say("/session-clear") for _ in range(3)] == ["Thread one is cleared.\n"] * 3
        assert "no thread 'one'" in cli(tmp_path, "thread", "show", "one", status=1).stderr
        chat.say("And now?")
        assert provider.heard() == ["And now?"]
        other.say("And now?")
        assert provider.heard() == ["Who am I?", "re: Who am I?", "And now?"]


def test_a_session_from_env_file_to_reset(repo, soda, provider, monkeypatch):
    monkeypatch.delenv("MOONSHOT_API_KEY")
    (repo / ".env").write_text("MOONSHOT_API_KEY=sk-from-file\n")
    (repo / "sub").mkdir()
    (repo / "sub" / ".env").write_text("MOONSHOT_API_KEY=sk-wrong\nMOONSHOT_MODEL=wrong\n")
    soda.call(AppendMemory("Long-term"))
    with chatting(repo / "sub", OPENAI_ORG_ID="not-for-kimi") as chat:
        assert chat.greeting.startswith("Thread default-thread: ")
        chat.type("slowly")
        assert chat.read_to("re: ") == "kimi> re: "  # Before the provider has finished.
        provider.may_finish.set()
        chat.read_to("slowly\n")
        request = provider.requests[-1]
        assert (request["path"], request["model"]) == ("/v1/chat/completions", "kimi-k2.6")
        assert (request["stream"], request["thinking"]) == (True, {"type": "disabled"})
        assert request["headers"]["authorization"] == "Bearer sk-from-file"
        assert "not-for-kimi" not in str(request)

        assert chat.say("/tmp \x1b[2J \udcff") == "kimi> re: /tmp \\x1b[2J \ufffd\n"
        assert chat.say("  ") == ""
        for _ in range(2):
            assert "no long-term memory" in chat.say("/memory-clear")
        assert len(soda.call(ShowThread("default-thread")).values["messages"]) == 4
        for _ in range(2):
            assert "is cleared.\nThe chat has no long-term memory" in chat.say("/reset")
        assert soda.call(ListThreads()).threads == []
        chat.type("/exit\nnever sent")
    assert len(provider.requests) == 2
    assert soda.call(ReadMemory()).text == "Long-term\n"


def test_a_turn_that_fails_gives_advice_and_is_forgotten(repo, soda, provider):
    with chatting(repo) as chat:
        chat.say("hello")
        for fault, advice in {
            "HTTP 401": "Check MOONSHOT_API_KEY",
            "HTTP 404": "Check MOONSHOT_MODEL",
            "HTTP 429": "Wait a moment",
            "HTTP 503": "Send it again",
            "hang up": "Check the network",
            "break off": "cut short",
            "garble": "send it again",
        }.items():
            shown = chat.say(fault)
            assert "error: Kimi did not answer" in shown and advice in shown
            assert "sk-test-key" not in shown

        chat.type("slowly, to be stopped")
        chat.read_to("kimi> re: ")
        chat.process.send_signal(signal.SIGINT)
        chat.read_to("Stopped.\n")
        chat.say("halves")
        chat.say("there?")
        assert provider.heard() == ["hello", "re: hello", "halves", "re: 😀\ufffdhalves", "there?"]

        chat.type("slowly")
        chat.read_to("kimi> re: ")
        soda.call(ClearThread("default-thread"))
        provider.may_finish.set()
        assert "was cleared meanwhile, so this turn was not saved" in chat.say("")

        with SodaSaver.open(repo) as saver:
            other = chain(saver, lambda state: state, state=TypedDict("Other", {"messages": list}))
            other.invoke({"messages": [7]}, on("default-thread"))
        assert "choose a new MEMCLI_THREAD_ID" in chat.say("hello")


def test_a_missing_key_fails_each_turn_and_nothing_else(repo, provider, tmp_path):
    (tmp_path / ".env").write_text("MOONSHOT_API_KEY=sk-of-the-folder-above\n")
    with chatting(repo, MOONSHOT_API_KEY="") as chat:
        for _ in range(2):
            assert f"MOONSHOT_API_KEY is not set. Put it in {repo / '.env'}" in chat.say("hello")
        assert "is cleared" in chat.say("/session-clear")
    assert provider.requests == []


def test_damage_is_left_in_place_and_the_chat_goes_on_empty(repo, soda, provider):
    store = checkpoints_path(project_of(repo))
    soda.call(step(1, thread="default-thread"))
    soda.close()
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        db.execute("UPDATE checkpoints SET content = 'rubbish'")
    whole = store.read_bytes()
    store.write_bytes(rubbish := b"rubbish" * 1000)

    with chatting(repo) as chat:
        warning, greeting, *_ = chat.greeting.splitlines()
        assert warning.startswith("warning: This thread cannot be loaded, so it goes on empty.")
        assert str(store) in warning and greeting.endswith("restored 0 messages.")
        for _ in range(2):
            answer, error = chat.say("hello").splitlines()
            assert answer == "kimi> re: hello" and provider.heard() == ["hello"]
            assert error.startswith(f"error: This turn was not saved. {store} is damaged")
        assert f"error: {store} is damaged" in chat.say("/session-clear")
        assert store.read_bytes() == rubbish

        store.write_bytes(whole)  # Now only the thread's latest checkpoint is damaged.
        assert chat.say("one") == "kimi> re: one\n"
        chat.say("two")
        assert provider.heard() == ["one", "re: one", "two"]
    with closing(sqlite3.connect(store)) as db:
        assert db.execute("SELECT id FROM checkpoints WHERE content = 'rubbish'").fetchall()


@pytest.mark.parametrize("missing", ["langgraph", "dotenv"])
def test_a_missing_extra_fails_at_once_with_the_install_command(repo, tmp_path, missing):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules[{missing!r}] = None")
    done = cli(repo, "chat", stdin="hello\n", env={"PYTHONPATH": str(tmp_path)}, status=1)
    assert done.stdout == "" and 'pip install ".[chat]"' in done.stderr


def test_an_env_file_in_utf_16_is_refused(repo):
    (repo / ".env").write_text("MEMCLI_THREAD_ID=wide\n", "utf-16")
    with refused("bad_file", "not UTF-8"):
        Environment(repo)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_named_env_file_replaces_the_projects_and_real_variables_win(repo, monkeypatch, encoding):
    (repo / ".env").write_text("MOONSHOT_THINKING=enabled\n")
    named = (
        'MEMCLI_THREAD_ID="Zoë 1"\r\nexport MOONSHOT_MODEL=kimi-next\r\nMOONSHOT_API_KEY=sk-file'
    )
    (repo / "named.env").write_bytes(named.encode(encoding))
    monkeypatch.setenv("MEMCLI_ENV_PATH", str(repo / "named.env"))
    found = Environment(repo)
    assert (found.thread, found.model) == ("Zoë 1", "kimi-next")
    assert (found.api_key, found.thinking) == ("sk-test-key", "disabled")
    assert "MOONSHOT_MODEL" not in os.environ


def test_bad_settings_are_named(repo, monkeypatch):
    (repo / ".env").mkdir()
    monkeypatch.setenv("MOONSHOT_THINKING", "yes")
    with refused("invalid", "MOONSHOT_THINKING"):
        Environment(repo)
    monkeypatch.setenv("MEMCLI_ENV_PATH", str(repo / "absent.env"))
    with refused("bad_file", "absent.env"):
        Environment(repo)


@pytest.mark.parametrize(("model", "refusals"), [("kimi-k2.7-code", 0), ("thinker", 1)])
def test_a_model_that_must_think_is_not_asked_to_stop(repo, provider, monkeypatch, model, refusals):
    monkeypatch.setenv("MOONSHOT_MODEL", model)
    kimi = Kimi(Environment(repo))
    for _ in range(2):
        assert "".join(kimi.reply([{"role": "user", "content": "hi"}])) == "re: hi"
    assert ["thinking" in sent for sent in provider.requests] == [True] * refusals + [False] * 2
