"""Comparing what producers were promised with what the stores themselves hold."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from soda_state import Client
from soda_state.commands import ListTasks, PruneWorktrees, ShowTask
from soda_state.contrib.langgraph.store.database import checkpoints_path
from soda_state.testing import immediate_client
from tests.crashes.soak import person
from tests.crashes.soak.producer import DEAD_LETTERED
from tests.landing import invariants
from tests.support import git, project_of
from tests.upkeep.support import sql

_MARK = re.compile(r"p\d+e\d+x\d+z")
_SLOT = "/checks/slot."
_IN_NO_ORDER = {"branches", "merged", "tracker"}
_TRACKER_FILES = (".sudocode/issues.jsonl", ".sudocode/specs.jsonl", ".trace/issues.jsonl")


class Fault(NamedTuple):
    sort: str  # lost, doubled, reordered, refused, leftover, unchecked or unfenced
    what: str


class Outcome(NamedTuple):
    seq: int
    code: str | None
    message: str | None


def journal_of(site):
    select = "SELECT id, seq, error ->> 'code', error ->> 'message' FROM receipts"
    return {id: Outcome(*rest) for id, *rest in sql(project_of(site.repo).database, select)}


def dead_letters(site):
    return [id for id, outcome in journal_of(site).items() if outcome.code == DEAD_LETTERED]


def refused_for_a_merge(site):
    """As they should be, while the person is in the middle of one."""
    outcomes = journal_of(site).items()
    return [id for id, outcome in outcomes if "A merge is under way" in (outcome.message or "")]


def passed_checks(repo):
    return repo.with_name(f"{repo.name}-passed-checks")


def covered_kinds(site, entries):
    """The kinds of which a command was applied, or rejected in a way that its episode expects."""
    journal = journal_of(site)
    ended = (entry for entry in entries if entry.id in journal)
    return {entry.kind for entry in ended if journal[entry.id].code in (None, *entry.expected)}


def check(site, entries):
    """`entries` are those of every producer, all of which have finished."""
    journal = journal_of(site)
    disrupted = set(map(_episode, [*dead_letters(site), *refused_for_a_merge(site)]))
    for entry in entries:
        if entry.id not in journal:
            yield Fault("lost", f"{entry.kind} {entry.id} has no receipt")
    entries = sorted((e for e in entries if e.id in journal), key=lambda e: journal[e.id].seq)
    yield from _check_journal(entries, journal, disrupted)
    for store, marks in _marks_by_store(site):
        # Only a later command of its episode brings a commit to main.
        never_merged = disrupted if store == "merged" else ()
        own = [e for e in entries if e.store == store and _episode(e.id) not in never_merged]
        yield from _check_store(store, marks, own, journal)
    yield from _check_retries(site, entries, journal, disrupted)
    yield from _check_landings(site, entries, disrupted)
    yield from check_persons_work(site.repo)
    yield from _check_integrity(site)
    for leftover in _leftovers(site.repo):
        if not disrupted.intersection(map(_episode, _MARK.findall(leftover))):
            yield Fault("leftover", leftover)


def _check_journal(entries, journal, disrupted):
    latest_begun = entries[0]
    for entry in entries:
        outcome = journal[entry.id]
        if entry.accepted_at < latest_begun.begun_at:
            yield Fault("reordered", f"{entry.id} was accepted before {latest_begun.id} was sent")
        latest_begun = max(latest_begun, entry, key=lambda one: one.begun_at)
        if entry.receipt.seq not in (None, outcome.seq):
            yield Fault("doubled", f"{entry.id} has receipts {entry.receipt.seq} and {outcome.seq}")
        if outcome.code not in (None, *entry.expected) and _episode(entry.id) not in disrupted:
            yield Fault("refused", f"{entry.kind} {entry.id}: {outcome.code}: {outcome.message}")


def _check_store(store, marks, entries, journal):
    """A command that was dead-lettered may have taken effect or not, but still only once."""
    counts = Counter(marks)
    applied = [entry.id for entry in entries if journal[entry.id].code is None]
    yield from (Fault("lost", f"{id} is not in {store}") for id in applied if id not in counts)
    for mark, count in counts.items():
        if count > 1:
            yield Fault("doubled", f"{mark} is in {store} {count} times")
    both = counts.keys() & applied
    found, wanted = ([id for id in dict.fromkeys(ids) if id in both] for ids in (marks, applied))
    if store not in _IN_NO_ORDER and found != wanted:
        first = next(a for a, b in zip(found, wanted, strict=True) if a != b)
        yield Fault("reordered", f"{first} comes too early in {store}")


def _marks_by_store(site):
    project = project_of(site.repo)

    def column(name, table, database=project.database):
        return " ".join(
            row[0] for row in sql(database, f"SELECT {name} FROM {table} ORDER BY rowid")
        )

    with immediate_client(site.repo, home=project.home) as client:
        comments = client.call(ShowTask(site.task)).comments
    log = ("log", "--reverse", "--format=%s", "--no-merges", "main")
    texts = {
        "outputs": column("summary", "agent_outputs"),
        "messages": column("text", "messages"),
        "inputs": column("content", "human_inputs"),
        "runs": column("spec_content", "runs"),
        "iterations": column("intent", "iterations"),
        "checkpoints": column("id", "checkpoints", checkpoints_path(project)),
        "memory": project.memory.read_text(),
        "comments": " ".join(comment.text for comment in comments),
        "tracker": " ".join(
            path.read_text() for name in _TRACKER_FILES if (path := site.repo / name).exists()
        ),
        "branches": git(site.repo, "branch", "--list", "--format=%(refname)"),
        "commits": git(site.repo, *log, "--first-parent"),
        "merged": git(site.repo, *log),
    }
    stores = list(texts.items())
    if site.trace_home:  # Trace keeps everything twice.
        own = Path(site.trace_home, "trace.db")
        posted = column("content", "comments", own)
        stores.append(("tracker", f"{column('title || description', 'issues', own)} {posted}"))
    return [(store, _MARK.findall(text)) for store, text in stores]


def _check_retries(site, entries, journal, disrupted):
    """A retried command runs under an id of the writer's making, which is in the receipt."""
    select = "SELECT intent FROM iterations WHERE intent LIKE 'retried %'"
    rows = sql(project_of(site.repo).database, select)
    counts = Counter(_episode(intent.removeprefix("retried ")) for (intent,) in rows)
    for entry in entries:
        if entry.kind == "queue.retry" and _episode(entry.id) not in disrupted:
            outcome = journal.get(entry.receipt.result["command_id"])
            count = counts[_episode(entry.id)]
            if count != 1 and not (outcome and outcome.code == DEAD_LETTERED):
                yield Fault("doubled" if count else "lost", f"{entry.id} retried {count} times")


def _check_landings(site, entries, disrupted):
    """A task that was begun is closed if and only if its commit is on main, once and checked."""
    tips = invariants.tips(site.repo)
    landings, reverts = Counter(t.landed for t in tips), Counter(t.reverted for t in tips)
    episodes = {e.command.task_id: _episode(e.id) for e in entries if e.kind == "task.begin"}
    with immediate_client(site.repo, home=project_of(site.repo).home) as client:
        statuses = {task: client.call(ShowTask(task)).status for task in episodes}
    for task, status in statuses.items():
        counts = f"{task} has {landings[task]} landings and {reverts[task]} reverts"
        if max(landings[task], reverts[task]) > 1:
            yield Fault("doubled", counts)
        is_on_main = landings[task] > reverts[task]
        # After a dead letter, the task may wait for the next begin to be updated.
        if is_on_main != (status == "closed") and episodes[task] not in disrupted:
            yield Fault("lost", f"{counts}, and is {status}")
    yield from _check_tips(site, tips)


def check_landings_under_way(site):
    """What must hold of landings at any moment, while others go on working.

    A task is left out if it changes as we look, or is marked as one that is about to be updated.
    """
    project = project_of(site.repo)

    def look():
        select = (
            "SELECT task_id, max(needs_task_update), group_concat(ending) FROM attempts GROUP BY 1"
        )
        tips = invariants.tips(site.repo)
        on_main = Counter(tip.landed for tip in tips)
        on_main.subtract(tip.reverted for tip in tips)
        return tips, {task: (on_main[task], *rest) for task, *rest in sql(project.database, select)}

    _, before = look()
    with Client.open(site.repo) as client:
        listed = client.send(ListTasks(status=["closed"]))
    tips, after = look()
    closed = {task["id"] for task in listed.result["tasks"]} if listed.result else None
    for task, (landings, is_marked, _) in after.items():
        is_settled = closed is not None and before.get(task) == after[task] and not is_marked
        if landings > 1:
            yield Fault("doubled", f"{task} is on main {landings} times")
        elif is_settled and (task in closed) != bool(landings):
            yield Fault("lost", f"after a kill, {task} had {landings} landings, against its status")
    yield from _check_tips(site, tips)


def _check_tips(site, tips):
    for commit in invariants.unchecked(site.repo, passed_checks(site.repo)):
        yield Fault("unchecked", f"{commit} was the tip of main, and passed no check")
    for tip in tips:
        if tip.actor.startswith("stale-"):
            yield Fault("unfenced", f"{tip.actor} landed {tip.landed} after its attempt had ended")


def check_persons_work(repo):
    if not (made := person.made_files(repo)).exists():
        return
    on_main = set(git(repo, "ls-tree", "--name-only", "main").split())
    for name in made.read_text().split():
        if name not in on_main:
            yield Fault("lost", f"{name}, which the person committed, is not on main")
    if (repo / person.EDITED_FILE).read_text() != person.EDIT:
        yield Fault("lost", f"the person's edit of {person.EDITED_FILE} is gone")


def _check_integrity(site):
    project = project_of(site.repo)
    for path in (project.database, project.queue, checkpoints_path(project)):
        if (verdict := sql(path, "PRAGMA integrity_check")) != [("ok",)]:
            yield Fault("lost", f"{path.name} is damaged: {verdict}")
    git(site.repo, "fsck", "--no-dangling")
    if sql(project.database, "SELECT 1 FROM intents"):
        yield Fault("leftover", "an intent outlived its command")


def _leftovers(repo):
    edited = [f":!{person.EDITED_FILE}"] if person.made_files(repo).exists() else []
    changes = git(repo, "status", "--porcelain", *edited).splitlines()
    yield from (line for line in changes if not re.search(r"\.(sudocode|trace)/", line))
    yield from (line for line in _worktrees(repo) if _SLOT not in line)
    yield from git(repo, "branch", "--list", "work-*", "side-*").splitlines()
    for pattern in (".git/**/*.lock", "**/*.soda-new", "**/*.soda-unapplied"):
        yield from map(str, repo.glob(pattern))
    # All episodes share the checks' worktrees, so those count only if one more prune keeps them.
    # That prune comes last, since it would also clear what the episodes should have.
    with Client.open(repo) as client:
        client.call(PruneWorktrees())
    yield from (line for line in _worktrees(repo) if _SLOT in line)


def _worktrees(repo):
    return git(repo, "worktree", "list").splitlines()[1:]


def _episode(id):
    """Once a command is dead-lettered, the later ones of its episode may be refused."""
    return id.partition("x")[0]
