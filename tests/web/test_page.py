"""The page, in headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from soda_state import commands as c
from tests.support import TIMEOUT_SECONDS, git, make_repo, project_of, refused
from tests.web.support import INPUT_TOKEN, TOKEN, TOKENS, url_of

pytestmark = pytest.mark.filterwarnings("ignore:This project now uses")

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def tab(browser):
    """Fails the test if a script throws, or breaks the content security policy."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", lambda note: "Security Policy" in note.text and faults.append(note))
        yield tab
    assert faults == []


@pytest.fixture
def page(client, server, tab):
    """Signed in, and live. It never polls, so whatever it learns comes by the event stream."""
    tab.add_init_script("window.setInterval = () => 0")
    tab.goto(f"{url_of(server)}/#token={TOKEN}&project={client.project_id}")
    expect(tab.locator("#connection")).to_have_text("Live")
    return tab


def panel(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def told(client):
    return [(one.type, one.content, one.actor) for one in client.call(c.ListInputs()).inputs]


def test_it_asks_for_the_full_token_and_remembers_it(server, tab):
    tab.goto(url_of(server))
    for token, reply in [("wrong", "That is not the token"), (INPUT_TOKEN, "can only add input")]:
        tab.get_by_label("Token").fill(token)
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("alert")).to_contain_text(reply)
    tab.get_by_label("Token").fill(TOKEN)
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("No project yet")).to_be_visible()
    tab.reload()
    button(tab, "Sign out").click()
    expect(tab.get_by_label("Token")).to_be_focused()
    assert tab.evaluate("localStorage.length") == 0


def test_it_follows_a_project_from_nothing(page, client, repo):
    assert TOKEN not in page.url
    expect(panel(page, "Run")).to_contain_text("No run yet")
    expect(panel(page, "Tasks")).to_contain_text("No tasks yet")
    expect(button(page, "Pause")).to_be_disabled()

    client.call(c.StartRun("# Add refunds\n\nIn parts."))
    git(repo, "commit", "--allow-empty", "--message=Add the table")
    client.call(c.CreateBranch("refunds"))
    client.call(c.BeginIteration("Look around"))
    client.call(c.RecordOutput("planner", "Found the ledger"))
    client.call(c.BeginIteration("Build it"))
    client.call(c.AppendMemory("Amounts are integers."))
    claimed, done, _ = (
        client.call(c.CreateTask(title)).id for title in ("Claimed", "Done", "Free")
    )
    client.call(c.CreateTask("Later", blocked_by=[claimed]))
    client.call(c.ClaimTask(claimed), actor="executor-1")
    client.call(c.CloseTask(done))

    run = panel(page, "Run")
    expect(run.locator("summary")).to_have_text("Add refunds")
    expect(run.locator(".iteration .badge")).to_have_text(["running", "unfinished"])
    expect(run.locator(".timeline rect")).to_have_count(2)
    run.get_by_role("button", name="Look around").click()
    expect(run).to_contain_text("Found the ledger")
    for column, title in [("Closed", "Done"), ("Ready", "Free"), ("Blocked", "Later")]:
        expect(page.get_by_role("group", name=column).locator(".name")).to_have_text([title])
    expect(page.get_by_role("group", name="In progress")).to_contain_text("executor-1")
    expect(panel(page, "Memory")).to_contain_text("Amounts are integers.")
    expect(panel(page, "Code")).to_contain_text("Add the table")
    expect(panel(page, "Queue").locator(".latency rect")).to_have_count(12)


def test_the_keyboard_steers_and_the_run_is_left_to_the_agents(page, client):
    client.call(c.StartRun("Build it"))
    expect(button(page, "Pause")).to_be_enabled()
    outcome = page.locator(".steer .outcome")
    page.get_by_label("Your name").fill("supervisor")
    page.get_by_label("Message").fill("Use the stub")
    page.keyboard.press("Control+Enter")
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


def test_a_comment_whose_answer_was_lost_can_be_sent_again(page, client):
    def lose_the_answer(route):
        if "input.add" not in route.request.post_data:
            return route.continue_()
        route.fetch()
        return route.abort()

    page.route("**/call?*", lose_the_answer)
    page.get_by_label("Message").fill("Once")
    button(page, "Comment").click()
    expect(page.locator(".steer .outcome")).to_contain_text("safe to send this again")
    page.unroute_all(behavior="wait")
    button(page, "Comment").click()
    expect(page.locator(".steer .outcome")).to_have_text("Held for the next run.")
    assert told(client) == [("comment", "Once", "web")]


def test_a_failed_command_is_shown_and_retried(page, client):
    with refused("no_current_run"):
        client.call(c.BeginIteration("Too early"))
    failed = panel(page, "Failed commands")
    failed.get_by_text("arguments").click()
    expect(failed.locator("pre")).to_contain_text('"intent": "Too early"')
    button(failed, "Retry iteration.begin").focus()

    client.call(c.StartRun("Build it"))
    expect(panel(page, "Queue").locator(".depth rect")).to_have_count(2)
    expect(failed.locator("pre")).to_be_visible()
    page.keyboard.press("Enter")  # The focus has outlived the update.
    expect(failed.get_by_role("status")).to_have_text("The retry of iteration.begin was applied.")
    expect(failed.locator("li")).to_have_count(0)
    assert [one.intent for one in client.call(c.ListIterations()).iterations] == ["Too early"]


def test_with_no_worker_the_backlog_is_shown_and_can_be_applied(page, client):
    for _ in range(3):
        client.submit(c.AddInput("Waiting"))
    page.reload()
    queue = panel(page, "Queue")
    expect(queue.locator("dd").first).to_have_text("3")
    button(queue, "Apply now").click()
    expect(queue.locator(".depth rect title")).to_have_text([f"input.add: {n}" for n in (3, 2, 1)])
    expect(queue.locator("dd").first).to_have_text("0")


def test_agents_text_stays_text_and_fits_a_phone(page, client):
    markup = '<img src=x onerror="document.title=1"></pre><b id=own>'
    text = f"{markup}\x1b[31m\u202e{'W' * 300}"
    page.set_viewport_size({"width": 320, "height": 640})
    for command in (
        c.StartRun(text),
        c.BeginIteration(text),
        c.RecordOutput("executor", text),
        c.FinishIteration(text),
        c.CreateTask(text),
        c.AddInput(text),
        c.AppendMemory(text),
        c.PauseRun(markup),
    ):
        client.send(command, actor=markup)
    for name in ("Run", "Tasks", "Input", "Memory"):
        expect(panel(page, name)).to_contain_text(f"{markup}\\x1b[31m\\u202eWWW")
    expect(panel(page, "Failed commands")).to_contain_text(markup)
    expect(page.locator("main img, #own")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_it_is_light_or_dark_as_the_system_is(page):
    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").partition(",")[0])

    assert brightness("dark") < 50 < 200 < brightness("light")


def test_projects_are_switched_and_a_broken_source_spoils_only_its_panel(page, tmp_path):
    project_of(make_repo(tmp_path / "other")).memory.mkdir()
    page.reload()
    page.get_by_label("Message").fill("A draft")
    page.get_by_role("link", name="other").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("other")
    expect(panel(page, "Memory").locator(".problem")).to_contain_text("memory.md")
    expect(panel(page, "Run")).to_contain_text("No run yet")
    expect(page.get_by_label("Message")).to_have_value("")
    page.get_by_role("link", name="demo").click()
    expect(page.get_by_label("Message")).to_have_value("A draft")


def test_it_catches_up_after_the_server_restarts(tab, client, start):
    first = start("web", "--port=0", env=TOKENS)
    tab.goto(f"{url_of(first)}/#token={TOKEN}&project={client.project_id}")
    expect(panel(tab, "Memory")).to_contain_text("Nothing remembered")
    first.kill()
    expect(tab.locator("#connection")).to_contain_text("Reconnecting")
    client.call(c.AppendMemory("While it was away"))
    start("web", "--port", url_of(first).rpartition(":")[2], env=TOKENS)
    expect(panel(tab, "Memory")).to_contain_text("While it was away")
    expect(tab.locator("#connection")).to_have_text("Live")
