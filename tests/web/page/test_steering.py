"""Buttons do what they say, once."""

from playwright.sync_api import expect

from soda_state import commands as c
from tests.support import git
from tests.web.page.support import button, link, panel, view


def told(client):
    return [(one.type, one.content, one.actor) for one in client.call(c.ListInputs()).inputs]


def test_the_keyboard_steers_and_the_run_is_left_to_the_agents(page, client):
    client.call(c.StartRun("Build it"))
    expect(button(page, "Pause")).to_be_enabled()
    outcome = panel(page, "Input").get_by_role("status").first
    page.get_by_label("Message").fill("Use the stub")
    page.get_by_label("Your name").fill("super")
    page.keyboard.press("Enter")
    page.keyboard.type("visor")
    page.get_by_label("Message").press("Control+Enter")
    expect(outcome).to_have_text("Sent.")
    page.keyboard.type("Lunch")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(outcome).to_contain_text("asked to pause")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(outcome).to_contain_text("asked to resume")
    page.once("dialog", lambda dialog: dialog.dismiss())
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    page.once("dialog", lambda dialog: dialog.accept())
    page.keyboard.press("Enter")
    expect(outcome).to_contain_text("asked to abort")

    said = [("comment", "Use the stub"), ("pause", "Lunch"), ("resume", ""), ("abort", "")]
    assert told(client) == [(*one, "supervisor") for one in said]
    assert client.call(c.ShowRun()).status == "running"
    client.call(c.TakeInputs())
    expect(panel(page, "Input").locator("li").first).to_contain_text("taken up by agent")


def test_input_is_sent_once_to_the_run_on_show_and_never_lost(page, client):
    def lose_the_answer(route):
        if "input.add" not in route.request.post_data:
            return route.continue_()
        route.fetch()
        return route.abort()

    old = client.call(c.StartRun("The old run")).id
    box = panel(page, "Input")
    page.route("**/call?*", lose_the_answer)
    page.get_by_label("Message").fill("Once")
    button(page, "Comment").click()
    expect(box).to_contain_text("safe to send this again")
    page.unroute_all(behavior="wait")
    button(page, "Comment").click()
    expect(box).to_contain_text("Sent.")

    client.call(c.FinishRun("done"))
    client.call(c.StartRun("The new run"))
    expect(box.locator("li")).to_contain_text("never read")
    button(box, "Pass it on").click()
    expect(box.locator("li")).to_contain_text("waiting for an agent")

    page.get_by_label("Run to show").select_option(old)
    page.reload()
    expect(panel(page, "Run").locator("summary")).to_have_text("The old run")
    for name in ("Pause", "Resume", "Abort"):
        expect(button(page, name)).to_be_disabled()
    page.go_back()
    expect(panel(page, "Run").locator("summary")).to_have_text("The new run")
    button(page, "Pause").hover()
    for click_count in (1, 2):  # A double click, whose first half has been answered.
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        expect(box).to_contain_text("asked to pause")
    assert [one.type for one in client.call(c.PendingInputs()).inputs] == ["comment", "pause"]


def test_questions_are_answered_and_an_agent_is_written_to(page, client):
    for question in ("Which currency?", "May I drop the column?"):
        client.call(c.SendMessage(question, "human"), actor="ann")
    expect(page).to_have_title("(2) demo · soda-state")
    page.get_by_label("Reply to ann").last.fill("No")
    client.call(c.SendMessage("Euros", reply_to=1), actor="another person")
    expect(page).to_have_title("(1) demo · soda-state")
    expect(page.get_by_label("Reply to ann")).to_have_count(1)
    page.keyboard.type(", keep it")
    page.keyboard.press("Control+Enter")
    expect(panel(page, "Questions")).to_be_hidden()
    expect(page).to_have_title("demo · soda-state")

    button(page, "Write to ann").press("Enter")
    page.keyboard.type("Thank you")
    page.keyboard.press("Control+Enter")
    expect(panel(page, "Input")).to_contain_text("Sent to ann.")
    inbox = client.call(c.ReadInbox(), actor="ann").messages
    assert [(m.text, m.reply_to) for m in inbox[1:]] == [("No, keep it", 2), ("Thank you", None)]
    client.call(c.AckMessages([inbox[-1].id]), actor="ann")
    view(page, "Messages")
    expect(panel(page, "Messages").locator("li")).to_contain_text(["read by ann", "not read yet"])


def test_failures_are_read_retried_and_dismissed(page, client, repo):
    hook = repo / ".git/hooks/pre-commit"
    hook.write_text(f"#!/bin/sh\nyes 'ok {'.' * 60}' | head -26\necho FAILED test_sum\nexit 1\n")
    hook.chmod(0o755)
    (repo / "sum.py").touch()
    git(repo, "add", "sum.py")
    task = client.call(c.CreateTask("Wanted")).id
    for actor in ("ann", "bob"):
        client.send(c.ClaimTask(task), actor=actor)
    client.send(c.CommitFiles("Add the sum", paths=["sum.py"]))
    for intent in ("Earlier", "Later"):
        client.send(c.BeginIteration(intent))
    client.call(c.StartRun("Build it"))

    failed = panel(page, "Failed commands")
    expect(link(page, "demo")).to_contain_text("3 failed")
    expect(failed.locator("li").last.locator("summary")).to_contain_text("FAILED test_sum")
    link(failed, "details").first.click()
    expect(panel(page, "Command")).to_contain_text('"intent": "Later"')
    link(page, "Close").click()
    button(failed, "Retry iteration.begin").first.hover()
    for click_count in (1, 2):  # By the second, another Retry is under the pointer.
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        expect(failed.locator("li")).to_have_count(2)
        expect(failed.get_by_role("status")).to_contain_text("iteration.begin was applied")
    button(failed, "Retry git.commit").click()
    expect(failed.get_by_role("status")).to_contain_text("The retry of git.commit")
    expect(failed.get_by_role("status")).to_contain_text("too.")
    assert [one.intent for one in client.call(c.ListIterations()).iterations] == ["Later"]

    expect(failed.locator("li").first).to_contain_text("git.commit")
    for left, kind in ((1, "git.commit"), (0, "iteration.begin")):
        button(failed, f"Dismiss {kind}").click()
        expect(failed.locator("li")).to_have_count(left)
    expect(link(page, "demo")).to_have_text("demo")
    button(failed, "1 routine refusal").click()
    expect(failed.locator("li")).to_contain_text("is claimed by ann")


def test_with_no_worker_the_backlog_is_shown_and_can_be_applied(page, client):
    for _ in range(3):
        client.submit(c.AddInput("Waiting"))
    page.reload()
    queue = panel(page, "Queue")
    expect(queue.locator("dd").first).to_have_text("3")
    button(queue, "Apply now").click()
    expect(queue.locator(".depth rect title")).to_have_text([f"input.add: {n}" for n in (3, 2, 1)])
    expect(queue.locator("dd").first).to_have_text("0")
