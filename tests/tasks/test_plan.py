"""A whole graph of tasks at once, on each tracker."""

import json

import pytest

from soda_state.commands import ListTasks, PlannedTask, PlanTasks, ShowTask
from tests.support import cli, refused

YAML = """\
tasks:
  - key: no
    title: 1.10
    description:
    priority: 1
    blocked_by: 2
  - {key: 2, title: Café}
"""
JSON = json.dumps(
    [{"key": "no", "title": "1.10", "priority": 1, "blocked_by": [2]}, {"key": 2, "title": "Café"}],
    indent="\t",
)


def plan(soda, **tasks):
    planned = [PlannedTask(**{"title": key, "key": key, **fields}) for key, fields in tasks.items()]
    return soda.call(PlanTasks(planned)).ids


def test_keys_and_ids_link_tasks_in_any_order(tracker, soda, new):
    old = new("Old")
    ids = plan(
        soda,
        form={"parent": "epic", "blocked_by": ["table", old]},
        table={"parent": "epic"},
        epic={"parent": new("Root"), "blocked_by": ["form"]},
    )
    assert list(ids) == ["form", "table", "epic"]
    form, epic = (soda.call(ShowTask(ids[key])) for key in ("form", "epic"))
    assert (form.parent, set(form.blocked_by)) == (epic.id, {ids["table"], old})
    assert (epic.title, epic.blocked_by) == ("epic", [form.id])


def test_a_bad_plan_creates_nothing(tracker, soda, new):
    root = new("Root")
    waiter = new("Waiter", blocked_by=[root])
    too_much = {"title": "x" * 501} if tracker == "embedded" else {"tags": ["ui"]}
    for code, words, last in [
        ("not_found", "Did you mean 'first'", {"blocked_by": ["frist"]}),
        ("invalid", "cycle", {"parent": "last"}),
        ("invalid", "cycle", {"parent": "first", "blocked_by": ["first"]}),
        ("invalid", "cycle", {"parent": root, "blocked_by": [waiter]}),
        ("invalid", "have the key 'first'", {"key": "first"}),
        ("invalid", "is the id of a task", {"key": root}),
        ("invalid" if tracker == "embedded" else "unsupported", "Task 'last'", too_much),
    ]:
        with refused(code, words):
            plan(soda, first={}, last=last)
    assert len(soda.call(ListTasks()).tasks) == 2


@pytest.mark.parametrize(
    "text", [YAML, JSON, f"```json\n{JSON}\n```", f"The plan:\n\n~~~yaml\n{YAML}\n~~~\nEnjoy!\n"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_command_line_reads_yaml_and_json(embedded, soda, repo, text, encoding):
    saved = text.replace("\n", "\r\n").encode(encoding)
    ids = json.loads(cli(repo, "task", "plan", "--json", stdin=saved).stdout)["result"]["ids"]
    first, second = (soda.call(ShowTask(ids[key])) for key in ("no", "2"))
    assert (first.title, first.priority, first.blocked_by) == ("1.10", 1, [second.id])
    assert second.title == "Café"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- key: a\n  title: A\n  key: b\n  title: B\n", "Line 3 of the plan"),
        ("- key: a\n  title: Fix: this\n", "Line 2 of the plan"),
        (
            "- key: a  # Fine\n  title: Fix #12\n",
            "Line 2 of the plan is not valid YAML or JSON: '#12'",
        ),
        ("- key: a\n  titel: A\n", "Did you mean 'title'?"),
        ("- {key: a, title: A, needs: [b]}\n", "There are: title, description, parent"),
        ("Plan:\n```yaml\n- key: a\n  title: Fix: this\n```\n", "Line 4 of the plan"),
        ("```yaml\n- {key: a, title: Cut sh", "one whole code block"),
        ("```\n- {key: a, title: A}\n```\n```\n- {key: b, title: B}\n```", "one whole code block"),
        ("- key: a\n\xa0\xa0title: A\n", "Line 2 has a no-break space"),
        ("Just words", "list of tasks"),
        ("&a [*a]", "nested"),
        ("", "empty"),
    ],
)
def test_a_bad_file_names_the_cause(embedded, repo, text, words):
    (repo / "plan.yaml").write_text(text)
    assert words in cli(repo, "task", "plan", "plan.yaml", status=1).stderr
