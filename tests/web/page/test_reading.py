"""The page shows everything, tells the truth, and keeps the reader's place."""

import pytest
from playwright.sync_api import expect

from soda_state import commands as c
from tests.support import git, make_repo, project_of
from tests.web.page.support import PHONE, button, column, link, panel, size_of, view
from tests.web.support import TOKEN

pytestmark = pytest.mark.slow

# Where each arrow crosses the middle of a column of boxes, and whether a box is there.
PASSES = """() => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const boxes = all(".node").map((node) => {
        const { e: left, f: top } = node.transform.baseVal[0].matrix;
        const { width, height } = node.querySelector("rect").getBBox();
        return { middle: left + width / 2, top, bottom: top + height };
    });
    return all(".arrow").flatMap((arrow) =>
        Array.from({ length: arrow.getTotalLength() }, (_, at) => arrow.getPointAtLength(at))
            .map(({ x, y }) => [y, boxes.filter(({ middle }) => middle === Math.floor(x))])
            .filter(([, column]) => column.length > 0)
            .map(([y, column]) => ({
                place: `${column[0].middle} ${Math.round(y)}`,
                source: arrow.textContent.split(" ").at(-1),
                is_hidden: column.some(({ top, bottom }) => top <= y && y <= bottom),
            })));
}"""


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
        [f"holds {held} Held for", f"its lease on {lapsed} Lapsed expired"]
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


def test_only_arrows_from_one_task_share_a_lane(page, client):
    waits = {"a": "", "b": "a", "c": "b", "d": "ca", "e": "", "f": "ec", "g": "de", "h": "gba"}
    ids = {}
    for name, awaited in waits.items():
        ids[name] = client.call(c.CreateTask(name, blocked_by=[ids[one] for one in awaited])).id
    view(page, "Dependencies")
    expect(page.locator(".arrow")).to_have_count(sum(map(len, waits.values())))
    passes = page.evaluate(PASSES)
    assert not any(one["is_hidden"] for one in passes)
    lanes = {(one["place"], one["source"]) for one in passes}
    assert {source for _, source in lanes} == {ids[name] for name in "abe"}
    assert len(lanes) == len({place for place, _ in lanes})


def test_subtasks_wait_with_their_parent_and_links_have_titles(page, team):
    parent = team.new("The feature", blocked_by=[team.new("The schema")])
    team.new("The form", parent=parent)
    expect(column(page, "Blocked").locator(".name")).to_have_text(["The feature", "The form"])
    view(page, "Dependencies")
    expect(page.locator(".node .name")).to_have_text(["The schema", "The feature", "The form"])
    expect(page.locator(".part-of")).to_contain_text(f"is part of {parent}")
    link(page, "The form").click()
    link(panel(page, "Task"), "The feature").click()
    expect(link(panel(page, "Task"), "The schema")).to_be_visible()


def test_code_is_that_of_the_run_on_show(page, client, repo):
    runs = []
    for name in ("old", "new"):
        git(repo, "branch", name)
        runs.append(client.call(c.StartRun(name, branch=name)).id)
        made = git(repo, "commit-tree", "-p", name, "-m", f"Work of {name}", "HEAD^{tree}").strip()
        git(repo, "branch", "--force", name, made)
        client.call(c.FinishRun("done"))
    expect(panel(page, "Code").get_by_role("listitem")).to_contain_text(["Work of new"])
    page.get_by_label("Run to show").select_option(runs[0])
    expect(panel(page, "Code").get_by_role("listitem")).to_contain_text(["Work of old"])
    expect(panel(page, "Code")).not_to_contain_text("Work of new")


def test_a_search_opens_each_kind_of_hit_at_its_match(served_page, team):
    page, filler = served_page, "filler\n" * 150
    task = team.new("Wordy", description=f"{filler}Task refunded.\n{filler}")
    team.call(c.CommentOnTask(task, "Comment refunding."))
    for n in range(20):
        team.call(c.CommentOnTask(task, f"Remark {n}."))
    team.call(c.SendMessage("Message refunds.", "human"), actor="ann")
    team.call(c.RecordOutput("executor", "Done", content=f"{filler}Output refund.\n{filler}"))
    team.call(c.AddInput("Input Refunds."))
    team.call(c.AppendMemory(f"{filler}Memory REFUNDS.\n{filler}"))
    page.set_viewport_size(PHONE)
    view(page, "Search")
    page.get_by_label("Search everything").fill("refund")
    hits = ["Task refunded", "Comment refunding", "Message refunds", "Output refund"]
    for hit in [*hits, "Input Refunds", "Memory REFUNDS"]:
        link(panel(page, "Search"), hit).press("Enter")
        expect(page.locator("mark")).to_have_text([hit.split()[1]])
        expect(page.locator("mark")).to_be_focused()
        expect(page.locator("mark")).to_be_in_viewport()
        assert size_of(page)[0] == PHONE["width"]
        page.go_back()
    link(page.get_by_role("navigation", name="Sources"), "Comments").click()
    expect(page.locator("mark")).to_have_text(["refunding"])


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
    view(page, "Search")
    page.get_by_label("Search everything").fill("transcript")
    link(panel(page, "Search"), "transcript").click()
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
    for name in ("Needs you", "Run", "Tasks", "Input", "Memory"):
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
