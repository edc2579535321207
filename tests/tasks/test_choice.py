"""Which tracker a project gets, and that it keeps it."""

import pytest

from soda_state import Client
from soda_state.commands import (
    CreateTask,
    ListTasks,
    ShowTracker,
    TrackerChoice,
    UseTracker,
)
from soda_state.errors import SodaWarning
from soda_state.testing import immediate_client
from tests.support import git, refused
from tests.tasks.fixtures import hide_trc


@pytest.mark.parametrize(
    ("folders", "has_trc", "wish", "chosen"),
    [
        ([], False, "", "sudocode"),
        ([], True, "", "trace"),
        ([".trace"], False, "", "trace"),
        ([".sudocode"], True, "", "sudocode"),
        ([".trace", ".sudocode"], True, "", "trace"),
        ([".trace"], True, "sudocode", "sudocode"),
        ([".sudocode"], False, " Trace", "trace"),
    ],
)
def test_the_choice(double, soda, repo, monkeypatch, folders, has_trc, wish, chosen):
    for folder in folders:
        (repo / folder).mkdir()
    if not has_trc:
        hide_trc(monkeypatch)
    monkeypatch.setenv("SODA_TRACKER", wish)
    for _ in range(2):
        shown = soda.call(ShowTracker())
        assert (shown.name, shown.stored) == (chosen, False)
    assert git(repo, "status", "--porcelain") == ""


def test_outside_git_trace_is_not_chosen(double, monkeypatch):
    monkeypatch.delenv("SODA_TRACKER")
    with immediate_client() as soda:
        assert soda.call(ShowTracker()).name == "sudocode"


def test_an_unknown_tracker_name_is_rejected(soda, monkeypatch):
    monkeypatch.setenv("SODA_TRACKER", "jira")
    with refused("invalid", "SODA_TRACKER is 'jira'"):
        soda.call(CreateTask("Anything"))


def test_the_first_command_stores_its_callers_choice(double, client, repo, tmp_path, monkeypatch):
    home = tmp_path / "not" / "there" / "yet"
    monkeypatch.setenv("TRACE_HOME", str(home))
    ticket = client.submit(CreateTask("First"))
    monkeypatch.setenv("TRACE_HOME", str(tmp_path / "other"))
    monkeypatch.setenv("SODA_TRACKER", "sudocode")
    with pytest.warns(SodaWarning, match=f"now uses Trace, in {home}"):
        ticket.result()
    with Client.open(repo) as other:
        assert other.send(CreateTask("Second")).warnings == []
        assert other.call(ShowTracker()) == TrackerChoice("trace", True, str(home))
    assert (home / "trace.db").exists()
    assert not (tmp_path / "other").exists()
    assert not (repo / ".sudocode").exists()


def test_a_command_changes_the_choice_and_loses_nothing(double, soda, new):
    new("In Trace")
    assert soda.call(UseTracker("sudocode")) == TrackerChoice("sudocode", True, None)
    new("Embedded")
    assert [task.title for task in soda.call(ListTasks()).tasks] == ["Embedded"]
    soda.call(UseTracker("trace"))
    assert [task.title for task in soda.call(ListTasks()).tasks] == ["In Trace"]
    for wrong in UseTracker("trace", "relative"), UseTracker("sudocode", "/absolute"):
        with refused("invalid", "trace_home"):
            soda.call(wrong)


def test_without_trc_a_command_says_where_to_get_it_and_reads_go_on(double, soda, new, monkeypatch):
    new("Still readable")
    hide_trc(monkeypatch)
    with refused("tool_missing", "github.com/dschartman/trace.*PyPI package named trc"):
        new()
    assert soda.call(ListTasks()).total == 1


def test_a_missing_trc_does_not_store_the_choice(soda, repo, new, monkeypatch):
    (repo / ".trace").mkdir()
    hide_trc(monkeypatch)
    with refused("tool_missing"):
        new()
    assert not soda.call(ShowTracker()).stored


@pytest.mark.parametrize("status", [0, 2])
def test_another_program_named_trc_is_detected(double, new, tmp_path, status):
    (tmp_path / "trace-double" / "trc").write_text(f"#!/bin/sh\nexit {status}\n")
    with refused("trc_failed", "github.com/dschartman/trace"):
        new()
