"""Buttons do what they say, once."""

import pytest
from playwright.sync_api import expect

from soda_state import commands as c
from tests.git.helpers import write
from tests.landing.helpers import Gate
from tests.support import git
from tests.web.page.support import button, column, link, need, panel, press, view

pytestmark = pytest.mark.slow


def told(client):
    return [(one.type, one.content, one.actor) for one in client.call(c.ListInputs()).inputs]


def test_the_keyboard_steers_the_run(page, client):
    client.call(c.StartRun("Build it"))
    client.call(c.CreateTask("Wanted"))
    expect(button(page, "Pause")).to_be_enabled()
    expect(button(page, "Resume")).to_be_disabled()
    outcome = panel(page, "Input").get_by_role("status").first
    page.get_by_label("Message").fill("Use the stub")
    page.get_by_label("Your name").fill("super")
    page.keyboard.press("Enter")
    page.keyboard.type("visor")
    page.get_by_label("Message").press("Control+Enter")
    expect(outcome).to_have_text("Sent.")
    page.keyboard.type("Lunch")
    press(page, "Tab", "Tab", "Enter", "Enter")
    expect(outcome).to_have_text("Paused.")
    press(page, "Enter")
    assert client.call(c.ShowRun()).status == "paused"
    assert client.call(c.BeginTask()).reason == "paused"
    press(page, "Tab", "Enter", "Enter")
    expect(outcome).to_have_text("Resumed.")
    assert client.call(c.ShowRun()).status == "running"

    client.call(c.AddInput(type="pause"))
    expect(panel(page, "Run")).to_contain_text("asked to pause")
    expect(button(page, "Resume")).to_be_enabled()
    press(page, "Enter")
    expect(panel(page, "Run")).not_to_contain_text("asked to pause")
    client.call(c.TakeInputs())
    expect(panel(page, "Input").locator("li").first).to_contain_text("taken up by agent")

    expect(button(page, "Abort")).to_be_enabled()
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Tab", "Enter")
    expect(button(page, "Abort")).to_be_enabled()
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Enter")
    expect(outcome).to_have_text("Aborted.")
    assert client.call(c.ListRuns()).runs[0].status == "aborted"
    assert client.call(c.BeginTask()).task is None

    said = [("comment", "Use the stub"), ("pause", "Lunch"), ("resume", "")]
    said = [(*one, "supervisor") for one in [*said, ("resume", ""), ("abort", "")]]
    assert told(client) == [*said[:3], ("pause", "", "agent"), *said[3:]]
    assert client.call(c.ListFailed()).entries == []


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
    page.reload()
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
        expect(box).to_contain_text("Paused.")
    assert [one.type for one in client.call(c.PendingInputs()).inputs] == ["comment", "pause"]


def test_an_agent_is_written_to_and_its_replies_need_the_reader(page, client):
    client.call(c.ClaimTask(client.call(c.CreateTask("Held")).id), actor="ann")
    button(page, "Write to ann").press("Enter")
    for text in ("Thank you", "Go on"):
        page.keyboard.type(text)
        page.keyboard.press("Control+Enter")
        expect(page.get_by_label("Message")).to_have_value("")
        expect(button(page, "Send")).to_be_enabled()
    expect(panel(page, "Input")).to_contain_text("Sent to ann.")
    inbox = client.call(c.ReadInbox(), actor="ann").messages
    assert [message.text for message in inbox] == ["Thank you", "Go on"]
    client.call(c.AckMessages([inbox[-1].id]), actor="ann")
    view(page, "Messages")
    expect(panel(page, "Messages").locator("li")).to_contain_text(["read by ann", "not read yet"])

    for message in inbox:
        client.call(c.SendMessage(f"Noted: {message.text}", reply_to=message.id), actor="ann")
    expect(page).to_have_title("(2) demo · soda-state")
    view(page, "Overview")
    expect(need(page, "Noted: Go on")).to_contain_text("goes to ann")
    button(need(page, "Noted: Thank you"), "Mark read").click()
    expect(need(page, "Noted")).to_have_count(1)
    page.get_by_label("Reply to ann").fill("Good")
    button(page, "Reply").click()
    expect(page).to_have_title("demo · soda-state")
    assert client.call(c.ReadInbox(), actor="ann").messages[-1].text == "Good"
    expect(panel(page, "Agents").locator("b")).to_have_text(["ann"])


def test_a_task_added_under_an_old_run_goes_to_the_current_one(page, team):
    old = team.call(c.StartRun("The old run", root_task=team.new("Old"))).id
    team.call(c.StartRun("The new run", root_task=team.new("New")))
    page.get_by_label("Run to show").select_option(old)
    view(page, "Tasks")
    expect(panel(page, "Add a task")).to_contain_text("not the current one")
    page.get_by_label("Priority").select_option("P0, most urgent")
    page.get_by_label("Title").fill("Urgent")
    press(page, "Enter")
    expect(panel(page, "Add a task")).to_contain_text("Added")
    task = team.begin("ann").task
    assert (task.title, task.priority) == ("Urgent", 0)


def test_a_task_is_edited_closed_and_reopened_by_keyboard(served_page, team):
    page, id = served_page, team.new("Tpyo", description="First")
    link(column(page, "Ready"), "Tpyo").press("Enter")
    button(page, "Edit").press("Enter")
    press(page, "Control+a")
    page.keyboard.type("Typo")
    press(page, "Tab", "Tab", "ArrowUp")
    team.call(c.UpdateTask(id, description="Somebody else's"))
    page.reload()
    expect(page.get_by_label("Description")).to_have_value("Somebody else's")
    page.get_by_label("Title").press("Enter")
    expect(panel(page, "Task")).to_contain_text("Saved.")
    expect(panel(page, "Task").get_by_role("heading")).to_have_text("Typo")
    task = team.call(c.ShowTask(id))
    assert (task.priority, task.description) == (1, "Somebody else's")

    button(page, "Edit").press("Enter")
    page.keyboard.type("Never mind")
    button(page, "Cancel").press("Enter")
    expect(page.get_by_label("Title")).to_have_count(0)

    write(team.begin("ann").path, {"half": "done\n"})
    team.call(c.ReleaseTask(id), actor="ann")
    page.reload()
    page.get_by_label("Comment or reason").fill("Not needed")
    button(page, "Close task").press("Enter")  # With no listener, the dialog is dismissed.
    expect(panel(page, "Decide")).to_contain_text("has not landed")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Enter")
    expect(panel(page, "Decide")).to_contain_text("Closed.")
    task = team.call(c.ShowTask(id))
    assert (task.title, task.status, task.comments[-1].text) == ("Typo", "closed", "Not needed")
    button(page, "Reopen").press("Enter")
    expect(panel(page, "Decide")).to_contain_text("Reopened.")
    assert team.status(id) == "open"


def test_what_is_confirmed_late_spares_the_next_attempt(page, team):
    team.set(max_attempts=5)
    task = team.work("ann", {"half": "done\n"}).task

    def confirm_late(dialog):
        team.quietly(team.call, c.ReleaseTask(task.id, force=True))
        team.begin(next(others), task.id)
        dialog.accept()

    others = iter(["bob", "cy"])
    link(column(page, "In progress"), task.title).click()
    page.on("dialog", confirm_late)
    button(page, "Release").click()
    expect(panel(page, "Decide")).to_contain_text("bob has claimed it meanwhile")
    team.call(c.ReleaseTask(task.id), actor="bob")
    button(page, "Close task").click()
    expect(panel(page, "Decide")).to_contain_text("cy has claimed it meanwhile")
    assert team.endings(task.id) == [("ann", "released"), ("bob", "released"), ("cy", None)]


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
    expect(failed.get_by_role("status")).to_contain_text("not applied either")
    assert [one.intent for one in client.call(c.ListIterations()).iterations] == ["Later"]

    expect(failed.locator("li").first).to_contain_text("git.commit")
    for left, kind in ((1, "git.commit"), (0, "iteration.begin")):
        button(failed, f"Dismiss {kind}").click()
        expect(failed.locator("li")).to_have_count(left)
    expect(link(page, "demo")).to_have_text("demo")
    button(failed, "1 routine refusal").click()
    expect(failed.locator("li")).to_contain_text("is claimed by ann")


def test_a_hook_s_error_shows_before_many_passing_lines(page, client, repo):
    hook = repo / ".git/hooks/pre-commit"
    lines = f"yes 'ok {'.' * 60}' | head -80"
    hook.write_text(f"#!/bin/sh\necho FAILED test_sum\n{lines}\necho MIDDLE\n{lines}\nexit 1\n")
    hook.chmod(0o755)
    (repo / "sum.py").touch()
    client.send(c.CommitFiles("Add the sum", paths=["sum.py"]))
    for name, onward in [("Failed commands", "details"), ("Command", "all of the output")]:
        expect(panel(page, name).locator("summary")).to_contain_text("FAILED test_sum")
        link(panel(page, name), onward).click()
    output = panel(page, "Check output")
    expect(output.locator("summary")).to_contain_text("FAILED test_sum")
    output.get_by_text("Show all").click()
    expect(output.get_by_text("MIDDLE")).to_be_visible()


def test_a_comment_sent_during_a_slow_retry_is_applied(page, team, repo, tmp_path):
    gate, hook = Gate(tmp_path / "gate"), repo / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    (repo / "sum.py").touch()
    team.send(c.CommitFiles("Add the sum", paths=["sum.py"]))
    hook.write_text(f"#!/bin/sh\n{gate.command}\n")
    button(page, "Retry git.commit").click()
    gate.wait_for("sum.py")
    page.get_by_label("Message").fill("Meanwhile")
    button(page, "Comment").click()
    expect(panel(page, "Input")).to_contain_text("Queued")
    gate.open()
    expect(panel(page, "Failed commands")).to_contain_text("git.commit was applied")
    expect(panel(page, "Input").locator("li")).to_contain_text("Meanwhile")


def test_with_no_worker_the_backlog_is_shown_and_can_be_applied(page, client):
    for _ in range(3):
        client.submit(c.AddInput("Waiting"))
    page.reload()
    queue = panel(page, "Queue")
    expect(queue.locator("dd").first).to_have_text("3")
    button(queue, "Apply now").click()
    expect(queue.locator(".depth rect title")).to_have_text([f"input.add: {n}" for n in (3, 2, 1)])
    expect(queue.locator("dd").first).to_have_text("0")
