"""What a night leaves for a person, and the means to deal with each thing."""

import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from soda_state import Client
from soda_state import commands as c
from soda_state.db import publications
from tests.fleet.crew import crew
from tests.support import ROOT, git, project_of
from tests.web.page.support import PHONE, button, link, need, panel, press, size_of, start_polling

pytestmark = pytest.mark.slow

__all__ = ["crew"]


def test_a_reply_being_typed_outlives_others_answers(page, client):
    expect(panel(page, "Needs you")).to_contain_text("Nothing, for now")
    for question in ("Which currency?", "May I drop the column?", "Which port?"):
        client.call(c.SendMessage(question, "human"), actor="ann")
    expect(page).to_have_title("(3) demo · soda-state")
    need(page, "port").get_by_label("Reply to ann").fill("Eighty")
    need(page, "column").get_by_label("Reply to ann").fill("No")
    for id, answer in enumerate(("Euros", "Yes", "Any"), 1):
        client.call(c.SendMessage(answer, reply_to=id), actor="bob")
    expect(need(page, "bob has answered")).to_contain_text(["answered: Yes", "answered: Any"])
    expect(page).to_have_title("demo · soda-state")
    page.keyboard.type(", keep it")
    page.reload()
    need(page, "column").get_by_label("Reply to ann").press("Control+Enter")
    expect(need(page, "question")).to_have_count(1)
    button(page, "Discard").click()
    expect(need(page, "question")).to_have_count(0)
    inbox = client.call(c.ReadInbox(), actor="ann").messages
    assert [(one.text, one.reply_to) for one in inbox[3:]] == [("No, keep it", 2)]


def test_answering_a_question_from_nobody_opens_no_other(page, repo):
    with Client.open(repo) as nobody:
        nobody.call(c.SendMessage("Which currency?", "human"))
        expect(need(page, "currency").locator(".hint")).not_to_be_empty()
        page.get_by_label("Reply to the question").fill("Euros")
        press(page, "Control+Enter")
        expect(panel(page, "Needs you")).to_contain_text("The reply was sent")
        assert nobody.call(c.ListAttention()).items == []


def test_each_item_has_its_action(page, team, repo):
    team.set(max_attempts=1)
    team.call(c.StartRun("The night"))
    lost = [team.work(name, {name: "\n"}).task.id for name in ("x", "y")]
    for name in ("x", "y"):
        team.land(name)
    git(repo, "reset", "--hard", "HEAD~2")
    spent = team.begin("ann", team.new()).task.id
    team.call(c.ReleaseTask(spent), actor="ann")
    team.call(c.LimitRun(max_cost=1))
    team.call(c.RecordOutput("executor", "Dear", cost=1.5))
    team.call(c.NoteQuota("claude", "Claude is out of quota.", 600))
    team.call(c.SendMessage("Which currency?", "human"), actor="bob")

    needs = panel(page, "Needs you")
    names = ["6", *["left the target"] * 2, "limit reached", "quota", "question"]
    expect(needs.locator(".badge")).to_have_text(names)
    expect(page).to_have_title("(6) demo · soda-state")
    expect(need(page, "Claude")).to_contain_text("use another provider")
    button(needs, "1 more").click()
    page.get_by_label(f"Advice on {spent}").fill("Use the new API")
    press(page, "Tab", "Enter")
    expect(needs).to_contain_text("Unblocked.")
    assert team.begin("bob", spent).task.id == spent
    assert team.call(c.ReadInbox(), actor="bob").messages[0].text == "Use the new API"

    button(need(page, lost[0]), "Reopen").click()
    button(need(page, lost[1]), "Dismiss").click()
    expect(needs).to_contain_text("Dismissed.")
    assert [team.status(id) for id in lost] == ["open", "closed"]

    expect(panel(page, "Fleet")).to_contain_text("$1.50 of $1.00")
    page.get_by_label("New budget, in dollars").fill("2.5")
    press(page, "Enter")
    expect(panel(page, "Fleet")).to_contain_text("$1.50 of $2.50")
    expect(needs).to_contain_text("Raised.")
    team.call(c.LimitRun(max_seconds=0.001))
    page.get_by_label("Hours from now").fill("2")
    press(page, "Enter")
    expect(needs.locator(".badge")).to_have_text(["2", "quota", "question"])
    budget = team.call(c.ShowBudget())
    assert (budget.max_cost, budget.max_seconds) == (2.5, 7200)


def test_the_pull_request_is_linked(page, client, repo):
    run, head = client.call(c.StartRun("The night")), git(repo, "rev-parse", "HEAD").strip()
    fleet, url = panel(page, "Fleet"), "https://forge.example/acme/demo/pulls/7"

    def publish(url):
        made = c.Publication("origin", "main", "fleet/night", head, url, run.started_at, run.id)
        with closing(sqlite3.connect(project_of(repo).database)) as db, db:
            publications.put(db, made)
        page.reload()
        expect(fleet).to_contain_text(url)

    publish(url)
    expect(link(fleet, url)).to_have_attribute("href", url)
    expect(fleet).to_contain_text(f"{head[:7]} on origin/fleet/night for main")
    publish("javascript:alert(1)")
    expect(link(fleet, "javascript")).to_have_count(0)


def test_a_task_has_its_questions_and_its_attempt_s_transcript(page, team, repo):
    task = team.begin("ann", team.new("Greet")).task.id
    path = project_of(repo).folder / "outputs/fleet/session.log"
    path.parent.mkdir(parents=True)
    path.write_bytes((ROOT / "tests/fleet/recordings/claude/finish.txt").read_bytes())
    team.call(c.RecordOutput("claude", "done", str(path)), actor="ann")
    team.call(c.RecordOutput("executor", "No session"), actor="ann")
    team.call(c.SendMessage("In which language?", "human", task), actor="ann")
    link(need(page, "language"), "Greet").click()
    page.get_by_label("Reply to ann").fill("Welsh")
    press(page, "Control+Enter")
    expect(panel(page, "Task").locator(".answer")).to_contain_text("Welsh")
    link(panel(page, "Attempts"), "transcript").click()
    expect(page.locator("[data-kind=call]")).to_contain_text(["sh check.sh"])
    expect(page.locator("[data-kind=said]").last).to_contain_text("I wrote hello.txt.")
    expect(panel(page, "Output")).not_to_contain_text('{"type"')


def test_a_fleet_is_watched_paused_and_resumed_from_a_phone(served_page, crew):
    page, fleet = served_page, panel(served_page, "Fleet")
    page.set_viewport_size(PHONE)
    script = 'echo spend 0.25 1200; echo Reading the ledger; [ "$n" = 2 ] || hang; work'
    task = crew.task(script, "Add refunds")
    crew.start("-n", 2, "--budget", 20, "--watch")
    crew.wait_for_hang(task)
    expect(fleet).to_contain_text("$0.25 of $20.00")
    start_polling(page)
    expect(fleet).to_contain_text("1 of 2 slots at work")
    expect(fleet.locator("li").filter(has_text="working")).to_contain_text(f"{task} Add refunds")
    assert size_of(page)[0] == PHONE["width"]

    button(page, "Pause").click()
    expect(link(page.get_by_role("group", name="Ready"), "Add refunds")).to_be_visible()
    assert crew.agents_alive() == []
    button(page, "Resume").click()
    expect(link(page.get_by_role("group", name="Closed"), "Add refunds")).to_be_visible()
    assert f"{task}.txt" in crew.landed_files()
