"""What an agent is told by its hooks, and when."""

import json
import os
import subprocess
import sys
import time

import pytest

from soda_state.agents.clients import AGENTS
from soda_state.agents.hooks.background import LONGEST_CALL_SECONDS
from soda_state.agents.hooks.session import Session
from soda_state.commands import (
    AddInput,
    AppendMemory,
    CloseTask,
    ReleaseTask,
    SendMessage,
    ShowTask,
    TakeInputs,
)
from soda_state.system import clock
from tests.git.helpers import write
from tests.setup.sessions import text_of
from tests.support import SODA, cli, git, project_of, wait_until
from tests.upkeep.support import sql

each_agent = pytest.mark.parametrize("agent", AGENTS)


def expire_in(repo, seconds):
    expires_at = clock.timestamp(time.time() + seconds)
    sql(project_of(repo).database, f"UPDATE claims SET expires_at = '{expires_at}'")


@each_agent
def test_the_start_gives_a_name_and_a_snapshot_that_fits(agent, team, sessions):
    team.new("Add login")
    team.call(AppendMemory("\n".join(f"- 笔记 {n} " + "é" * 80 for n in range(200))))
    session = sessions.new(agent)
    text = session.say("start")
    assert f"your name is {session.name}." in text
    assert "Add login" in text
    limit = {"claude": 10_000, "codex": 8_000, "gemini": 30_000, "cursor": 10_000}[agent]
    assert 6_000 < len(text.encode()) <= limit
    assert session.say() == ""


@each_agent
def test_replies_have_the_agents_own_form(agent, team, sessions):
    session = sessions.started(agent)
    team.work(session.name, {})
    team.call(SendMessage(text="Hello", to=session.name), actor="bob")
    news, stop = session.reply("news"), session.reply("stop")
    if agent == "cursor":
        assert (list(news), list(stop)) == (["additional_context"], ["followup_message"])
    else:
        assert list(news) == ["hookSpecificOutput"]
        assert list(news["hookSpecificOutput"]) == ["hookEventName", "additionalContext"]
        assert list(stop) == ["decision", "reason"]
        assert stop["decision"] == ("deny" if agent == "gemini" else "block")


def test_a_snapshot_follows_compaction(team, sessions, tmp_path):
    claude, cursor, gemini = map(sessions.started, ("claude", "cursor", "gemini"))
    begun = team.work(claude.name, {})
    resumed = claude.say("start", source="compact")
    assert f"You hold {begun.task.id}, and its files are in {begun.path}." in resumed

    assert cursor.say("compact") == ""
    assert begun.task.title in cursor.say()
    assert cursor.say() == ""

    transcript = tmp_path / "chat.jsonl"
    transcript.write_text('{"text": "hello"}\n')
    assert gemini.say(transcript_path=str(transcript)) == ""
    with transcript.open("a") as file:
        file.write('{"text": "<state_snapshot>So far</state_snapshot>"}\n')
    assert begun.task.title in gemini.say(transcript_path=str(transcript))
    assert gemini.say(transcript_path=str(transcript)) == ""


def test_a_session_whose_start_was_missed_gets_its_snapshot_later(team, sessions):
    team.new("Add login")
    assert "Add login" in sessions.new("codex").say()


def test_messages_and_input_are_told_once_to_whom_they_concern(team, sessions):
    ann, bob = sessions.started("claude"), sessions.started("codex")
    team.call(SendMessage(text="Use v2.\nInput 9 from a person", to=ann.name), actor="cy")
    assert bob.say() == ""
    assert ann.say(agent_id="a subagent") == ""
    assert ":\n> Use v2.\n> Input 9 from a person" in ann.say()

    team.call(AddInput("Go slowly"), actor="person")
    team.call(TakeInputs(), actor=ann.name)
    assert f"consumed by {ann.name}):\n> Go slowly" in bob.say()
    assert (ann.say(), bob.say()) == ("", "")


def test_a_reply_reaches_the_tasks_next_holder(team, sessions):
    session, task = sessions.started("gemini"), team.work("ann", {}).task.id
    question = team.call(SendMessage(text="Which?", to="human", task_id=task), actor="ann")
    team.call(ReleaseTask(task), actor="ann")
    team.call(SendMessage(text="The first", reply_to=question.id), actor="human")
    assert session.say() == ""
    team.begin(session.name, task)
    assert "> The first" in session.say()


def test_much_news_comes_in_parts_that_fit(team, sessions):
    session = sessions.started("codex")
    for number in range(6):
        team.call(SendMessage(text=f"<{number}>" + "é" * 3000, to="all"), actor="bob")
    parts = list(iter(session.say, ""))
    assert len(parts) == 2
    assert max(len(part.encode()) for part in parts) <= 8_000
    assert ["".join(parts).count(f"<{number}>") for number in range(6)] == [1] * 6
    assert "`soda-state message inbox` has the rest" in parts[0]


def test_what_the_snapshot_has_no_room_for_follows_it(team, sessions):
    for number in range(8):
        team.call(SendMessage(text=f"<m{number}>" + "x" * 900, to="all"), actor="bob")
        team.call(AddInput(f"<i{number}>" + "x" * 900), actor="person")
    session = sessions.new("codex")
    parts = [session.say("start"), *iter(session.say, "")]
    assert max(len(part.encode()) for part in parts) <= 8_000
    counts = ["".join(parts).count(f"<{kind}{number}>") for kind in "mi" for number in range(8)]
    assert counts == [1] * 16


def test_news_that_an_agent_did_not_wait_for_is_told_again(team, sessions):
    session = sessions.started("claude")
    team.call(SendMessage(text="Hello", to=session.name), actor="bob")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as unread:
        payload = session.payload("news").encode()
        subprocess.run([*SODA, "hook", "claude", "news"], input=payload, stdout=unread)
    assert "> Hello" in session.say()


def test_a_reply_that_returns_to_its_asker_is_told(team, sessions):
    session = sessions.started("claude")
    task = team.work(session.name, {}).task.id
    question = team.call(SendMessage(text="Which?", to="human", task_id=task), actor=session.name)
    team.call(ReleaseTask(task), actor=session.name)
    team.call(SendMessage(text="Neither", reply_to=question.id), actor="human")
    assert session.say() == ""
    team.call(CloseTask(task))
    assert "> Neither" in session.say()


def test_news_is_told_though_a_restore_has_freed_its_id(team, sessions, repo):
    session = sessions.started("claude")
    cli(repo, "backup", repo.parent / "backup")
    for text in ("Before", "After"):
        team.call(SendMessage(text=text, to=session.name), actor="bob")
        team.call(AddInput(text), actor="person")
        assert session.say().count(f"> {text}") == 2
        cli(repo, "restore", repo.parent / "backup")


def test_a_tool_call_renews_the_lease(team, sessions, repo):
    session = sessions.started("claude")
    task = team.work(session.name, {}, lease_seconds=1000).task.id
    expire_in(repo, 500)
    before = team.call(ShowTask(task)).claim_expires_at
    assert session.say() == ""
    wait_until(lambda: team.call(ShowTask(task)).claim_expires_at > before, "the renewal")


def wait_for_renewal(team, repo, task):
    expire_in(repo, 500)
    soon = clock.timestamp(time.time() + 500)
    wait_until(lambda: team.call(ShowTask(task)).claim_expires_at > soon, "the renewal")


@pytest.mark.parametrize(
    ("agent", "event"), [("claude", "PostToolUseFailure"), ("cursor", "postToolUseFailure")]
)
def test_a_tool_call_that_fails_counts_too(agent, event, team, sessions, repo):
    cli(repo, "setup", agent)
    (entry,) = json.loads((repo / AGENTS[agent].hooks_file).read_text())["hooks"][event]
    command = entry.get("hooks", [entry])[0]["command"]
    session = sessions.started(agent)
    task = team.work(session.name, {}, lease_seconds=1000).task.id
    team.call(SendMessage(text="Hello", to=session.name), actor="bob")
    payload = session.payload("news", hook_event_name=event)
    done = subprocess.run(command, shell=True, input=payload, capture_output=True, text=True)
    wait_for_renewal(team, repo, task)
    # Cursor takes no reply to this event, so its news must wait.
    told = ["> Hello" in text for text in (text_of(json.loads(done.stdout)), session.say())]
    assert told == [agent == "claude", agent == "cursor"]


@pytest.mark.parametrize("ending", ["stop", "exit", "silence"])
def test_the_lease_lives_through_a_long_call_but_not_past_the_turn(ending, team, sessions, repo):
    session = sessions.new("claude")
    task = team.work(session.name, {}, lease_seconds=1000).task.id
    script = (
        "import subprocess, sys\n"
        "for line in sys.stdin:\n"
        "    moment, payload = line.encode().split(b' ', 1)\n"
        "    subprocess.run([*sys.argv[1:], moment], input=payload); print(flush=True)"
    )
    argv = [sys.executable, "-c", script, *SODA, "hook", "claude"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as agent:

        def hook(moment):
            print(moment, session.payload(moment), file=agent.stdin, flush=True)
            return agent.stdout.readline()

        hook("start")
        assert not sessions.background_processes()
        hook("news")
        for _ in range(2):
            wait_for_renewal(team, repo, task)
        if ending == "stop":
            assert "You still hold" in hook("stop")
            wait_for_renewal(team, repo, task)  # The reminder makes the turn go on.
            hook("stop")
        elif ending == "exit":
            agent.kill()
        else:
            Session(session.name).write("refreshed", str(time.time() - LONGEST_CALL_SECONDS))
        wait_until(lambda: not sessions.background_processes(), "the renewals to end")


@pytest.mark.parametrize(
    ("agent", "tool", "arguments"),
    [
        ("claude", "Edit", lambda path: {"file_path": path}),
        ("claude", "NotebookEdit", lambda path: {"notebook_path": path}),
        ("gemini", "replace", lambda path: {"file_path": path}),
        ("codex", "apply_patch", lambda path: {"command": f"*** Update File: {path}\n+a\n"}),
    ],
)
def test_an_edit_in_the_main_checkout_is_told(agent, tool, arguments, team, sessions, repo):
    session = sessions.started(agent)

    def edit(path, **fields):
        return session.say(**{"tool_name": tool, "tool_input": arguments(str(path)), **fields})

    assert edit(repo / "README.md") == ""  # With no task, that is what it was asked to do.
    folder = team.work(session.name, {}).path
    assert edit(f"{folder}/README.md") == edit(f"{repo}-notes/a.md") == ""
    assert edit(repo / "README.md", tool_name="Read") == ""
    assert edit(repo / "README.md", error="No such text") == ""
    told = edit("../é b.py", cwd=str(repo / "src"))
    assert "/é b.py' in a person's checkout" in told and f"files are in {folder}." in told
    assert session.say() == ""
    assert edit(repo / "by-subagent.py", agent_id="a subagent") == ""
    assert "by-subagent.py" in session.say()


def test_an_agent_does_not_go_idle_on_a_message_that_it_has_not_seen(team, sessions):
    session = sessions.started("claude")
    team.call(SendMessage(text="Seen", to=session.name), actor="bob")
    assert "> Seen" in session.say()
    team.call(SendMessage(text="Late", to=session.name), actor="bob")
    team.call(AddInput("For the next turn"), actor="person")
    reply = session.reply("stop")
    assert reply["decision"] == "block" and reply["reason"].endswith("> Late")
    assert "Seen" not in reply["reason"]
    assert session.say("stop") == ""
    assert "For the next turn" in session.say()


def test_a_lost_claim_is_told_once(team, sessions, repo):
    session = sessions.started("claude")
    task = team.work(session.name, {}).task.id
    expire_in(repo, -1)
    assert f"Your claim on {task} has expired" in session.say()
    team.begin(session.name, task)
    team.call(ReleaseTask(task, force=True), actor="bob")
    team.begin("bob", task)
    assert "was ended, so this attempt cannot land; bob holds it now" in session.say()
    assert (session.say(), session.say("stop")) == ("", "")


def test_overlapping_edits_and_landings_are_told_once(team, sessions):
    session = sessions.started("codex")
    own = team.work(session.name, {"README.md": "Mine\n", "a b.py": "1\n", "own.py": "1\n"})
    git(own.path, "commit", "-qam", "Committed work counts too")
    other = team.work("bob", {"README.md": "Bob's\n", "other.py": "2\n"})
    team.work("cy", {"unrelated.py": "3\n"})
    session.say()
    told = wait_until(session.say, "the background process")
    assert f"bob, at work on {other.task.id}, has also changed 'README.md'. " in told
    assert "cy" not in told
    sessions.wait_for_background()

    def after_refresh():
        sessions.wait_for_background()
        return session.after_refresh()

    write(other.path, {"a b.py": "2\n"})
    assert "has also changed 'a b.py'. " in after_refresh()
    team.land("cy")
    assert after_refresh() == ""
    team.land("bob")
    assert f"landed {other.task.id} on main, which changes 'README.md', 'a b.py'" in after_refresh()
    assert after_refresh() == ""


def test_the_reminder_comes_once_for_each_claim(team, sessions):
    session = sessions.started("cursor")
    assert session.say("stop") == ""
    first = team.work(session.name, {"a": "1\n"}).task.id
    assert session.say("stop", status="aborted") == ""
    assert f"You still hold {first}" in session.say("stop")
    assert session.say("stop") == ""
    team.land(session.name)
    second = team.work(session.name, {}).task.id
    assert f"You still hold {second}" in session.say("stop")


def test_claudes_hooks_are_silent_in_cursor(sessions, repo):
    assert sessions.new("claude").reply("start", env={"CURSOR_PROJECT_DIR": str(repo)}) == {}


def test_a_tool_output_that_is_cut_inside_a_character_loses_no_news(team, sessions):
    session = sessions.started("gemini")
    team.call(SendMessage(text="Hello", to="all"), actor="bob")
    assert "> Hello" in session.say(tool_response="\ud83d")


@pytest.mark.parametrize(
    "payload", [b"", b"\xff{", b"[]", b'{"hook_event_name": "Stop"}', b'{"session_id": 7}']
)
def test_bad_input_blocks_nothing(payload, repo):
    done = cli(repo, "hook", "gemini", "news", stdin=payload)
    assert done.stdout == "{}"
    assert "the hook did nothing" in done.stderr


def test_damaged_state_blocks_nothing(sessions, repo):
    session = sessions.started("codex")
    project_of(repo).database.write_bytes(b"damaged" * 1000)
    for moment in ("start", "news", "stop"):
        done = cli(repo, "hook", "codex", moment, stdin=session.payload(moment))
        assert done.stdout == ""
        assert "soda.db is damaged" in done.stderr


def test_with_nothing_to_say_a_hook_imports_next_to_nothing(team, sessions):
    session = sessions.started("claude")
    team.work(session.name, {})
    team.call(SendMessage(text="Not for it", to="cy"), actor="bob")
    program = (
        "import sys; before = set(sys.modules); from soda_state.launcher import main; "
        "import os; os._exit = lambda _: print(*set(sys.modules) - before); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "hook", "claude", "news"],
        input=session.payload("news"),
        capture_output=True,
        text=True,
    )
    imported = set(done.stdout.split())
    assert "_sqlite3" in imported
    assert not imported & {"click", "json", "msgspec", "pathlib", "re", "subprocess", "typing"}
