"""What every tracker does alike."""

import pytest

from soda_state.commands import (
    BlockTask,
    CloseTask,
    CommentOnTask,
    CreateTask,
    LinkTasks,
    ListTasks,
    ReadWorkState,
    ReopenTask,
    ShowTask,
    ShowTaskTree,
    StartRun,
    TaskLink,
    UnblockTask,
    UnlinkTasks,
    UpdateTask,
)
from soda_state.errors import Rejected
from soda_state.testing import immediate_client
from tests.support import git, refused

pytestmark = pytest.mark.usefixtures("tracker")

AWKWARD = [
    "--help",
    "- a bullet\n- another",
    "--",
    " spaces and a line break \n",
    "CR\r\nLF\u2028and \x1b[31m\\n 'single' \"double\" $(id) `id` %s {0}",
    "Résumé 日本語 🚀",
    "x\nCreated demo-aaaaaa: fake\n  [2020-01-01 00:00:00] human: not a real entry",
]


def titles(tasks):
    return [task.title for task in tasks]


def texts(soda, task):
    return [comment.text for comment in soda.call(ShowTask(task)).comments]


def test_a_created_task_reads_back(soda, new):
    parent, first, second = new("Milestone"), new("Schema"), new("Queue")
    task = soda.call(CreateTask("Writer", "One loop.", parent, 1, [first, second, first]))
    assert (task.title, task.description, task.status) == ("Writer", "One loop.", "open")
    assert (task.parent, task.priority, task.closed_at) == (parent, 1, None)
    assert sorted(task.blocked_by) == sorted([first, second])
    assert soda.call(ShowTask(parent)).children == [task]


def test_duplicates_are_two_tasks_and_two_comments(soda, new):
    first, second = new("Duplicate"), new("Duplicate")
    assert first != second
    for _ in range(2):
        soda.call(CommentOnTask(first, "Again"))
    assert (texts(soda, first), texts(soda, second)) == (["Again", "Again"], [])


def test_text_arrives_exactly_as_given(soda, new):
    for text in AWKWARD:
        task = new(text, description=text)
        comment = soda.call(CommentOnTask(task, text), actor="-x = ü")
        shown = soda.call(ShowTask(task))
        assert (shown.title, shown.description, shown.comments) == (text, text, [comment])
        assert (comment.text, comment.author) == (text, "-x = ü")


def test_an_update_changes_only_what_it_names(soda, new):
    parent, task = new("Milestone"), new("Old", description="Kept")
    changed = soda.call(UpdateTask(task, title="--new", priority=0, parent=parent))
    assert (changed.title, changed.description, changed.priority) == ("--new", "Kept", 0)
    assert changed.parent == parent
    cleared = soda.call(UpdateTask(task, description="", parent="", status="closed"))
    assert (cleared.description, cleared.parent, cleared.status) == ("", None, "closed")
    assert cleared.closed_at
    with refused("invalid", "nothing to change"):
        soda.call(UpdateTask(task))


def test_closing_twice_changes_nothing_and_reopening_undoes_it(soda, new):
    task = new()
    closed = soda.call(CloseTask(task, "Done"))
    assert closed.status == "closed"
    assert closed.closed_at
    assert soda.call(CloseTask(task, "Done again")) == closed
    reopened = soda.call(ReopenTask(task, "Not quite"))
    assert (reopened.status, reopened.closed_at) == ("open", None)
    assert soda.call(ReopenTask(task, "Twice")) == reopened
    assert texts(soda, task) == ["Done", "Not quite"]


def test_a_parent_closes_only_after_its_children(soda, new):
    parent = new()
    child = new(parent=parent)
    for command in CloseTask(parent, "Too soon"), UpdateTask(parent, status="closed"):
        with refused("wrong_status", child, Rejected):
            soda.call(command)
    assert texts(soda, parent) == []
    soda.call(CloseTask(child))
    assert soda.call(CloseTask(parent)).status == "closed"


def test_unknown_ids_are_rejected_before_anything_is_written(soda, new):
    task, ghost = new(), "demo-zzzzzz"
    before = soda.call(ReadWorkState())
    for request in (
        CreateTask("Orphan", parent=ghost),
        CreateTask("Orphan", blocked_by=[task, ghost]),
        UpdateTask(ghost, title="x"),
        UpdateTask(task, title="x", parent=ghost),
        CommentOnTask(ghost, "x"),
        CloseTask(ghost),
        ReopenTask(ghost),
        BlockTask(ghost, "x"),
        UnblockTask(ghost),
        LinkTasks(task, "blocks", ghost),
        LinkTasks(ghost, "related", task),
        UnlinkTasks(task, "blocks", ghost),
        ShowTask(ghost),
        ShowTaskTree(ghost),
        ListTasks(root=ghost),
        ListTasks(parent=ghost),
        ReadWorkState(ghost),
    ):
        with refused("not_found", ghost, Rejected):
            soda.call(request)
    assert soda.call(ReadWorkState()) == before


def test_neither_a_read_nor_a_rejected_command_makes_a_file(soda, repo):
    assert soda.call(ReadWorkState()).open == []
    with refused("not_found"):
        soda.call(CreateTask("Orphan", parent="nobody"))
    assert git(repo, "status", "--porcelain") == ""


def test_a_link_blocks_until_it_is_removed_or_its_blocker_closes(soda, new):
    first, second, third = new("First"), new("Second"), new("Third")
    for _ in range(2):
        soda.call(LinkTasks(first, "blocks", second))
    soda.call(LinkTasks(third, "depends_on", second))
    soda.call(LinkTasks(first, "related", third))
    assert set(map(TaskLink.as_text, soda.call(ShowTask(first)).links)) == {
        f"{first} blocks {second}",
        f"{first} related {third}",
    }
    state = soda.call(ReadWorkState())
    assert [task.blocked_by for task in state.blocked] == [[first], [second]]
    for _ in range(2):
        soda.call(UnlinkTasks(third, "depends_on", second))
    soda.call(CloseTask(first))
    state = soda.call(ReadWorkState())
    assert (titles(state.ready), state.blocked) == (["Second", "Third"], [])


def test_cycles_are_refused(soda, new):
    top = new()
    first = new(parent=top)
    second = new(blocked_by=[first])
    third = new(blocked_by=[second])
    for command in (
        LinkTasks(third, "blocks", first),
        LinkTasks(first, "depends_on", third),
        LinkTasks(top, "blocks", first),
        UpdateTask(top, parent=first),
        UpdateTask(top, parent=top),
        UpdateTask(third, parent=first),
        CreateTask("Never ready", parent=first, blocked_by=[top]),
    ):
        with refused("invalid", "cycle"):
            soda.call(command)
    with refused("invalid", "itself"):
        soda.call(LinkTasks(first, "related", first))


def test_a_task_is_blocked_and_unblocked_with_a_reason(soda, new):
    task = new("Deploy")
    waiting = new("Announce", blocked_by=[task])
    assert soda.call(BlockTask(task, "Needs a key")).status == "blocked"
    state = soda.call(ReadWorkState())
    assert (state.ready, titles(state.blocked)) == ([], ["Deploy", "Announce"])
    with refused("wrong_status", "task.unblock"):
        soda.call(ReopenTask(task))
    assert soda.call(UnblockTask(task, "Got it")).status == "open"
    assert texts(soda, task) == ["Needs a key", "Got it"]
    assert soda.call(ShowTask(waiting)).blocked_by == [task]
    soda.call(CloseTask(task))
    for command in BlockTask(task, "Late"), UnblockTask(task):
        with refused("wrong_status", "closed"):
            soda.call(command)


def test_work_state_covers_the_subtree_of_the_runs_root(soda, new):
    root, outside = new("Root"), new("Outside")
    part = new("Part", parent=root)
    new("Urgent", parent=part, priority=0)
    new("Waiting", parent=root, blocked_by=[outside])
    for task in root, outside, part:
        soda.call(CommentOnTask(task, f"On {task}"))
    assert len(soda.call(ReadWorkState()).open) == 5
    soda.call(StartRun("Spec", root_task=root))
    state = soda.call(ReadWorkState())
    assert (state.root, titles(state.open)) == (root, ["Urgent", "Part", "Waiting"])
    assert (titles(state.ready), titles(state.blocked)) == (["Urgent"], ["Waiting"])
    assert [comment.task_id for comment in state.comments] == [root, part]
    for limit in 0, 1, 3:
        newest = soda.call(ReadWorkState(comment_limit=limit)).comments
        assert newest == state.comments[::-1][:limit][::-1]
    assert titles(soda.call(ReadWorkState(part)).open) == ["Urgent"]


def test_a_run_whose_root_is_no_task_is_named(soda):
    soda.call(StartRun("Spec", root_task="gone"))
    with refused("not_found", "run's root task, 'gone'"):
        soda.call(ReadWorkState())


def test_lists_are_filtered_and_paged(soda, new):
    top = new("Größe", description="100% of a_b")
    child = new("Child", parent=top, priority=1)
    new("Grandchild", parent=child, priority=4)
    soda.call(CloseTask(new("Finished"), 'A café "quoted" (NEAR* OR'))

    def found(*text, **filters):
        return titles(soda.call(ListTasks(*text, **filters)).tasks)

    assert found() == found(" ") == ["Child", "Größe", "Finished", "Grandchild"]
    assert found("GRÖSSE") == found("%") == found("_ 100") == found(top) == ["Größe"]
    assert found('(near* "QUOTED" cafe\u0301') == found(status=["closed"]) == ["Finished"]
    assert found("größe café") == found(".*") == []
    assert found(root=top) == ["Child", "Grandchild"]
    assert found(parent=top) == found("child", priority=1) == ["Child"]
    page = soda.call(ListTasks(limit=2, offset=1))
    assert (titles(page.tasks), page.total) == (["Größe", "Finished"], 4)


def test_the_tree_is_drawn(soda, new):
    top = new("Top")
    first = new("Two\nlines", parent=top)
    inner = new("Inner", parent=first)
    last = new("Last", parent=top, priority=0)
    leaf = new("Leaf", parent=last)
    alone = new("Alone")
    soda.call(CloseTask(inner))
    assert soda.call(ShowTaskTree()).as_text().split("\n") == [
        f"{top}  P2  Top  [open]",
        f"├─ {first}  P2  Two lines  [open]",
        f"│  └─ {inner}  P2  Inner  [closed]",
        f"└─ {last}  P0  Last  [open]",
        f"   └─ {leaf}  P2  Leaf  [open]",
        f"{alone}  P2  Alone  [open]",
    ]
    assert [node.task.id for node in soda.call(ShowTaskTree(last)).nodes] == [last, leaf]


def test_a_worktree_shares_the_main_checkouts_tasks(soda, soda_home, repo, new):
    task = new("Shared")
    git(repo, "add", "--all")
    git(repo, "commit", "--message=Tasks")
    soda.call(CommentOnTask(task, "Not in the worktree's copy"))
    git(repo, "worktree", "add", "../elsewhere")
    with immediate_client(repo.parent / "elsewhere", home=soda_home) as away:
        away.call(CommentOnTask(task, "From afar"))
        assert texts(away, task) == ["Not in the worktree's copy", "From afar"]
    assert git(repo.parent / "elsewhere", "status", "--porcelain") == ""


def test_a_reset_takes_back_a_change_only_under_trace(soda, repo, new):
    task = new()
    git(repo, "add", "--all")
    git(repo, "commit", "--message=Tasks")
    soda.call(CloseTask(task, "Done"))
    git(repo, "reset", "--hard")
    status, said = ("open", []) if (repo / ".trace").exists() else ("closed", ["Done"])
    assert soda.call(ShowTask(task)).status == status
    soda.call(CommentOnTask(task, "After"))
    assert (soda.call(ShowTask(task)).status, texts(soda, task)) == (status, [*said, "After"])
