"""A task's way from being added to being landed and reverted, as its supervisor follows it."""

import pytest
from playwright.sync_api import expect

from soda_state import commands as c
from tests.git.helpers import write
from tests.landing.helpers import Gate, Team
from tests.support import git, wait_until
from tests.web.page.support import button, column, link, panel, view


@pytest.fixture
def team(client, repo):
    for setting in (("user.name", "Test"), ("user.email", "test@example.com")):
        git(repo, "config", *setting)  # The server has a home of its own.
    return Team(client, repo)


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
    assert team.call(c.ListAgents()).agents[0].last_kind == "task.land"
    view(page, "Overview")
    expect(panel(page, "Landing queue")).to_contain_text("checking")
    page.go_back()
    gate.open()
    expect(decide.get_by_role("status")).to_contain_text("waiting\nbad")
    assert team.call(c.ShowTask(task)).claimed_by is None
    link(attempts, "output").click()
    expect(panel(page, "Check output").locator("pre")).to_have_text("waiting\nbad\n")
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


def test_a_reply_unblocks_a_task_or_says_that_it_is_still_blocked(page, team):
    team.set(max_attempts=1)

    def reply_with(label):
        task = team.begin("ann", team.new()).task.id
        team.call(c.ReleaseTask(task), actor="ann")
        page.get_by_label("Reply to soda-state").fill("Use the new API")
        button(page, label).click()
        expect(page.get_by_label("Reply to soda-state")).to_have_count(0)
        return task

    left = reply_with("Reply")
    expect(panel(page, "Questions")).to_contain_text(f"{left} is still blocked")
    unblocked = reply_with("Reply and unblock")
    wait_until(lambda: team.status(unblocked) == "open", "the task to be unblocked")
    assert team.begin("bob").task.id == unblocked
    assert team.call(c.ReadInbox(), actor="bob").messages[0].text == "Use the new API"


def test_approving_lands_only_the_commit_that_was_shown(page, team):
    team.set(remote_landing=True)
    task = team.work("ann", {"hello": "Hello\n"}).task
    team.call(c.RequestReview(), actor="ann")
    link(page, task.title).click()
    expect(panel(page, "Attempts").locator(".added")).to_have_text("+Hello")

    def change_it_first(route):
        if route.request.post_data_json["kind"] == "task.begin" and not changed:
            changed.append(team.call(c.RequestChanges(task.id, "Say more"), actor="bob"))
            write(team.begin("ann").path, {"unseen": "Surprise\n"})
            team.call(c.RequestReview(), actor="ann")
        route.continue_()

    changed = []
    page.route("**/call?*", change_it_first)
    button(page, "Approve and land").click()
    expect(panel(page, "Decide")).to_contain_text("changed it meanwhile")
    assert (team.landed(), team.call(c.ShowTask(task.id)).claimed_by) == ([], None)
    expect(panel(page, "Attempts").locator(".file code")).to_have_text(["hello", "unseen"])


def test_a_long_diff_and_a_long_output_open_to_the_whole(page, team):
    team.set(check_command="cat a z")
    task = team.work("ann", {"a": "START\n" + ("x" * 999 + "\n") * 250, "z": "END\n"}).task
    team.land("ann")
    link(page, task.title).click()
    attempts, output = panel(page, "Attempts"), panel(page, "Check output")
    expect(attempts.locator(".file code")).to_have_text(["a"])
    button(attempts, "The diff goes on. Show more").click()
    expect(attempts.locator(".file code")).to_have_text(["a", "z"])
    expect(attempts.get_by_text("Show more")).to_have_count(0)

    link(attempts, "output").click()
    expect(output).to_contain_text("END")
    expect(output).not_to_contain_text("START")
    button(output, "The start is left out. Show more").click()
    expect(output).to_contain_text("START")
