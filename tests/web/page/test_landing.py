"""A task's way from being added to being landed and reverted, as its supervisor follows it."""

import re

import pytest
from playwright.sync_api import expect

from soda_state import commands as c
from tests.git.helpers import commit, write
from tests.landing.helpers import Gate
from tests.support import wait_until
from tests.web.page.support import button, column, link, need, panel, start_polling, view

pytestmark = pytest.mark.slow


def test_a_task_is_added_reviewed_landed_and_reverted(page, team, tmp_path):
    gate = Gate(tmp_path / "gate")
    team.set(check_command=gate.command, max_attempts=5)
    root = team.new("The milestone")
    team.call(c.StartRun("Greet people", root_task=root))
    view(page, "Tasks")
    expect(panel(page, "Tasks")).to_contain_text(f"Under {root}")
    page.get_by_label("Title").fill("Add a greeting")
    page.keyboard.press("Enter")
    link(column(page, "Ready"), "Add a greeting").click()
    decide, attempts = panel(page, "Decide"), panel(page, "Attempts")
    page.on("dialog", lambda dialog: dialog.accept())

    task = team.begin("bob").task.id
    button(decide, "Release").click()
    expect(attempts).to_contain_text("released")
    team.call(c.BlockTask(task, "Which language?"))
    button(decide, "Unblock").click()
    expect(decide).to_contain_text("Unblocked.")

    write(team.begin("ann").path, {"hello": "Hello\n", "bad": "\n"})
    team.call(c.RecordOutput("executor", "Wrote it", tokens=1200, cost=0.25), actor="ann")
    team.call(c.RequestReview(), actor="ann")
    expect(attempts.locator(".added").last).to_have_text("+Hello")
    expect(panel(page, "Outputs").locator("dd")).to_have_text(["1", "1,200", "0.25"])
    expect(button(decide, "Approve and land")).to_be_disabled()
    expect(decide).to_contain_text("remote_landing")

    team.set(remote_landing=True)
    button(decide, "Approve and land").click()
    expect(decide).to_contain_text("Checking and landing")
    gate.wait_for("bad hello")
    view(page, "Overview")
    expect(panel(page, "Landing queue")).to_contain_text("checking")
    page.go_back()
    gate.open()
    expect(decide.get_by_role("status")).to_contain_text("waiting\nbad")
    assert team.call(c.ShowTask(task)).claimed_by is None
    link(attempts, "output").click()
    expect(panel(page, "Check output").locator(".log")).to_have_text("waiting\nbad\n")
    page.go_back()
    page.get_by_label("Comment or reason").fill("Remove the bad file")
    button(decide, "Request changes").click()
    expect(attempts).to_contain_text("sent back")

    write(team.begin("ann").path, {"bad": None})
    team.call(c.RequestReview(), actor="ann")
    expect(attempts.locator(".file code")).to_have_text(["hello"])
    button(decide, "Approve and land").click()
    expect(decide).to_contain_text("Landed on main")
    assert team.landed() == ["hello"]
    expect(attempts).to_contain_text("Changes that landed")

    view(page, "Report")
    expect(page.get_by_role("img", name="Tasks landed, rising to 1")).to_be_visible()
    link(page, "Add a greeting").click()
    button(decide, "Revert").click()
    expect(decide).to_contain_text("Reverted on main")
    assert (team.landed(), team.status(task)) == ([], "open")
    attempts.get_by_text("reverted by").get_by_role("link").click()
    expect(panel(page, "Commit").locator(".removed")).to_have_text("-Hello")
    page.go_back()
    expect(attempts).to_contain_text("its revert's check passed")
    attempts.get_by_text("for review").get_by_role("link").click()
    expect(panel(page, "Commit").locator(".file code")).to_have_text(["bad", "hello"])
    view(page, "Report")
    expect(panel(page, "Report")).to_contain_text("All that landed was reverted")
    expect(panel(page, "Report").locator("dd").first).to_have_text("0")


def test_approvals_in_a_row_outlive_the_tab(served_page, team, tmp_path):
    page, gate = served_page, Gate(tmp_path / "gate")
    team.set(check_command=gate.command, remote_landing=True)
    tasks = {}
    for name in ("a", "b", "bad", "c"):
        tasks[name] = team.work(name, {name: "\n"}).task.id
        team.call(c.RequestReview(), actor=name)
    start_polling(page)
    for task in tasks.values():
        link(need(page, task), "Review it").click()
        button(page, "Approve and land").click()
        expect(panel(page, "Decide")).to_contain_text("In the landing queue")
        gate.wait_for("a")  # The first is checked alone, so the others are in no batch.
        page.reload()
        expect(button(page, "Approve and land")).to_be_disabled()
        link(page, "Close").click()
    batches = panel(page, "Landing queue").get_by_role("listitem")
    expect(batches).to_contain_text(["Batch 1", "In no batch yet"])
    expect(batches.last.get_by_role("link")).to_contain_text(["of b", "of bad", "of c"])
    address = page.url
    page.goto("about:blank")
    gate.open()
    wait_until(lambda: team.landed() == ["a", "b", "c"], "the good ones to land")

    page.goto(address)
    expect(need(page, "review")).to_contain_text([tasks["bad"]])
    expect(need(page, "Work of bad")).to_contain_text("could not land")
    expect(panel(page, "Failed commands").locator("li")).to_contain_text(["task.approve"])
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)


def test_sending_back_says_when_it_blocks_the_task(page, team):
    team.set(max_attempts=1)
    task = team.work("ann", {"hello": "Hello\n"}).task
    team.call(c.RequestReview(), actor="ann")
    link(page, "Review it").click()
    page.get_by_label("Comment or reason").fill("Say more")
    button(page, "Request changes").click()
    expect(panel(page, "Decide")).to_contain_text("Sent back, and blocked")
    assert team.status(task.id) == "blocked"


def test_approving_lands_only_the_commit_that_was_shown(page, team):
    team.set(remote_landing=True)
    task = team.work("ann", {"hello": "Hello\n"}).task
    team.call(c.RequestReview(), actor="ann")
    link(page, "Review it").click()
    expect(panel(page, "Attempts").locator(".added")).to_have_text("+Hello")

    def change_it_first(route):
        if route.request.post_data_json["kind"] == "task.approve" and not changed:
            changed.append(team.call(c.RequestChanges(task.id, "Say more"), actor="bob"))
            write(team.begin("ann").path, {"unseen": "Surprise\n"})
            team.call(c.RequestReview(), actor="ann")
        route.continue_()

    changed = []
    page.route("**/call?*", change_it_first)
    button(page, "Approve and land").click()
    expect(panel(page, "Decide").get_by_role("status")).to_have_attribute("data-tone", "bad")
    assert (team.landed(), team.call(c.ShowTask(task.id)).claimed_by) == ([], None)
    expect(panel(page, "Attempts").locator(".file code")).to_have_text(["hello", "unseen"])


def test_a_long_diff_and_a_long_output_open_to_the_whole(page, team):
    team.set(check_command="cat a z")
    half = ("x" * 999 + "\n") * 125
    task = team.work("ann", {"a": f"START\n{half}MIDDLE\n{half}", "z": "END\n"}).task
    team.land("ann")
    link(column(page, "Closed"), task.title).click()
    attempts, output = panel(page, "Attempts"), panel(page, "Check output")
    expect(attempts.get_by_role("list", name="2 files").locator("code")).to_have_text(["a", "z"])
    expect(attempts.locator(".added").last).to_have_text("+END")
    button(attempts, "z").press("Enter")
    expect(attempts.locator(".added").last).to_be_in_viewport()
    button(attempts, "This file goes on. Show more").click()
    expect(attempts.locator(".added")).to_have_count(253)
    expect(attempts.get_by_text("Show more")).to_have_count(0)

    link(attempts, "output").click()
    expect(output.locator("summary")).to_contain_text(re.compile("START.*END", re.S))
    expect(output).not_to_contain_text("MIDDLE")
    button(output, "The middle is left out. Show more").click()
    expect(output).to_contain_text("MIDDLE")


def test_a_diff_numbers_its_lines(page, client, repo):
    lines = [f"line {number}\n" for number in range(1, 21)]
    commit(repo, {"a": "".join(lines)})
    lines[17], lines[0] = "++ eighteen\n", "line 1\n@@ -7 +7 @@\n"
    page.goto(f"{page.url}&commit={commit(repo, {'a': ''.join(lines)})}")
    changed = panel(page, "Commit").locator(".added, .removed, .same:last-child")
    expect(changed).to_have_text(["+@@ -7 +7 @@", "-line 18", "+++ eighteen", " line 20"])
    numbers = changed.evaluate_all("all => all.map(({dataset}) => [dataset.old, dataset.new])")
    assert numbers == [[None, "2"], ["18", None], [None, "19"], ["20", "21"]]
