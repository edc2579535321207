"""How the processes of a check are stopped."""

import signal
from contextlib import closing

import pytest

from soda_state.system import processes
from soda_state.system.files import FileLock
from tests.support import refused, wait_until


@pytest.fixture(params=[signal.default_int_handler, signal.SIG_IGN], ids=["plain", "background"])
def any_caller(request):
    before = signal.signal(signal.SIGINT, request.param)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_check_that_ends_on_sigint_needs_no_other_signal(team, any_caller, monkeypatch):
    sent, send = [], processes._signal
    monkeypatch.setattr(processes, "_signal", lambda pid, n: sent.append(n) or send(pid, n))
    team.set(check_command="exec sleep 600", check_timeout_seconds=0.2)
    team.work("ann", {"a": ""})
    with refused("check_failed", "stopped after"):
        team.land("ann")
    assert set(sent) - {0} == {signal.SIGINT}


def test_a_check_that_is_slow_to_stop_ends_with_its_caller(team, tmp_path):
    trap = f"trap 'touch {tmp_path}/interrupted' INT"
    hold = f"exec 9>{tmp_path}/held; flock 9; touch {tmp_path}/started"
    team.set(check_command=f"{trap}; {hold}; while :; do sleep 1; done")
    team.work("ann", {"a": ""})
    caller = team.start_landing("ann")
    wait_until((tmp_path / "started").exists, "the check")
    caller.send_signal(signal.SIGINT)
    wait_until((tmp_path / "interrupted").exists, "the check to be asked to stop")
    caller.kill()
    with closing(FileLock(tmp_path / "held")) as held:
        wait_until(lambda: held.acquire(wait=False), "the check to end")


def test_what_a_check_leaves_running_is_killed(team, tmp_path):
    team.set(check_command=f"exec 9>{tmp_path}/held; flock 9; sleep 600 &")
    team.work("ann", {"a": ""})
    team.land("ann")
    with closing(FileLock(tmp_path / "held")) as held:
        wait_until(lambda: held.acquire(wait=False), "the job to end")
