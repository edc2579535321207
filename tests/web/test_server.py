"""The process: its token, its log, and how it starts and stops."""

import os
import pty
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from soda_state.commands import ListInputs, StartRun, WaitForQueue
from soda_state.errors import Rejected
from soda_state.system.files import FileLock
from soda_state.web.security import SecurityMiddleware
from soda_state.web.tokens import Access, Tokens
from tests.support import SODA, cli, project_of, refused, wait_until
from tests.web.support import INPUT_TOKEN, TOKEN, TOKENS, bearer, caller_of, refusal, stream


def test_a_token_is_made_once_and_kept_private(tmp_path):
    made = Tokens(tmp_path / "new")
    assert len(made.full) > 40
    assert stat.S_IMODE(made.file.stat().st_mode) == 0o600
    assert Tokens(tmp_path / "new").full == made.full != Tokens(tmp_path / "other").full


def test_a_token_file_may_be_written_by_hand(tmp_path, monkeypatch):
    monkeypatch.setenv("SODA_WEB_TOKEN", "")  # As compose passes a variable that is not set.
    (tmp_path / "web-token").write_text("mine\r\n", encoding="utf-8-sig")
    tokens = Tokens(tmp_path)
    assert tokens.access_of("bearer mine") is Access.FULL
    assert stat.S_IMODE(tokens.file.stat().st_mode) == 0o600
    with refused("unauthorized"):
        tokens.access_of("Bearer ")


@pytest.mark.parametrize(("full", "limited"), [("same", "same"), ("two words", ""), ("a", "é")])
def test_tokens_that_cannot_work_are_refused_and_not_shown(tmp_path, monkeypatch, full, limited):
    monkeypatch.setenv("SODA_WEB_TOKEN", full)
    monkeypatch.setenv("SODA_WEB_INPUT_TOKEN", limited)
    with refused("invalid", "SODA_WEB_") as caught:
        Tokens(tmp_path)
    assert "two words" not in caught.value.message


def test_git_hooks_cannot_inherit_the_tokens(tmp_path, monkeypatch):
    for name, token in TOKENS.items():
        monkeypatch.setenv(name, token)
    assert Tokens(tmp_path).full == TOKEN
    assert not TOKENS.keys() & os.environ.keys()


@pytest.mark.parametrize("name", ["*", "", "a.example,b.example"])
def test_allow_host_takes_one_exact_name(name):
    with pytest.raises(Rejected, match="--allow-host"):
        SecurityMiddleware(None, None, host="127.0.0.1", allowed=[name])


def test_a_terminal_is_shown_a_link_that_signs_in(soda_home):
    ours, theirs = pty.openpty()
    argv = [*SODA, "web", "--port=0"]
    with subprocess.Popen(argv, stdout=theirs, stderr=subprocess.DEVNULL) as web:
        os.close(theirs)
        try:
            with open(ours) as terminal:
                line = terminal.readline()
        finally:
            web.kill()
    assert line.startswith("Open http://127.0.0.1:")
    assert line.endswith("/#token=" + (soda_home / "web-token").read_text())


def test_no_token_reaches_the_log_or_a_pipe(start, client, soda_home, capfd):
    server = start("web", "--port=0", env={"SODA_WEB_INPUT_TOKEN": INPUT_TOKEN})
    server.wait_for("web.started")
    token = (soda_home / "web-token").read_text().strip()
    with caller_of(server, token) as http:
        http.post("/projects/demo/input.add", json={"content": "Private words"})
        http.get("/projects", headers=bearer(INPUT_TOKEN))
        http.get(f"/projects/{token}/events?token={token}", headers={"Authorization": token})
    assert server.stop() == 0
    assert [event["error"] for event in server.logged("web.refused")] == [
        "forbidden",
        "unauthorized",
    ]
    assert server.logged("web.command", kind="input.add", status="applied")
    printed = capfd.readouterr().out
    assert str(soda_home / "web-token") in printed
    for secret in (token, INPUT_TOKEN, "Private words"):
        assert secret not in f"{printed}{server.events}{server.noise}"


def test_sigterm_ends_streams_and_waits_cleanly_and_loses_no_command(start, client, repo):
    client.call(StartRun("Build it"))
    server = start("web", "--port=0", env=TOKENS)
    with (
        closing(FileLock(project_of(repo).writer_lock)) as stalled_writer,
        stalled_writer,
        caller_of(server) as http,
        stream(http) as blocks,
        ThreadPoolExecutor(1) as thread,
    ):
        path = "/projects/demo/input.add?timeout=3600"
        call = thread.submit(http.post, path, json={"content": "Kept"})
        wait_until(lambda: http.post("/projects/demo/queue.list").json()["result"]["depth"])
        assert server.stop() == 0
        assert list(blocks) == [{"id": "1"}]
        assert refusal(call.result()) == (202, "still_queued")
    assert [event["event"] for event in server.events] == [
        "web.started",
        "web.command",
        "web.stopped",
    ]
    client.call(WaitForQueue())
    assert [one.content for one in client.call(ListInputs()).inputs] == ["Kept"]


def test_a_port_in_use_is_explained(http, tmp_path):
    done = cli(tmp_path, "web", "--port", http.base_url.port, env=TOKENS, status=1)
    assert "Choose another --host or --port" in done.stderr
