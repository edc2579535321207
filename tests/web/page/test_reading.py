"""The page shows everything, tells the truth, and keeps the reader's place."""

from playwright.sync_api import expect

from soda_state import commands as c
from tests.support import git, make_repo, project_of
from tests.web.page.support import PHONE, button, column, link, panel, size_of, view
from tests.web.support import TOKEN


def test_it_follows_a_project_from_nothing(page, client, repo):
    assert TOKEN not in page.url
    expect(page.get_by_title("The project's id")).to_have_text(client.project_id)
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
    held, done, lapsed = (client.call(c.CreateTask(t)).id for t in ("Held", "Done", "Lapsed"))
    client.call(c.CreateTask("Later", blocked_by=[held]))
    client.call(c.ClaimTask(lapsed, lease_seconds=0.001), actor="bob")
    client.call(c.ClaimTask(held), actor="ann")
    client.call(c.CloseTask(done))

    run = panel(page, "Run")
    expect(run.locator("summary")).to_have_text("Add refunds")
    expect(run.locator(".iteration .badge")).to_have_text(["running", "unfinished"])
    expect(run.locator(".timeline rect")).to_have_count(2)
    run.get_by_role("button", name="Look around").click()
    expect(run).to_contain_text("Found the ledger")
    for name, title in [("Closed", "Done"), ("Ready", "Lapsed"), ("Blocked", "Later")]:
        expect(column(page, name).locator(".name")).to_have_text([title])
    expect(column(page, "Ready")).to_contain_text("the lease of bob expired")
    expect(column(page, "In progress")).to_contain_text("ann")
    expect(panel(page, "Agents").locator("li")).to_contain_text(
        [f"holds {held} for", f"its lease on {lapsed} expired"]
    )
    expect(panel(page, "Memory")).to_contain_text("Amounts are integers.")
    expect(panel(page, "Code")).to_contain_text("Add the table")
    expect(panel(page, "Queue").locator(".latency rect")).to_have_count(13)

    with (repo / ".sudocode/issues.jsonl").open("a") as file:
        file.write("{not JSON\n")
    view(page, "Dependencies")
    expect(page.locator(".warning")).to_contain_text("issues.jsonl, line 5")
    expect(page.locator(".node .name")).to_have_text(["Held", "Later"])
    first, later = (node.bounding_box() for node in page.locator(".node").all())
    assert first["x"] + first["width"] < later["x"]
    expect(page.locator(".arrow")).to_have_count(1)


def test_nothing_is_cut_without_a_way_to_the_rest(page, client):
    client.call(c.RecordOutput("scout", "Before any iteration", content="The whole transcript"))
    client.call(c.StartRun("Build it"))
    client.call(c.BeginIteration("Much work"))
    task = client.call(c.CreateTask("Wordy", f"{'a ' * 4000}MIDDLE{' z' * 4000}")).id
    for n in range(205):
        client.submit(c.RecordOutput("executor", f"Step {n}"))
    for n in range(25):
        client.submit(c.CommentOnTask(task, f"Remark {n}."))
    for n in range(95):
        client.submit(c.CreateTask(f"Chore {n}."))
    client.call(c.AppendMemory("\n".join(f"Fact {n}." for n in range(300))))

    link(panel(page, "Run"), "Step 204").click()
    expect(panel(page, "Output")).to_contain_text("Step 204")
    view(page, "Outputs")
    button(page, "Next").click()
    expect(link(page, "Step 179")).to_be_visible()
    page.get_by_label("Search outputs").fill("transcript")
    link(panel(page, "Outputs"), "transcript").click()
    expect(panel(page, "Output").locator("pre")).to_have_text("The whole transcript")

    view(page, "Memory")
    page.get_by_label("Search the memory").press_sequentially("fact 299")
    expect(page.locator(".line")).to_have_text(["Fact 299."])

    view(page, "Tasks")
    link(column(page, "Ready"), "All 96").click()
    expect(page.locator(".card")).to_have_count(40)
    assert size_of(page)[1] < 2000
    page.goto(f"{page.url}&page=3")
    expect(page.locator(".card").last).to_contain_text("Chore 94.")
    page.get_by_label("Search tasks").fill("remark 24")
    link(page, "Wordy").click()
    shown = panel(page, "Task")
    expect(shown.get_by_text("MIDDLE")).to_be_hidden()
    shown.get_by_text("Show all").click()
    expect(shown.get_by_text("MIDDLE")).to_be_visible()
    expect(shown).to_contain_text("1–20 of 25")
    button(shown, "Next").click()
    expect(shown.locator(".comment").last).to_contain_text("Remark 0.")
    expect(shown.get_by_text("MIDDLE")).to_be_visible()


def test_the_place_outlives_updates_reloads_and_back(page, client, tmp_path):
    task = client.call(c.CreateTask("Moving")).id
    link(column(page, "Ready"), "Moving").focus()
    client.call(c.ClaimTask(task), actor="ann")
    expect(link(column(page, "In progress"), "Moving")).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_label("Comment or reason").fill("Half a")
    client.call(c.CloseTask(task, "Finished"), actor="ann")
    expect(panel(page, "Task")).to_contain_text("Finished")
    page.keyboard.type(" thought")
    page.go_back()
    expect(link(column(page, "Closed"), "Moving")).to_be_focused()
    page.get_by_label("Message").fill("A draft")
    page.go_forward()

    project_of(make_repo(tmp_path / "another")).memory.mkdir()
    page.reload()
    expect(page.get_by_label("Comment or reason")).to_have_value("Half a thought")
    link(page, "another").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("another")
    expect(panel(page, "Memory").locator(".problem")).to_contain_text("memory.md")
    expect(panel(page, "Run")).to_contain_text("No run yet")
    expect(page.get_by_label("Message")).to_have_value("")
    link(page, "demo").click()
    expect(page.get_by_label("Message")).to_have_value("A draft")


def test_agents_text_stays_text_and_every_view_fits_a_phone(page, client, tmp_path):
    markup = '<img src=x onerror="document.title=1"></pre><b id=own>'
    text = f"{markup}\x1b[31m\u202e{'W' * 300}"
    escaped = f"{markup}\\x1b[31m\\u202eWWW"
    for name in ("a-long-name-that-comes-first", "and-another-that-comes-second"):
        project_of(make_repo(tmp_path / name))
    first = client.call(c.CreateTask(text, text)).id
    for command in (
        c.StartRun(text),
        c.BeginIteration(text),
        c.ClaimTask(first),
        c.RecordOutput("executor", text),
        c.FinishIteration(text),
        c.CreateTask(text, blocked_by=[first]),
        c.AddInput(text),
        c.AppendMemory(text),
        c.SendMessage(text, "human"),
        c.PauseRun(markup),
    ):
        client.send(command, actor=markup)
    page.set_viewport_size(PHONE)
    page.reload()
    for name in ("Questions", "Run", "Tasks", "Input", "Memory"):
        expect(panel(page, name)).to_contain_text(escaped)
    for name in ("Failed commands", "Agents"):
        expect(panel(page, name)).to_contain_text(markup)

    def assert_fits():
        expect(page.locator("main img, #own")).to_have_count(0)
        assert size_of(page)[0] == PHONE["width"]

    assert_fits()
    panel(page, "Code").scroll_into_view_if_needed()
    for always_seen in (page.locator("#connection"), link(page, "demo")):
        expect(always_seen).to_be_in_viewport(ratio=0.95)
    for name in ("Dependencies", "Outputs", "Messages", "Memory", "Report", "Tasks"):
        view(page, name)
        expect(panel(page, name)).to_contain_text(escaped)
        expect(page.locator(".tabs [aria-current]")).to_be_in_viewport(ratio=0.95)
        assert_fits()
    column(page, "In progress").locator(".card").click()
    expect(panel(page, "Task")).to_contain_text(escaped)
    assert_fits()

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").partition(",")[0])

    assert brightness("dark") < 50 < 200 < brightness("light")
