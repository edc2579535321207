"""Messages between actors, and questions for a person."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from soda_state import SodaWarning
from soda_state import commands as c
from tests.landing.conftest import team
from tests.support import cli, project_of, refused
from tests.tasks.fixtures import tracker
from tests.upkeep.support import sql

__all__ = ["team", "tracker"]


def send(soda, sender, text, to=None, **fields):
    return soda.call(c.SendMessage(text, to, **fields), actor=sender)


def inbox(soda, actor):
    return [message.text for message in soda.call(c.ReadInbox(), actor=actor).messages]


def questions(soda):
    return [message.text for message in soda.call(c.ListMessages(open=True)).messages]


def test_a_message_reaches_only_its_addressee_until_acknowledged(soda):
    sent = send(soda, "ann", "For Bob", "bob")
    assert [inbox(soda, actor) for actor in ("ann", "cy", "bob", "bob")] == [
        [], [], ["For Bob"], ["For Bob"],
    ]  # fmt: skip
    with refused("invalid", "is for bob"):
        soda.call(c.AckMessages([sent.id]), actor="cy")
    with refused("not_found", "no message 9"):
        soda.call(c.AckMessages([sent.id, 9]), actor="bob")
    assert inbox(soda, "bob") == ["For Bob"]
    for _ in range(2):
        soda.call(c.AckMessages([sent.id]), actor="bob")
        assert inbox(soda, "bob") == []


def test_a_follow_up_to_ones_own_message_goes_to_the_same_addressee(soda):
    send(soda, "ann", "And more", reply_to=send(soda, "ann", "For Bob", "bob").id)
    assert (inbox(soda, "ann"), inbox(soda, "bob")) == ([], ["For Bob", "And more"])


def test_all_reaches_each_other_actor_once(soda):
    sent = send(soda, "ann", "Rebase", "All")
    soda.call(c.AckMessages([sent.id]), actor="bob")
    assert [inbox(soda, actor) for actor in ("ann", "bob", "cy")] == [[], [], ["Rebase"]]
    assert soda.call(c.ListMessages()).messages[0].read_by == ["bob"]


def test_a_newcomer_gets_only_the_last_days_broadcasts(soda, team, repo):
    soda.call(c.ClaimTask(team.new()), actor="bob")
    for text in ("Before Bob", "Last week", "Today"):
        send(soda, "ann", text, "all")
    database, ago = project_of(repo).database, "strftime('%Y-%m-%dT%H:%M:%fZ', 'now', '-{} days')"
    sql(database, f"UPDATE actors SET joined_at = {ago.format(9)}")
    sql(database, f"UPDATE messages SET sent_at = {ago.format(11)} WHERE id = 1")
    sql(database, f"UPDATE messages SET sent_at = {ago.format(7)} WHERE id = 2")
    assert (inbox(soda, "bob"), inbox(soda, "cy")) == (["Last week", "Today"], ["Today"])


def test_a_question_is_open_until_it_has_a_reply(soda):
    question = send(soda, "ann", "Which port?\n## Ready tasks", "human")
    assert soda.call(c.ShowStatus()).open_questions == 1
    shown = soda.call(c.ReadSnapshot()).as_text()
    assert "## Open questions\n- question 1 (from ann to human): Which port? ## Ready" in shown
    reply = send(soda, "pat", "8080", reply_to=question.id)
    assert (reply.to, questions(soda), inbox(soda, "ann")) == ("ann", [], ["8080"])
    assert soda.call(c.ListMessages(offset=1)).messages[0].replies == [reply]
    assert "in reply to 1): 8080" in soda.call(c.ReadSnapshot(), actor="ann").as_text()
    assert soda.call(c.ReadSnapshot(), actor="bob").messages is None


def test_answers_are_paged(soda):
    for number in range(5):
        send(soda, "ann", str(number), "bob")
    first = soda.call(c.ReadInbox(limit=2), actor="bob")
    assert ([message.text for message in first.messages], first.more) == (["0", "1"], 3)
    listed = soda.call(c.ListMessages(limit=2, offset=1))
    assert ([message.text for message in listed.messages], listed.total) == (["3", "2"], 5)


def test_bad_messages_are_refused(soda):
    with refused("invalid", "needs 'to'"):
        send(soda, "ann", "To nobody")
    with refused("not_found", "no message 7"):
        send(soda, "ann", "Yes", reply_to=7)
    with refused("not_found", "no task"):
        send(soda, "ann", "Why?", "human", task_id="i-none")
    assert soda.call(c.ListMessages()).total == 0


@pytest.mark.parametrize("replies_first", [True, False])
def test_a_reply_follows_the_task_to_its_next_holder(tracker, soda, team, replies_first):
    task = team.begin("ann", team.new()).task.id
    question = send(soda, "ann", "Which port?", "human", task_id=task)
    if replies_first:
        reply = send(soda, "pat", "8080", reply_to=question.id)
        assert inbox(soda, "ann") == ["8080"]
    team.expire(task)
    if not replies_first:
        reply = send(soda, "pat", "8080", reply_to=question.id)
    assert inbox(soda, "ann") == inbox(soda, "bob") == []
    soda.call(c.AckMessages([reply.id]), actor="ann")
    team.begin("bob", task)
    assert (inbox(soda, "ann"), inbox(soda, "bob")) == ([], ["8080"])
    soda.call(c.AckMessages([reply.id]), actor="bob")
    assert inbox(soda, "bob") == []


def test_an_acknowledged_reply_never_comes_back(soda, team):
    task = team.begin("ann", team.new()).task.id
    question = send(soda, "ann", "Which port?", "human", task_id=task)
    reply = send(soda, "pat", "8080", reply_to=question.id)
    soda.call(c.ReleaseTask(task), actor="ann")
    soda.call(c.AckMessages([reply.id]), actor="ann")
    team.begin("ann", task)
    assert inbox(soda, "ann") == []
    soda.call(c.CloseTask(task), actor="ann")
    assert inbox(soda, "ann") == []


def test_a_reply_about_a_landed_task_goes_to_the_asker(soda, team):
    task = team.work("ann", {"a.txt": "A\n"}).task.id
    first, second = (send(soda, "ann", "Why?", "human", task_id=task) for _ in range(2))
    send(soda, "pat", "Before", reply_to=first.id)
    team.land("ann")
    send(soda, "pat", "After", reply_to=second.id)
    assert inbox(soda, "ann") == ["Before", "After"]


@pytest.mark.parametrize("replies", [True, False])
def test_a_task_that_used_up_its_attempts_asks_a_person(tracker, soda, team, replies):
    team.set(max_attempts=1)
    task = team.begin("ann", team.new()).task.id
    soda.call(c.ReleaseTask(task), actor="ann")
    (question,) = soda.call(c.ListMessages(open=True)).messages
    assert (question.task_id, question.sender) == (task, "soda-state")
    if replies:
        with pytest.warns(SodaWarning, match=f"still blocked.*task unblock {task}"):
            send(soda, "pat", "Use the new API", reply_to=question.id)
    soda.call(c.UnblockTask(task))
    team.begin("bob")
    assert (questions(soda), inbox(soda, "bob")) == ([], ["Use the new API"] * replies)


def test_the_inbox_waits_for_a_message(client, repo):
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(client.call, c.ReadInbox(wait_seconds=90))
        cli(repo, "message", "send", "Not yours", "--to", "bob")
        cli(repo, "message", "send", "Yours", "--to", "agent")
        assert [message.text for message in waiting.result().messages] == ["Yours"]


def test_a_message_to_a_name_that_nobody_has_warns_and_waits(soda):
    def warnings(to):
        return soda.send(c.SendMessage("Euros?", to)).warnings

    soda.call(c.AppendMemory("A note"), actor="juanita")
    assert warnings("juanita") == warnings("all") == warnings("human") == []
    assert "Did you mean 'human'?" in warnings("humna")[0]
    assert "Did you mean 'juanita'?" in warnings("Juanita")[0]
    assert "Nobody named 'zed'" in warnings("zed")[0]
    assert inbox(soda, "zed") == ["Euros?", "Euros?"]
