"""Arguments as other programs send them, in JSON Lines. HTTP and MCP read them the same way."""

import json

import pytest

from soda_state.client.json_lines import read_request
from soda_state.commands import BeginTask, CreateTask, PlannedTask, PlanTasks, ShowTask


def read(kind, args, **envelope):
    return read_request(json.dumps({"kind": kind, "args": args, **envelope}).encode())


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"title": "a", "priority": "1"}, CreateTask("a", priority=1)),
        ({"title": "a", "priority": 1.0}, CreateTask("a", priority=1)),
        ({"title": "a", "priority": "P0"}, CreateTask("a", priority=0)),
        (
            {"title": 404, "blockedBy": '["i-1", "i-2"]'},
            CreateTask("404", blocked_by=["i-1", "i-2"]),
        ),
        ({"title": "[1]", "tags": "ui", "parent": None}, CreateTask("[1]", tags=["ui"])),
        ('{"task-id": "null"}', ShowTask("null")),
        ({"review": "False", "wait_seconds": "1.5", "tags": "null"}, BeginTask(wait_seconds=1.5)),
        (
            {"tasks": '[{"key": 1, "title": "a", "priority": "0"}]'},
            PlanTasks([PlannedTask("a", key="1", priority=0)]),
        ),
        ({"review": 1, "lease_seconds": "null"}, BeginTask(review=True)),
    ],
)
def test_a_plain_meaning_is_taken(sent, meant):
    request, line = read(meant.kind, sent, id=7)
    assert (request, line.id) == (meant, "7")


@pytest.mark.parametrize(
    "sent",
    [
        {"priority": 1.5},
        {"priority": True},
        {"priority": "high"},
        {"priority": "9"},
        {"tags": "a, b"},
        {"tags": "['a']"},
        {"description": 1.10},
        {"Title": "another"},
    ],
)
def test_what_is_not_plain_is_refused_by_name(sent):
    error = read("task.create", {"title": "a", **sent}).error
    assert error.code == "invalid"
    assert repr(*sent) in error.message
