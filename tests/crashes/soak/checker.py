"""Comparing what producers were promised with what the stores themselves hold."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from soda_state.checkpoints.store import checkpoints_path
from soda_state.commands import ShowTask
from soda_state.testing import immediate_client
from tests.crashes.soak.producer import WRITER_KILLED
from tests.support import git, project_of
from tests.upkeep.support import sql

_MARK = re.compile(r"p\d+e\d+x\d+z")
_IN_NO_ORDER = {"branches", "merged", "tracker"}
_TRACKER_FILES = (".sudocode/issues.jsonl", ".sudocode/specs.jsonl", ".trace/issues.jsonl")


class Fault(NamedTuple):
    sort: str  # lost, doubled, reordered, refused or leftover
    what: str


class Ending(NamedTuple):
    seq: int
    code: str | None
    message: str | None


def journal_of(site):
    select = "SELECT id, seq, error ->> 'code', error ->> 'message' FROM receipts"
    return {id: Ending(*rest) for id, *rest in sql(project_of(site.repo).database, select)}


def check(site, entries):
    """`entries` are those of every producer, all of which have finished."""
    journal = journal_of(site)
    spoilt = {_episode(id) for id, ending in journal.items() if ending.code == WRITER_KILLED}
    for entry in entries:
        if entry.id not in journal:
            yield Fault("lost", f"{entry.kind} {entry.id} has no receipt")
    entries = sorted((e for e in entries if e.id in journal), key=lambda e: journal[e.id].seq)
    yield from _check_journal(entries, journal, spoilt)
    for store, marks in _marks_by_store(site):
        yield from _check_store(store, marks, [e for e in entries if e.store == store], journal)
    yield from _check_retries(site, entries, journal, spoilt)
    yield from _check_soundness(site)
    for stray in _strays(site.repo):
        if not spoilt.intersection(map(_episode, _MARK.findall(stray))):
            yield Fault("leftover", stray)


def _check_journal(entries, journal, spoilt):
    latest_begun = entries[0]
    for entry in entries:
        ending = journal[entry.id]
        if entry.accepted_at < latest_begun.begun_at:
            yield Fault("reordered", f"{entry.id} was accepted before {latest_begun.id} was sent")
        latest_begun = max(latest_begun, entry, key=lambda one: one.begun_at)
        if entry.receipt.seq not in (None, ending.seq):
            yield Fault("doubled", f"{entry.id} has receipts {entry.receipt.seq} and {ending.seq}")
        if ending.code not in (None, *entry.expected) and _episode(entry.id) not in spoilt:
            yield Fault("refused", f"{entry.kind} {entry.id}: {ending.code}: {ending.message}")


def _check_store(store, marks, entries, journal):
    """A command that was set aside may have taken effect or not, but still only once."""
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


def _check_retries(site, entries, journal, spoilt):
    """A retried command runs under an id of the writer's making, which is in the receipt."""
    select = "SELECT intent FROM iterations WHERE intent LIKE 'retried %'"
    rows = sql(project_of(site.repo).database, select)
    counts = Counter(_episode(intent.removeprefix("retried ")) for (intent,) in rows)
    for entry in entries:
        if entry.kind == "queue.retry" and _episode(entry.id) not in spoilt:
            ending = journal.get(entry.receipt.result["command_id"])
            count = counts[_episode(entry.id)]
            if count != 1 and not (ending and ending.code == WRITER_KILLED):
                yield Fault("doubled" if count else "lost", f"{entry.id} retried {count} times")


def _check_soundness(site):
    project = project_of(site.repo)
    for path in (project.database, project.queue, checkpoints_path(project)):
        if (verdict := sql(path, "PRAGMA integrity_check")) != [("ok",)]:
            yield Fault("lost", f"{path.name} is damaged: {verdict}")
    git(site.repo, "fsck", "--no-dangling")
    if sql(project.database, "SELECT 1 FROM intents"):
        yield Fault("leftover", "an intent outlived its command")


def _strays(repo):
    changes = git(repo, "status", "--porcelain").splitlines()
    yield from (line for line in changes if not re.search(r"\.(sudocode|trace)/", line))
    yield from git(repo, "worktree", "list").splitlines()[1:]
    yield from git(repo, "branch", "--list", "work-*", "side-*").splitlines()
    for pattern in (".git/**/*.lock", "**/*.soda-new", "**/*.soda-unapplied"):
        yield from map(str, repo.glob(pattern))


def _episode(id):
    """An episode in which a command was set aside is "spoilt": its later ones may be refused."""
    return id.partition("x")[0]
