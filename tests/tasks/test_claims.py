"""Claims and leases, on every tracker."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from soda_state import Client
from soda_state.client import client as client_module
from soda_state.commands import (
    BlockTask,
    Claim,
    ClaimTask,
    CloseTask,
    CreateTask,
    ListTasks,
    ReadWorkState,
    ReleaseTask,
    RenewClaim,
    ShowTask,
    UpdateTask,
)
from soda_state.errors import Rejected
from soda_state.testing import immediate_client
from tests.support import cli, refused

pytestmark = pytest.mark.usefixtures("tracker")

NOTHING = Claim(None, None, None)
AN_INSTANT = 0.00001  # Over before the next request can be made.


def test_the_most_urgent_ready_task_is_handed_out_first(soda, new):
    root = new("Root", priority=0)
    old = new("Old", parent=root)
    new("Waiting", parent=root, priority=0, blocked_by=[old])
    new("Young", parent=root)
    new("Urgent", parent=root, priority=1)
    new("Outside", priority=3)
    claimed = [soda.call(ClaimTask(root=root), actor=actor) for actor in "abcd"]
    assert [claim.task.title for claim in claimed[:3]] == ["Urgent", "Old", "Young"]
    assert claimed[3] == NOTHING
    assert soda.call(ClaimTask()).task.title == "Outside"
    first = claimed[0]
    assert (first.task.status, first.task.claimed_by) == ("in_progress", "a")
    assert first.task.claim_expires_at == first.expires_at
    assert soda.call(ListTasks(claimed_by="a")).tasks == [first.task]
    assert soda.call(ReadWorkState(root)).ready == []


def test_a_parent_is_handed_out_only_once_its_children_are_closed(soda, new):
    parent = new(priority=0)
    child = new(parent=parent)
    with refused("wrong_status", child):
        soda.call(ClaimTask(parent))
    assert soda.call(ClaimTask()).task.id == child
    assert soda.call(ClaimTask(), actor="other") == NOTHING
    assert soda.call(CloseTask(child)).claimed_by is None
    assert soda.call(ClaimTask(root=parent)) == NOTHING
    assert soda.call(ClaimTask()).task.id == parent


def test_a_task_that_is_not_ready_cannot_be_claimed_by_name(soda, new):
    first = new()
    second = new(blocked_by=[first])
    with refused("wrong_status"):
        soda.call(ClaimTask(second))
    with refused("invalid", "not under"):
        soda.call(ClaimTask(first, root=second))
    soda.call(CloseTask(first))
    with refused("wrong_status", "is closed"):
        soda.call(ClaimTask(first))


def test_an_actor_gets_its_claim_back_unless_it_asks_for_another(soda, new):
    first, second, third = new(), new(), new()
    claim = soda.call(ClaimTask())
    assert soda.call(ClaimTask()) == soda.call(ClaimTask(first)) == claim
    longer = soda.call(ClaimTask(lease_seconds=9000))
    assert longer.claim_id == claim.claim_id
    assert longer.expires_at > claim.expires_at
    assert soda.call(ClaimTask(third)).task.id == third
    assert soda.call(ClaimTask(another=True)).task.id == second


def test_a_claim_needs_an_actor(repo, soda_home):
    with immediate_client(repo, actor=None, home=soda_home) as soda, refused("invalid", "actor"):
        soda.call(ClaimTask())


def test_others_cannot_act_on_a_claimed_task(soda, new):
    task = new()
    claim = soda.call(ClaimTask(), actor="holder")
    for command in (
        ClaimTask(task),
        CloseTask(task, "Mine"),
        RenewClaim(task),
        ReleaseTask(task, "Mine"),
        BlockTask(task, "Mine"),
        UpdateTask(task, status="open"),
    ):
        with refused("conflict", "claimed by holder", Rejected):
            soda.call(command)
    assert soda.call(ShowTask(task)).comments == []
    assert soda.call(UpdateTask(task, priority=0)).claimed_by == "holder"
    assert soda.call(CloseTask(task, claim_id=claim.claim_id)).status == "closed"
    assert soda.call(CloseTask(task, claim_id=claim.claim_id)).status == "closed"


def test_an_expired_lease_frees_the_task_and_a_late_close_is_refused(soda, new):
    task = new()
    old = soda.call(ClaimTask(lease_seconds=AN_INSTANT), actor="slow")

    def late_comer_is_refused():
        for command in CloseTask(task, "Late"), CloseTask(task, claim_id=old.claim_id):
            with refused("lease_expired", kind=Rejected):
                soda.call(command, actor="slow")
        with refused("lease_expired"):
            soda.call(RenewClaim(task), actor="slow")

    (ready,) = soda.call(ReadWorkState()).ready
    assert (ready.id, ready.claimed_by) == (task, None)
    late_comer_is_refused()
    assert soda.call(ClaimTask(), actor="quick").task.claimed_by == "quick"
    late_comer_is_refused()
    with refused("lease_expired"):
        soda.call(ReleaseTask(task), actor="slow")
    soda.call(CloseTask(task, "In time"), actor="quick")
    late_comer_is_refused()
    assert [comment.text for comment in soda.call(ShowTask(task)).comments] == ["In time"]


def test_an_old_claim_id_is_refused_though_its_actor_has_claimed_again(soda, new):
    task = new()
    old = soda.call(ClaimTask(lease_seconds=AN_INSTANT))
    assert soda.call(ClaimTask()).claim_id != old.claim_id
    with refused("lease_expired"):
        soda.call(CloseTask(task, claim_id=old.claim_id))
    assert soda.call(CloseTask(task)).status == "closed"


def test_a_lease_is_renewed_and_released(soda, new):
    task = new()
    with refused("wrong_status", "no claim"):
        soda.call(RenewClaim(task))
    claim = soda.call(ClaimTask(lease_seconds=600))
    renewed = soda.call(RenewClaim(task))
    assert renewed.claim_id == claim.claim_id
    assert claim.expires_at < renewed.expires_at < soda.call(RenewClaim(task, 9000)).expires_at
    released = soda.call(ReleaseTask(task, "Out of my depth"))
    assert (released.status, released.claimed_by) == ("open", None)
    with pytest.warns(UserWarning, match="Nothing was released"):
        assert soda.call(ReleaseTask(task)) == released
    soda.call(ClaimTask(lease_seconds=AN_INSTANT), actor="next")
    assert soda.call(ReleaseTask(task), actor="next").status == "open"


def sent_ago(soda, monkeypatch, seconds, command, actor):
    """The result of a command that waited so long in the queue."""
    make = client_module.seal

    def backdated(*args, **kwargs):
        envelope = make(*args, **kwargs)
        envelope.accepted_at -= seconds
        return envelope

    with monkeypatch.context() as patch:
        patch.setattr(client_module, "seal", backdated)
        return soda.call(command, actor=actor)


def test_claims_that_waited_are_live_when_granted(soda, new, monkeypatch):
    tasks = [new(), new(), new()]
    claims = [
        sent_ago(soda, monkeypatch, waited, ClaimTask(lease_seconds=60), f"agent-{waited}")
        for waited in (900, 600, 300)
    ]
    assert [claim.task.id for claim in claims] == tasks
    assert soda.call(ReadWorkState()).ready == []


@pytest.mark.parametrize("again", [lambda task: RenewClaim(task, 60), lambda task: ClaimTask()])
def test_a_holder_whose_command_waited_keeps_its_claim(soda, new, monkeypatch, again):
    task = new()
    first = soda.call(ClaimTask(lease_seconds=AN_INSTANT), actor="holder")
    second = sent_ago(soda, monkeypatch, 600, again(task), "holder")
    assert second.claim_id == first.claim_id and second.expires_at > first.expires_at
    assert sent_ago(soda, monkeypatch, 600, CloseTask(task), "holder").status == "closed"


def test_a_renewal_that_waited_is_refused_once_another_has_the_task(soda, new, monkeypatch):
    task = new()
    soda.call(ClaimTask(lease_seconds=AN_INSTANT), actor="slow")
    soda.call(ClaimTask(), actor="quick")
    with refused("lease_expired"):
        sent_ago(soda, monkeypatch, 600, RenewClaim(task), "slow")


def test_claims_follow_changes_of_urgency(soda, new):
    first, second, third = new(), new(), new()
    assert soda.call(ClaimTask()).task.id == first
    soda.call(CloseTask(first))
    soda.call(UpdateTask(third, priority=0))
    assert soda.call(ClaimTask(), actor="a").task.id == third
    soda.call(UpdateTask(first, status="open"))
    assert [soda.call(ClaimTask(), actor=actor).task.id for actor in "bc"] == [first, second]


def test_force_takes_a_claim_away(soda, new):
    task = new()
    soda.call(ClaimTask(), actor="stuck")
    assert soda.call(ReleaseTask(task, force=True)).status == "open"
    with refused("lease_expired"):
        soda.call(CloseTask(task), actor="stuck")
    assert soda.call(CloseTask(task, force=True), actor="stuck").status == "closed"


def test_blocking_a_task_ends_its_claim(soda, new):
    first, second = new(), new()
    soda.call(ClaimTask())
    assert soda.call(BlockTask(first, "Needs a key")).claimed_by is None
    assert soda.call(ClaimTask()).task.id == second


def test_a_task_set_in_progress_by_hand_is_not_handed_out(soda, new):
    task = new()
    soda.call(ClaimTask(lease_seconds=AN_INSTANT), actor="gone")
    soda.call(UpdateTask(task, status="in_progress"), actor="person")
    assert soda.call(ClaimTask()) == NOTHING


def test_expiry_is_checked_as_of_when_a_command_was_accepted(client, monkeypatch):
    task = client.call(CreateTask("Queued for long")).id
    client.call(ClaimTask(lease_seconds=600))
    ticket = client.submit(CloseTask(task))
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    assert ticket.result().status == "closed"


@pytest.mark.parametrize("by_name", [False, True])
def test_of_sixteen_concurrent_claims_exactly_one_wins(client, repo, by_name):
    task = client.call(CreateTask("The prize")).id

    def race(number):
        with Client.open(repo, actor=f"racer-{number}", timeout=120) as racer:
            return racer.send(ClaimTask(task if by_name else None))

    with ThreadPoolExecutor(16) as pool:
        receipts = list(pool.map(race, range(16)))
    (won,) = (r.result["task"] for r in receipts if r.result and r.result["task"])
    assert [r.error.code for r in receipts if r.error] == ["conflict"] * (15 if by_name else 0)
    assert client.call(ShowTask(task)).claimed_by == won["claimed_by"]


def test_a_task_is_worked_on_from_the_command_line(soda, repo, new):
    task = new("Schema", description="Tables and indexes")
    assert "Tables and indexes" in cli(repo, "task", "claim", "--actor=me").stdout
    message = "- done\n\n2020-01-01 00:00:00Z  human\n" + "long " * 50 + "end"
    cli(repo, "task", "close", task, "--message-file=-", "--actor=me", stdin=message)
    shown = cli(repo, "task", "show", task).stdout
    assert shown.startswith(f"{task}  P2  Schema  [closed]\n")
    assert "Z  me\n    - done\n\n    2020-01-01 00:00:00Z  human\n    long " in shown
    assert shown.endswith("long end\n")
