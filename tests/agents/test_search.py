import sqlite3
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from soda_state import Client
from soda_state.commands import (
    AddInput,
    AppendMemory,
    BeginIteration,
    DeleteRun,
    RecordOutput,
    ReplaceMemory,
    SearchProject,
    StartRun,
    UpdateOutput,
)
from soda_state.errors import SodaWarning
from soda_state.search import index, refresh
from soda_state.system.files import FileLock
from tests.support import cli, project_of, refused


@pytest.fixture
def project(soda, repo):
    return project_of(repo)


def record(soda, summary, content=None):
    return soda.call(RecordOutput("executor", summary, content=content)).id


def found(soda, text, **options):
    return [(hit.source, hit.id) for hit in soda.call(SearchProject(text, **options)).hits]


def excerpts(soda, text):
    return [hit.excerpt for hit in soda.call(SearchProject(text)).hits]


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def test_all_three_sources_are_searched_or_only_one(soda):
    record(soda, "Nothing of interest")
    record(soda, "The login tests pass")
    soda.call(AddInput("Please test the login page"))
    soda.call(AppendMemory("Use tabs.\nTesting logins needs Redis."))
    assert sorted(found(soda, "login test")) == [("input", 1), ("memory", 2), ("output", 2)]
    (hit,) = soda.call(SearchProject("login test", source="input")).hits
    assert (hit.excerpt, hit.actor) == ("Please test the login page", "test")


def test_a_summary_outranks_content_and_pages_follow_the_ranking(soda):
    in_summary = record(soda, "fixed the deadlock", "details of the change")
    older, newer = (record(soda, "fixed the thing", "details of the deadlock") for _ in range(2))
    ranked = [("output", id) for id in (in_summary, newer, older)]
    assert found(soda, "deadlock") == ranked
    assert found(soda, "deadlock", limit=1, offset=1) == ranked[1:2]


def test_partial_matches_are_given_only_when_nothing_has_them_all(soda):
    record(soda, "flaky login test")
    record(soda, "slow login page")
    exact, loose = (soda.call(SearchProject(text)) for text in ("flaky login", "why flaky login?"))
    assert ([hit.id for hit in exact.hits], exact.partial) == ([1], False)
    assert ([hit.id for hit in loose.hits], loose.partial) == ([1, 2], True)
    assert soda.call(SearchProject("flaky login", offset=1)).hits == []


@pytest.mark.parametrize(
    ("stored", "query", "decoy"),
    [
        ("use foo-bar here", "foo-bar", "bar or foo"),
        ("a red fox", '"red fox"', "the fox is red"),
        ("commit a37ebc8 broke it", "a37e*", "commit ba37e"),
        ("do NOT retry", "NOT", "retry"),
        ("it said hello", 'said "hello', "hello"),
        ("see body:text", "body:text", "text"),
        ("in src/auth/login.py:12", "auth/login.py", "login.py of auth"),
        ("before\0after", "after", "before"),
        ("Le café est fermé", "CAFE", "caff"),
        (unicodedata.normalize("NFD", "バグを直した"), "バグ", "ハグ"),
        ("ОШИБКА входа", "ошибка", "входа"),
        ("修复了登录问题", "登录", "录登"),
        ("修复login问题", "login", "问题"),
        ("로그인을 고쳤다", "로그인", "로그"),
        ("แก้ไขข้อผิดพลาดแล้ว", "ผิดพลาด", "ข้อ"),
        ("यह किताब है", "किताब", "कातिब"),
        ("تم إصلاح الخطأ", "إصلاح", "الخطأ"),
        ("⚠️warning🦀", "warning", "⚠️"),
        ("shipped 🚀", "🚀", "shipped"),
        ("x => y", "=>", "x = y > z"),
    ],
)
def test_text_is_found_as_people_write_it(soda, stored, query, decoy):
    record(soda, stored)
    record(soda, decoy)
    assert excerpts(soda, query) == [unicodedata.normalize("NFC", stored).replace("\0", " ")]


@settings(
    max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.text(max_size=30) | st.text("\"'*^:(){}+-\\%_ \0\1aNEAROD", max_size=12))
@example("NEAR(a b) OR")
@example("'; DROP TABLE documents; --")
def test_any_text_is_a_query_that_finds_itself(soda, text):
    id = record(soda, text)
    hits = found(soda, text, limit=1000)
    assert ("output", id) in hits if text.strip() else hits == []


def test_a_pasted_log_is_cut_with_a_warning(soda):
    record(soda, "timeout")
    with pytest.warns(SodaWarning, match="first 1000 characters"):
        assert found(soda, "timeout " * 10_000) == [("output", 1)]


def test_the_excerpt_of_long_content_is_its_best_line(soda):
    record(
        soda, "Ran the suite", "login ok\n" * 50_000 + "x" * 500 + " login timeout\n" + "." * 999
    )
    (excerpt,) = excerpts(soda, "timeout login")
    assert excerpt.startswith("Ran the suite — …xxx")
    assert " login timeout ..." in excerpt
    assert len(excerpt) < 250


def test_updates_and_deletes_are_followed(soda):
    run = soda.call(StartRun("spec"))
    soda.call(BeginIteration("work"))
    ids = [record(soda, "apple") for _ in range(3)]
    soda.call(AddInput("apple"))
    assert len(found(soda, "apple")) == 4
    for id in (ids[0], ids[2]):
        soda.call(UpdateOutput(id, summary="pear"))
    assert sorted(found(soda, "apple")) == [("input", 1), ("output", ids[1])]
    assert sorted(found(soda, "pear")) == [("output", ids[0]), ("output", ids[2])]
    soda.call(DeleteRun(run.id))
    assert found(soda, "apple pear") == []


def test_only_what_changed_is_indexed_again(soda, monkeypatch):
    for _ in range(5):
        record(soda, "apple")
    found(soda, "apple")
    soda.call(UpdateOutput(2, summary="pear"))
    record(soda, "pear")
    added, add = [], index.Index.add
    monkeypatch.setattr(index.Index, "add", lambda *args: added.append(add(*args)))
    assert len(found(soda, "pear")) == sum(added) == 2


def test_the_log_of_edits_is_bounded_and_an_index_left_behind_is_rebuilt(soda, project):
    for _ in range(3):
        record(soda, "apple")
    found(soda, "apple")
    soda.call(UpdateOutput(1, summary="pear"))
    with closing(sqlite3.connect(project.database)) as db, db:
        db.executemany("UPDATE agent_outputs SET content = ? WHERE id = 2", [("x",)] * 10_050)
        assert db.execute("SELECT count(*) FROM search_edits").fetchone() == (10_000,)
    assert found(soda, "pear") == [("output", 1)]


@pytest.mark.filterwarnings("ignore:.*not all UTF-8")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_hand_edits_of_the_memory_are_followed(soda, project, encoding):
    soda.call(ReplaceMemory("apple"))
    assert found(soda, "apple") == [("memory", 1)]
    project.memory.write_bytes("café\r\n\r\npear\r\n".encode(encoding))
    assert found(soda, "apple pear") == [("memory", 3)]
    project.memory.unlink()
    assert found(soda, "pear") == []


def test_a_note_is_found_with_its_heading_and_its_wrapped_lines(soda):
    memory = [
        "## Database",
        "- Use WAL,",
        "  never a rollback journal",
        "- Vacuum weekly",
        "## Deploys",
        "The staging machine is rebuilt from nothing every night, and so it has no",
        "cache in the morning.",
        "Use WAL there too.",
    ]
    soda.call(ReplaceMemory("\n".join(memory)))
    assert found(soda, "database wal journal") == [("memory", 2)]
    assert found(soda, "staging cache") == [("memory", 6)]
    assert found(soda, "deploys wal") == [("memory", 8)]


@pytest.mark.parametrize("since", ["more outputs", "an update"])
def test_a_restored_database_is_noticed(repo, tmp_path, since):
    with Client.open(repo) as soda:
        record(soda, "apple")
        record(soda, "apple")
        copy_database(project_of(repo).database, tmp_path / "backup")
        soda.call(UpdateOutput(1, "lost") if since == "an update" else RecordOutput("a", "lost"))
        assert len(found(soda, "lost")) == 1
    copy_database(tmp_path / "backup", project_of(repo).database)
    with Client.open(repo) as soda:
        record(soda, "pear")
        soda.call(UpdateOutput(record(soda, "apple"), "pear"))
        assert [len(found(soda, word)) for word in ("lost", "apple", "pear")] == [0, 2, 2]


@pytest.mark.parametrize("kept_bytes", [0, 50, 5000])
def test_a_damaged_index_is_rebuilt(soda, project, kept_bytes):
    record(soda, "apple")
    found(soda, "apple")
    path = index.path_of(project)
    path.write_bytes(path.read_bytes()[:kept_bytes] + b"\xff" * kept_bytes)
    assert found(soda, "apple") == [("output", 1)]


def test_a_row_that_is_not_utf8_does_not_end_the_search(soda, project):
    record(soda, "apple")
    with closing(sqlite3.connect(project.database)) as db, db:
        db.execute("UPDATE agent_outputs SET content = CAST(? AS TEXT)", (b"pear \xff",))
    assert excerpts(soda, "pear") == ["apple — pear \ufffd"]


def test_a_long_history_is_indexed_in_several_commits(soda, monkeypatch):
    monkeypatch.setattr(refresh, "ROWS_PER_COMMIT", 2)
    for _ in range(5):
        record(soda, "apple")
    assert len(found(soda, "apple")) == 5


def test_a_searcher_killed_while_indexing_loses_nothing(soda, repo):
    record(soda, "apple")
    searcher = """
import os, soda_state.commands, soda_state.system.faults
soda_state.system.faults.hook = lambda point: os.kill(os.getpid(), 9)
soda_state.Client.open().call(soda_state.commands.SearchProject("apple"))
"""
    assert subprocess.run([sys.executable, "-c", searcher], cwd=repo).returncode == -9
    assert found(soda, "apple") == [("output", 1)]


def test_the_wait_for_another_searcher_is_bounded(soda, project, monkeypatch):
    monkeypatch.setattr(index, "LOCK_TIMEOUT_SECONDS", 0)
    with closing(FileLock(project.runtime / "search.lock")) as lock, lock, refused("locked"):
        found(soda, "apple")


def test_concurrent_searchers_each_see_their_own_submits(client):
    def submit_and_search(number):
        client.submit(RecordOutput("executor", f"word{number}"))
        return excerpts(client, f"word{number}")

    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(submit_and_search, range(40)))
    assert results == [[f"word{number}"] for number in range(40)]


def test_the_command_line_prints_a_line_for_each_hit(soda, repo):
    soda.call(AppendMemory("apple \x1b[2J pie"))
    assert cli(repo, "search", "apple").stdout == "memory line 1: apple \\x1b[2J pie\n"
