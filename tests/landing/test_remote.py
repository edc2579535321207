"""Landing for callers that come over HTTP or the relay."""

import os
import signal

import pytest

from soda_state import commands as c
from soda_state.client import remote_callers
from soda_state.queue.message import seal
from tests.git.helpers import tip, write
from tests.relay.conftest import broker, connect, project, remote, serve  # noqa: F401
from tests.support import project_of, refused, wait_until
from tests.web.support import TOKENS, caller_of, refusal

SECRET = {"DEPLOY_KEY": "a secret of the server"}


def test_over_http(embedded, team, gate, repo, start, tmp_path):
    team.set(
        check_command=f"env >> {tmp_path}/env; {gate.command}",
        worktree_setup_command=f"env >> {tmp_path}/env",
    )
    task = team.new()
    with caller_of(start("web", "--port=0", env=TOKENS | SECRET)) as http:

        def post(kind, seconds=60, **headers):
            url = f"/projects/demo/{kind}?actor=ann&timeout={seconds}"
            return http.post(url, headers=headers)

        assert refusal(post("task.begin")) == (403, "local_only")
        team.set(remote_landing="true")
        write(post("task.begin").json()["result"]["path"], {"a": ""})
        once = {"Idempotency-Key": "once"}
        assert post("task.land", 0, **once).json()["error"]["code"] == "still_queued"
        gate.wait_for("a")
        assert post("task.landing_queue").json()["result"]["landings"][0]["task_id"] == task
        gate.open()
        assert post("task.land", **once).json()["result"]["commit"] == tip(repo)
    assert (team.status(task), gate.seen()) == ("closed", ["a"])
    seen = (tmp_path / "env").read_text()
    assert "SODA_WORKTREE" in seen
    assert [value for value in (TOKENS | SECRET).values() if value in seen] == []


def test_over_the_relay(embedded, team, gate, repo, remote, serve, monkeypatch):  # noqa: F811
    monkeypatch.setenv(*next(iter(SECRET.items())))
    team.set(check_command=f'test -z "$DEPLOY_KEY" || exit 1; {gate.command}')
    with serve():
        with refused("local_only", "remote_landing"):
            remote.call(c.BeginTask())
        team.set(remote_landing="true")
        remote.submit(c.CreateTask("Sent just before"))
        write(remote.call(c.BeginTask()).path, {"a": ""})
        with refused("invalid", "a caller that waits"):
            remote.submit(c.LandTask()).result()
        with refused("still_queued"):
            remote.call(c.LandTask(), id="once", timeout=0)
        gate.wait_for("a")
        assert remote.call(c.RecordOutput("executor", "Not held up")).task_id
    with serve():
        gate.open()
        assert remote.call(c.LandTask(), id="once").commit == tip(repo)
        assert remote.call(c.RevertTask(by_actor="far")).task.status == "open"


@pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")
def test_children_are_limited_and_one_that_dies_ends_in_a_receipt(
    embedded, team, gate, repo, tmp_path, monkeypatch
):
    monkeypatch.setattr(remote_callers, "MAX_CHILDREN", 1)
    team.set(remote_landing="true", check_command=f"echo $PPID > {tmp_path}/pid; {gate.command}")
    team.work("ann", {"a": ""})
    callers, landing = (
        remote_callers.RemoteCallers(project_of(repo)),
        seal(c.LandTask(), "x", "ann"),
    )
    result = callers.start(landing)
    assert callers.start(landing) is result
    with refused("backlog_full"):
        callers.start(seal(c.BeginTask(), None, "bob"))
    gate.wait_for("a")
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    wait_until(result.done, "the receipt")
    assert (result.result().error.code, team.landed()) == ("abandoned", [])
