"""Each driver replays what its real program printed, at the versions in docs/drivers.md.

The programs talked to a scripted model, whose every reply took 1,000 tokens in and 50 out. A
`.log.jsonl` file has the lines about tokens from the program's own log of that session.
"""

import json
import os
import re
import time
import tomllib
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import pytest

from soda_state import Rejected
from soda_state.fleet.drivers import DRIVERS, named
from soda_state.fleet.drivers.base import SERVER_COMMAND, Brief, Resume, Usage, check_commands
from soda_state.fleet.drivers.command import Command

RECORDINGS = Path(__file__).parent / "recordings"
DOLLARS_PER_REPLY = {"claude": 0.00424, "opencode": 0.00321}
LOGS = {
    "codex": ".codex/sessions/2026/12/29/rollout-2026-12-29T17-25-44-{id}.jsonl",
    "gemini": ".gemini/tmp/slot-1/chats/session-2026-12-29T17-26-{id:.8}.jsonl",
}

each_driver = pytest.mark.parametrize("name", DRIVERS)


@pytest.fixture
def brief(tmp_path, monkeypatch):
    for name in ("CODEX_HOME", "GEMINI_CLI_HOME", "OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT"):
        monkeypatch.delenv(name, raising=False)
    return Brief(
        prompt="Write hello.txt.",
        actor="slot-1",
        task_id="i-1",
        worktree=tmp_path / "worktree",
        scratch=tmp_path / "scratch",
        check="make lint && make test",
    )


def lines_of(name, case):
    return (RECORDINGS / name / f"{case}.txt").read_text(encoding="utf-8").splitlines()


def session_of(name, case):
    return re.search(r'"(session_id|thread_id|sessionID)":"(.+?)"', str(lines_of(name, case)))[2]


def log_path(name, case):
    path = Path.home() / LOGS[name].format(id=session_of(name, case))
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def read(name, brief, lines):
    reader = named(name).reader(brief)
    for line in lines:
        reader.feed(line)
    return reader


def replay(name, case, brief):
    if (log := RECORDINGS / name / f"{case}.log.jsonl").exists():
        log_path(name, case).write_bytes(log.read_bytes())
    return read(name, brief, lines_of(name, case))


def usage_of(name, replies):
    price = DOLLARS_PER_REPLY.get(name)
    return Usage(1000 * replies, 50 * replies, price and pytest.approx(price * replies))


def everything_in(launch):
    return "\n".join([*launch.argv, *launch.env.values(), *launch.files.values()])


@each_driver
def test_a_finish(name, brief):
    reader = replay(name, "finish", brief)
    ending = reader.end(0)

    assert (ending.outcome, ending.last_words) == ("done", "I wrote hello.txt.")
    assert reader.session_id == session_of(name, "finish")
    assert reader.usage == usage_of(name, replies=4)
    assert not reader.should_stop


@each_driver
def test_done_needs_both_the_closing_event_and_the_exit_code(name, brief):
    assert replay(name, "finish", brief).end(1).outcome == "crash"
    assert read(name, brief, lines_of(name, "finish")[:-1]).end(0).outcome == "crash"


@each_driver
def test_a_resume_counts_only_its_own_share(name, brief):
    first = replay(name, "finish", brief)
    resumed = replace(brief, resume=Resume(first.session_id, first.usage))
    reader = replay(name, "resume", resumed)

    assert first.session_id in named(name).launch(resumed).argv
    assert reader.end(0).outcome == "done"
    assert reader.session_id == first.session_id
    assert reader.usage == usage_of(name, replies=2)


@pytest.mark.parametrize("name", LOGS)
def test_a_resume_that_is_killed_counts_only_its_own_share(name, brief):
    first = replay(name, "finish", brief)
    log_path(name, "resume").write_bytes((RECORDINGS / name / "resume.log.jsonl").read_bytes())
    resumed = replace(brief, resume=Resume(first.session_id, first.usage))

    assert read(name, resumed, lines_of(name, "resume")[:-1]).usage == usage_of(name, replies=2)


@each_driver
def test_a_killed_agent_has_its_usage_and_its_last_activity(name, brief):
    reader = replay(name, "kill", brief)

    # Claude Code gives its output and its dollars only at the end.
    assert reader.usage == (Usage(2000, 2) if name == "claude" else usage_of(name, replies=2))
    assert "sh check.sh" in reader.activity
    assert reader.end(-9).outcome == "crash"


@pytest.mark.parametrize("name", LOGS)
def test_a_log_is_followed_as_it_grows(name, brief):
    reader = read(name, brief, lines_of(name, "kill"))
    first, rest = (RECORDINGS / name / "kill.log.jsonl").read_bytes().split(b"\n", 1)
    with log_path(name, "kill").open("wb", buffering=0) as log:
        log.write(b"\xff not JSON\n" + first[:30])
        reader.feed("")
        assert reader.usage == Usage()

        log.write(first[30:] + b"\n")
        reader.feed("")
        assert reader.usage == usage_of(name, replies=1)

        log.write(rest)
        reader.end(-9)
        assert reader.usage == usage_of(name, replies=2)


def test_claude_reports_dollars_when_it_is_interrupted_or_out_of_budget(brief):
    interrupted = replay("claude", "interrupt", brief)

    assert interrupted.end(0).outcome == "crash"
    assert interrupted.usage == usage_of("claude", replies=2)
    assert replay("claude", "budget", brief).usage == usage_of("claude", replies=3)


@pytest.mark.parametrize(
    ("name", "case", "exit_code", "outcome", "words"),
    [
        ("claude", "quota", 1, "quota", "rate limit"),
        ("claude", "subscription_quota", 1, "quota", "5-hour limit"),
        ("claude", "bad_login", 1, "bad_login", "Invalid API key"),
        ("claude", "no_login", 1, "bad_login", "Not logged in"),
        ("claude", "outage", 1, "outage", "Overloaded"),
        ("claude", "offline", 1, "outage", "Connection refused"),
        ("claude", "budget", 1, "crash", "maximum budget"),
        ("claude", "unknown_session", 1, "crash", "No conversation found"),
        ("codex", "quota", 1, "quota", "usage limit"),
        ("codex", "rate_limit", 1, "quota", "Too Many Requests"),
        ("codex", "bad_login", 1, "bad_login", "Incorrect API key"),
        ("codex", "no_login", 1, "bad_login", "Missing environment variable"),
        ("codex", "outage", 1, "outage", "Service unavailable"),
        ("codex", "unknown_session", 1, "crash", "no rollout found"),
        ("gemini", "quota", 173, "quota", "daily quota"),
        ("gemini", "bad_login", 144, "bad_login", "API key not valid"),
        ("gemini", "no_login", 41, "bad_login", "GEMINI_API_KEY"),
        ("gemini", "outage", 247, "outage", "overloaded"),
        ("gemini", "offline", 1, "outage", "fetch failed"),
        ("gemini", "unknown_session", 42, "crash", "Invalid session"),
        ("opencode", "bad_login", 1, "bad_login", "invalid x-api-key"),
        ("opencode", "offline", 1, "outage", "Cannot connect"),
    ],
)
def test_a_failure_is_told_by_its_cause(name, case, exit_code, outcome, words, brief):
    reader = replay(name, case, brief)
    ending = reader.end(exit_code)

    assert ending.outcome == outcome
    assert words in ending.last_words
    assert not reader.should_stop


@pytest.mark.parametrize(
    ("name", "case", "outcome"),
    [
        ("claude", "bad_login_retried", "bad_login"),
        ("codex", "offline", "outage"),
        ("opencode", "quota", "quota"),
    ],
)
def test_a_program_that_would_go_on_waiting_is_stopped(name, case, outcome, brief):
    reader = replay(name, case, brief)
    assert reader.should_stop

    reader.feed(lines_of("claude", "interrupt")[-1])
    assert reader.end(-9).outcome == outcome


@each_driver
def test_what_was_used_before_a_quota_counts(name, brief):
    assert replay(name, "quota", brief).usage == usage_of(name, replies=1)


def test_reset_times(brief):
    def resets_at(name, old, new):
        lines = [line.replace(old, new) for line in lines_of(name, "quota")]
        return read(name, brief, lines).end(1).resets_at

    assert replay("claude", "subscription_quota", brief).end(1).resets_at == 1798572358
    assert replay("claude", "quota", brief).end(1).resets_at is None

    first_day = date.today()
    reset = datetime.fromtimestamp(replay("codex", "quota", brief).end(1).resets_at)
    assert (reset.hour, reset.minute) == (19, 27)
    assert first_day <= reset.date() <= date.today()
    later = resets_at("codex", "7:26 PM", "Jan 2nd, 2027 12:05 AM")
    assert later == datetime(2027, 1, 2, 0, 6).timestamp()

    before = time.time()
    reset = resets_at("gemini", "on this model.", "Your quota will reset after 2h3m4s.")
    assert before <= reset - 7384 <= time.time()
    assert replay("gemini", "quota", brief).end(173).resets_at is None


@each_driver
def test_an_agents_talk_of_quotas_is_no_quota(name, brief):
    talk = "status 429: You hit your usage limit, waiting for network. Quota exceeded."
    lines = [line.replace("check passed", talk) for line in lines_of(name, "finish")]
    reader = read(name, brief, [line.replace("I wrote hello.txt.", talk) for line in lines])

    assert reader.end(0).outcome == "done"
    assert reader.end(1).outcome == "crash"


def spoiled(value):
    """Each way to put a value of the wrong kind somewhere in an event."""
    yield from (None, [], {}, "x", 7, float("inf"))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from ({**value, key: other} for other in spoiled(inner))
    elif isinstance(value, list) and value:
        yield from ([other] for other in spoiled(value[0]))


@each_driver
def test_lines_that_cannot_be_read_are_passed_over(name, brief):
    noise = ["", "{", '{"type": 3}', "[1]", "null", "\0\x1b[31m", '{"a":' * 100_000]
    lines = [one for line in lines_of(name, "finish") for one in (*noise, line[:-5], line)]
    reader = read(name, brief, [*lines, *noise])

    assert reader.end(0).last_words == "I wrote hello.txt."
    assert reader.usage == usage_of(name, replies=4)


@each_driver
def test_an_event_of_another_shape_leaves_a_sound_reader(name, brief):
    lines = [line for case in ("finish", "quota", "bad_login") for line in lines_of(name, case)]
    for event in (json.loads(line) for line in lines if line.startswith("{")):
        for other in spoiled(event):
            reader = read(name, brief, [json.dumps(other)])

            assert isinstance(reader.end(1).last_words, str)
            assert 0 <= (reader.usage.dollars or 0) < float("inf")


@each_driver
def test_a_session_id_cannot_pass_for_an_option(name, brief):
    lines = [line.replace(session_of(name, "kill"), "--yolo") for line in lines_of(name, "kill")]

    assert read(name, brief, lines).session_id is None


@pytest.mark.parametrize(
    "driver", [*DRIVERS.values(), Command(["agent"])], ids=lambda one: one.name
)
def test_the_prompt_goes_to_standard_input_alone(driver, brief):
    prompt = "--help $(reboot) 'é\"\n" * 100_000
    launch = driver.launch(replace(brief, prompt=prompt, extra_args=("--model", "m")))

    assert launch.stdin == prompt
    assert "reboot" not in everything_in(launch)
    assert "--model\nm" in everything_in(launch)
    assert (launch.env["SODA_ACTOR"], launch.env["SODA_TASK_ID"]) == ("slot-1", "i-1")


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("claude", "bypassPermissions"),
        ("codex", "--dangerously-bypass-approvals-and-sandbox"),
        ("gemini", "yolo"),
        ("opencode", "--auto"),
    ],
)
def test_approvals_are_lifted_only_when_asked(name, flag, brief):
    driver, asked = named(name), replace(brief, skip_approvals=True)

    assert flag not in driver.launch(brief).argv
    assert flag in driver.launch(asked).argv
    assert "without approval" not in driver.permissions(brief)
    assert "without approval" in driver.permissions(asked)


@each_driver
def test_each_session_gets_our_server_from_files_in_its_scratch_folder(name, brief):
    launch = named(name).launch(brief)

    assert SERVER_COMMAND[0] in everything_in(launch)
    assert all(path.is_relative_to(brief.scratch) for path in (*launch.files, *launch.links))


@pytest.mark.parametrize(
    "check", [None, "", "pytest *", "a; b", "a) Bash(rm", "a &&", "$X", "a\nb"]
)
def test_only_a_plain_check_is_allowed_in_the_shell(check, brief):
    assert check_commands(brief) == ["make lint", "make test"]
    assert check_commands(replace(brief, check=check)) == []


def test_codex_passes_variables_to_our_server_by_name(brief, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", "/a/secret/place")
    argv = named("codex").launch(brief).argv
    config = tomllib.loads("\n".join(arg for arg in argv if arg.startswith("mcp_servers.")))

    names = config["mcp_servers"]["soda-state"]["env_vars"]
    assert {"JAVA_HOME", "SODA_ACTOR", "SODA_HOME"} <= set(names)
    assert "/a/secret/place" not in " ".join(argv)


def test_gemini_keeps_the_persons_login_extensions_and_policies(brief):
    own = Path.home() / ".gemini"
    kept = ["oauth_creds.json", "settings.json", "extensions/theirs/a.json", "policies/a.toml"]
    for name in kept:
        (own / name).parent.mkdir(parents=True, exist_ok=True)
        (own / name).write_text(name)
    launch = named("gemini").launch(brief)
    launch.write_files()
    lent = Path(launch.env["GEMINI_CLI_HOME"]) / ".gemini"

    assert [(lent / name).read_text() for name in kept] == kept
    assert (lent / "tmp").samefile(own / "tmp")
    assert os.listdir(own / "extensions") == ["theirs"]
    assert os.listdir(own / "policies") == ["a.toml"]
    assert not (lent / "policies/a.toml").is_symlink()


def test_opencode_leaves_the_persons_own_variable_alone(brief, monkeypatch):
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", "{}")
    launch = named("opencode").launch(brief)

    assert "OPENCODE_CONFIG_CONTENT" not in launch.env
    config = json.loads(launch.files[Path(launch.env["OPENCODE_CONFIG"])])
    assert config["permission"]["bash"] == {
        "*": "ask",
        "make lint *": "allow",
        "make test *": "allow",
    }

    monkeypatch.setenv("OPENCODE_CONFIG", "theirs.json")
    with pytest.raises(Rejected, match="both are set"):
        named("opencode").permissions(brief)


@pytest.mark.parametrize(
    ("code", "outcome"), [(0, "done"), (75, "quota"), (1, "crash"), (-9, "crash")]
)
def test_a_command_answers_by_its_exit_code(code, outcome, brief):
    reader = Command(["agent"]).reader(brief)
    for line in ("First.", "", "Last."):
        reader.feed(line)
    ending = reader.end(code)

    assert (ending.outcome, ending.last_words) == (outcome, "First.\nLast.")


def test_a_commands_path_is_meant_from_where_the_fleet_starts(brief):
    assert Command(["./agent.sh", "x"]).launch(brief).argv == (f"{Path.cwd()}/agent.sh", "x")


def test_an_unknown_driver_is_refused_with_the_choices():
    with pytest.raises(Rejected, match="claude, codex, gemini, opencode"):
        named("cursor")
