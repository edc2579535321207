"""What a supervisor is told of the work."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from soda_state import commands as c
from tests.git.helpers import commit, write
from tests.support import cli, git, project_of, refused


def test_subtasks_wait_with_their_parent_on_the_board_and_in_the_graph(tracker, team):
    first, marked, free = team.new("First"), team.new("Marked"), team.new("Free")
    parent = team.new("Parent", blocked_by=[first])
    child = team.new("Child", parent=parent)
    for title, above in (("Grandchild", child), ("Under marked", marked), ("Under free", free)):
        team.new(title, parent=above)
    team.call(c.BlockTask(marked, "Not now"))
    ready = team.call(c.ShowTaskBoard()).stages[0]
    assert [task.title for task in ready.tasks] == ["First", "Under free"]
    assert {task.title: task.parent for task in team.call(c.ShowTaskGraph()).tasks} == {
        **dict.fromkeys(["First", "Marked", "Parent"]),
        "Child": parent,
        "Grandchild": child,
        "Under marked": marked,
    }
    shown = team.call(c.ShowTask(parent))
    assert (
        shown.titles[first] == "First" and f"{shown.links[0].as_text()} (First)" in shown.as_text()
    )
    assert team.call(c.ShowTask(child)).titles == {parent: "Parent"}


def test_the_report_charges_an_author_only_for_its_own_work(tracker, team):
    task = team.work("ann", {"a": ""}).task.id
    team.call(c.RequestReview(), actor="ann")
    before = team.call(c.ReportRun()).by_actor[0].seconds
    team.call(c.ApproveTask(task), actor="bob")
    assert team.call(c.ReportRun()).total.landed == 1
    team.set(check_command="test -e a")
    with refused("check_failed"):
        team.call(c.RevertTask(task))
    team.set(check_command="true")
    team.call(c.RevertTask(task))
    ann = team.call(c.ReportRun()).by_actor[0]
    assert (ann.seconds, ann.failed_checks, ann.landed, ann.reverts) == (before, 0, 0, 1)
    work = team.call(c.ShowTask(task)).attempts[0]
    assert (work.checks, [one.outcome for one in work.revert_checks]) == ([], ["failed", "passed"])


def test_each_run_has_its_own_commits(team, repo, monkeypatch):
    def subjects(run_id):
        return [one.subject for one in team.call(c.ReadCodeState(run_id=run_id)).commits]

    team.call(c.StartRun("Spec", run_id="old"))
    commit(repo, {"a": ""}, "Old")
    team.call(c.StartRun("Spec", run_id="apart", branch="apart"))
    team.work("ann", {"b": ""})
    team.land("ann", message="Apart")
    team.call(c.StartRun("Spec", run_id="new"))
    later = datetime.now(UTC) + timedelta(minutes=1)  # Git's dates are in whole seconds.
    monkeypatch.setenv("GIT_COMMITTER_DATE", later.isoformat(timespec="seconds"))
    commit(repo, {"c": ""}, "New")
    assert [subjects(run) for run in ("old", "apart", "new")] == [["Old"], ["Apart"], ["New"]]
    git(repo, "branch", "-D", "apart")
    with pytest.warns(UserWarning, match="no commits are listed"):
        assert subjects("apart") == []


def test_work_that_was_sent_back_shows_its_changes_after_the_task_lands(tracker, team, repo):
    begun = team.work("ann", {"b": "First\n"})
    commit(begun.path, {"a": "First\n"})
    team.call(c.RequestReview(), actor="ann")
    team.call(c.RequestChanges(begun.task.id, "More"))
    commit(repo, {"others": ""})
    write(team.begin("ann").path, {"c": "Second\n"})
    team.land("ann")
    commit(repo, {"later": ""})
    head = team.call(c.ShowTask(begun.task.id)).attempts[0].head
    assert git(repo, "merge-base", head, "main") == head
    assert [file.path for file in team.call(c.ShowCommit(head, "main")).files] == ["a", "b"]
    assert [file.path for file in team.call(c.ShowCommit("main", "main")).files] == ["later"]


def test_a_large_file_hides_no_other(team, repo):
    commit(repo, {"link": "A file\n", "old": "Moved\n"})
    (repo / "link").unlink()
    (repo / "link").symlink_to("z")
    (repo / "picture").write_bytes(b"\0\1")
    write(repo, {"a.lock": "diff --git a/x b/x\n" * 20_000, "z": "Last\n"})
    git(repo, "mv", "old", "n é\nw")
    git(repo, "add", "a.lock", "link", "picture", "z")
    git(repo, "commit", "-m", "Much")
    files = team.call(c.ShowCommit("HEAD", by_file=True)).files
    assert [(file.path, file.status, file.is_cut) for file in files] == [
        ("a.lock", "added", True),
        ("link", "modified", False),
        ("n é\nw", "renamed", False),
        ("picture", "added", False),
        ("z", "added", False),
    ]
    assert files[-1].patch.endswith("+Last\n")
    assert 199_000 < sum(len(file.patch.encode()) for file in files) <= 200_000
    assert team.call(c.ShowCommit("HEAD")).patch.endswith("+Last\n")
    whole = team.call(c.ShowCommit("HEAD", max_bytes=10**6, path="a.lock"))
    assert not whole.is_cut and whole.patch.count("+diff") == 20_000
    with refused("not_found"):
        team.call(c.ShowCommit("HEAD", path="none"))


def test_who_only_steers_is_no_agent(tracker, team):
    task = team.work("ann", {"a": ""}).task.id
    team.call(c.RequestReview(), actor="ann")
    assert team.call(c.ListAttention()).items[0].title == "Work of ann"
    team.call(c.AddInput("Hurry"), actor="pat")
    team.call(c.SendMessage("Hello", "ann"), actor="pat")
    team.call(c.ApproveTask(task), actor="pat")
    team.work("bob", {"b": ""})
    bob, ann = team.call(c.ListAgents()).agents
    assert (bob.holds[0].title, ann.actor) == ("Work of bob", "ann")


def test_an_agent_s_reply_to_a_person_is_open_until_it_is_answered_or_acknowledged(team):
    team.work("ann", {"a": ""})
    asked = team.call(c.SendMessage("How far?", "ann", as_person=True), actor="pat")
    peers = team.call(c.SendMessage("And you?", "ann"), actor="bob")
    team.call(c.SendMessage("Fine", reply_to=peers.id), actor="ann")
    reply = team.call(c.SendMessage("Half. Go on?", reply_to=asked.id), actor="ann")
    (item,) = team.call(c.ListAttention()).items
    assert (item.text, item.message_id) == ("ann replies: Half. Go on?", reply.id)
    answer = team.call(c.SendMessage("Yes", reply_to=reply.id, as_person=True), actor="pat")
    assert team.call(c.ShowStatus()).open_questions == 0
    done = team.call(c.SendMessage("Done", reply_to=answer.id), actor="ann")
    assert team.call(c.ShowStatus()).open_questions == 1
    team.call(c.AckMessages([done.id]), actor="human")
    assert team.call(c.ShowStatus()).open_questions == 0


def test_answering_a_question_with_no_actor_opens_no_new_one(team, repo):
    cli(repo, "message", "send", "Anybody?", "--to", "human")
    (asked,) = team.call(c.ListMessages(open=True)).messages
    assert asked.sender is None and "reaches no inbox" in asked.answer_goes_to
    team.call(c.SendMessage("Here", reply_to=asked.id), actor="pat")
    assert team.call(c.ListMessages(open=True)).total == 0


def test_a_task_has_its_questions_and_says_who_gets_an_answer(tracker, team):
    def goes_to(message):
        return team.call(c.ListMessages(message_id=message.id)).messages[0].answer_goes_to

    team.call(c.SendMessage("Before any task?", "human"), actor="ann")
    task = team.work("ann", {"a": ""}).task.id
    named = team.call(c.SendMessage("Tabs?", "human", task), actor="ann")
    unnamed = team.call(c.SendMessage("Spaces?", "human"), actor="ann")
    assert goes_to(named) == f"An answer goes to ann, who holds {task}."
    team.call(c.ReleaseTask(task), actor="ann")
    assert goes_to(named) == f"An answer goes to whoever begins {task} next."
    assert goes_to(unnamed) == "An answer goes to ann."
    team.call(c.SendMessage("Never", reply_to=named.id))
    shown = team.call(c.ShowTask(task))
    talk = [(one.text, [reply.text for reply in one.replies]) for one in shown.questions]
    assert talk == [("Tabs?", ["Never"]), ("Spaces?", [])] and "> Never" in shown.as_text()


def test_search_finds_tasks_comments_and_messages_as_they_are_now(tracker, team):
    def hits(text, **options):
        found = team.call(c.SearchProject(text, **options)).hits
        return sorted((hit.source, hit.id, hit.task_id, hit.matched) for hit in found)

    task, other = team.new("Parse dates", description="A parsing library"), team.new("Other")
    team.call(c.CommentOnTask(other, "First"))
    team.call(c.CommentOnTask(other, "It parses nothing => 登录"))
    team.call(c.SendMessage("Who parsed it?", "human", task))
    assert hits("parse") == [
        ("comment", 2, other, ["parses"]),
        ("message", 1, task, ["parsed"]),
        ("task", 0, task, ["Parse", "parsing"]),
    ]
    assert hits("=>") + hits("登录") == [("comment", 2, other, [x]) for x in ("=>", "登录")]
    assert hits(other) == [("task", 0, other, [])]
    team.call(c.UpdateTask(task, "Read dates", "With a library"))
    assert hits("parse", source="task") == []
    assert hits("reading") == [("task", 0, task, ["Read"])]


def test_the_landing_queue_has_titles_batches_and_causes(team, tmp_path):
    team.set(check_command=f"! ls bad || exit 1; until [ -e {tmp_path}/go ]; do sleep 0.02; done")
    names = ["a", "b", "bad", "c"]
    for name in names:
        team.work(name, {name: ""})
    with team.holding_the_slots():
        for name in names:
            team.start_landing(name)
        assert {(x.batch, x.cause) for x in team.call(c.ShowLandingQueue()).landings} == {
            (None, None)
        }
    team.wait_for(a="checking", b="checking", bad="waiting", c="waiting")
    queue = team.call(c.ShowLandingQueue())
    assert [(x.title, x.batch) for x in queue.landings] == [
        (f"Work of {name}", batch) for name, batch in zip(names, (1, 1, None, None), strict=True)
    ]
    assert queue.as_text().count("is checked in parts") == 4


def transcript_of(team, agent, text, **options):
    path = project_of(team.repo).folder / "outputs/fleet/session.log"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    output = team.call(c.RecordOutput(agent, "done", str(path), "The end"), actor="ann")
    return team.call(c.ReadTranscript(output.id, **options))


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode"])
def test_a_real_agent_s_transcript_is_readable(team, agent):
    recordings = Path(__file__).parents[1] / "fleet/recordings" / agent
    entries = transcript_of(team, agent, (recordings / "finish.txt").read_text()).entries
    at = entries.index(c.TranscriptEntry("result", "check passed"))
    assert entries[at - 1].kind == "call" and "sh check.sh" in entries[at - 1].text
    assert entries[-1] == c.TranscriptEntry("said", "I wrote hello.txt.")
    failed = transcript_of(team, agent, (recordings / "bad_login.txt").read_text())
    assert "error" in [entry.kind for entry in failed.entries]
    for recording in recordings.glob("*.txt"):
        assert '{"type"' not in transcript_of(team, agent, recording.read_text()).as_text()


def test_an_attempt_s_transcript_comes_in_pages_and_from_no_other_folder(team, repo):
    task = team.work("ann", {"a": ""}).task.id
    said = '{"type": "text", "part": {"text": "%s"}}\n'
    text = "".join(said % word for word in ("One", "Two", "x" * 9000)) + '{"type": "tool_us'
    page = transcript_of(team, "opencode", text, offset=1, limit=3, max_bytes=40)
    assert (page.total, page.entries[0].text, page.entries[2].kind) == (4, "Two", "text")
    assert "8,960 bytes are left out" in page.entries[1].text
    other = team.call(c.RecordOutput("claude", "", str(repo / "README.md"), "Kept"), actor="bob")
    assert team.call(c.ReadTranscript(other.id)) == c.Transcript(
        [c.TranscriptEntry("text", "Kept")], 1, is_whole=False
    )
    assert team.call(c.ShowTask(task)).attempts[0].output_ids == [other.id - 1]
