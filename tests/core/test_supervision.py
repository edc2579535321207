"""Dismissing failures, passing on unread comments, and the queries behind the page."""

from soda_state import commands as c
from tests.support import cli, git, refused, wait_until
from tests.tasks.fixtures import double, embedded, tracker

__all__ = ["double", "embedded", "tracker"]


def failed(soda, **filters):
    return [entry.id for entry in soda.call(c.ListFailed(**filters)).entries]


def test_failures_are_dismissed_all_or_nothing_and_keep_their_receipts(soda, repo):
    for id in ("one", "two"):
        soda.send(c.BeginIteration("Too early"), id=id)
    soda.send(c.AppendMemory("Fine"), id="fine")
    assert soda.send(c.DismissFailures(["one", "fine"]), id="three").error.code == "wrong_status"
    assert failed(soda) == ["one", "two", "three"]
    assert failed(soda, before=2) == ["one"]

    cli(repo, "queue", "dismiss", "one", "three")
    soda.call(c.DismissFailures(["one"]))
    assert failed(soda) == ["two"]
    assert soda.call(c.ShowStatus()).failed == 1
    assert soda.call(c.ShowReceipt("one")).args == {"intent": "Too early"}


def test_a_lost_race_and_what_was_redone_are_routine(embedded, soda):
    task = soda.call(c.CreateTask("Wanted")).id
    soda.call(c.ClaimTask(task), actor="ann")
    soda.send(c.ClaimTask(task), actor="bob", id="lost")
    soda.send(c.ClaimTask("i-none"), actor="bob", id="typo")
    soda.send(c.ReplaceMemory("New", "stale"), actor="bob", id="stale")
    soda.call(c.ReplaceMemory("Ann's", soda.call(c.ReadMemory()).version), actor="ann")
    assert failed(soda, routine=False) == ["typo", "stale"]

    soda.call(c.ReplaceMemory("New", soda.call(c.ReadMemory()).version), actor="bob")
    assert failed(soda, routine=True) == ["lost", "stale"]
    status = soda.call(c.ShowStatus())
    assert (status.failed, status.routine_refusals) == (3, 2)


def test_a_comment_that_nobody_read_is_listed_and_passed_on(soda):
    soda.call(c.StartRun("First"))
    read, unread = (soda.call(c.AddInput(text)) for text in ("Read", "Unread"))
    pause = soda.call(c.AddInput(type="pause"))
    soda.call(c.ConsumeInputs([read.id]))
    assert soda.call(c.ListInputs(unread=True)).inputs == []
    soda.call(c.FinishRun("done"))
    assert soda.call(c.ListInputs(unread=True)).inputs == [unread]
    for other in (read, pause):
        with refused("wrong_status"):
            soda.call(c.ForwardInput(other.id))

    assert soda.call(c.ForwardInput(unread.id)).run_id is None
    soda.call(c.StartRun("Second"))
    assert [one.content for one in soda.call(c.PendingInputs()).inputs] == ["Unread"]
    assert soda.call(c.ListInputs(unread=True)).inputs == []


def test_the_board_the_graph_and_the_agents_agree_on_who_holds_what(tracker, soda):
    held, lapsed, done, _ = (
        soda.call(c.CreateTask(title)).id for title in ("Held", "Lapsed", "Done", "Free")
    )
    soda.call(c.CreateTask("Later", blocked_by=[held, done]))
    soda.call(c.CloseTask(done))
    soda.call(c.ClaimTask(held), actor="ann")
    soda.call(c.ClaimTask(lapsed, lease_seconds=0.01), actor="bob")
    soda.call(c.AppendMemory("Last"), actor="cy")
    wait_until(lambda: not soda.call(c.ShowTask(lapsed)).claimed_by)

    def board(**query):
        stages = soda.call(c.ShowTaskBoard(**query)).stages
        return {s.stage: (s.total, [(t.title, t.note) for t in s.tasks]) for s in stages if s.total}

    assert board(limit=1) == {
        "ready": (2, [("Lapsed", "the lease of bob expired")]),
        "in_progress": (1, [("Held", None)]),
        "blocked": (1, [("Later", f"waits for {held}")]),
        "closed": (1, [("Done", None)]),
    }
    assert board(offset=1)["ready"] == (2, [("Free", None)])
    assert board(text="FREE") == {"ready": (1, [("Free", None)])}
    graph = soda.call(c.ShowTaskGraph())
    assert sorted(task.title for task in graph.tasks) == ["Done", "Held", "Later"]
    bob, ann, cy, *_ = soda.call(c.ListAgents()).agents
    assert [(x.task_id, x.is_expired) for x in bob.holds + ann.holds] == [
        (lapsed, True),
        (held, False),
    ]
    assert ann.last_heard_at <= ann.holds[0].since < bob.last_heard_at
    assert (cy.actor, cy.last_kind, cy.holds) == ("cy", "memory.append", [])


def test_a_commit_is_shown_alone_or_with_all_that_its_branch_adds(soda, repo):
    git(repo, "branch", "before")
    for name in ("a.txt", "é.txt"):
        (repo / name).write_bytes(b"caf\xe9\n")
        git(repo, "add", name)
        git(repo, "commit", "--message", f"Add {name}\n\nBecause.")
    shown = soda.call(c.ShowCommit("HEAD"))
    assert (shown.message, shown.is_cut) == ("Add é.txt\n\nBecause.", False)
    assert shown.patch.endswith("+++ b/é.txt\n@@ -0,0 +1 @@\n+caf\ufffd\n")
    assert "a.txt" not in shown.patch
    assert "a.txt" in soda.call(c.ShowCommit("HEAD", base="before")).patch
    assert soda.call(c.ShowCommit("HEAD", max_bytes=4)).patch.startswith("diff\n[The rest")
    with refused("not_found"):
        soda.call(c.ShowCommit("--all"))


def test_only_a_checks_output_can_be_read(soda, repo):
    (repo / "notes.log").write_text("Not a check's")
    for path in (str(repo / "notes.log"), "../soda.db", "..", "a\0b"):
        with refused("not_found"):
            soda.call(c.ReadCheckOutput(path))
