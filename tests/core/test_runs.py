import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from soda_state import Rejected
from soda_state import commands as c
from soda_state.testing import immediate_client
from tests.support import git, project_of, refused


def test_starting_a_run_records_status_spec_and_timestamp(soda, repo):
    before = datetime.now(UTC)
    run = soda.call(c.StartRun("# Spec ✓", "Sodafile", {"max": 3}, "task-1", "feature/x", "main"))
    assert (run.status, run.spec_content, run.spec_path) == ("running", "# Spec ✓", "Sodafile")
    assert (run.config, run.root_task, run.branch) == ({"max": 3}, "task-1", "feature/x")
    assert (run.base, run.base_commit) == ("main", git(repo, "rev-parse", "main"))
    assert before <= datetime.fromisoformat(run.started_at) <= datetime.now(UTC)
    assert soda.call(c.ShowRun()) == run
    assert git(repo, "rev-parse", "feature/x") == run.base_commit


def test_the_database_is_sqlite_in_the_project_directory(soda, repo, soda_home):
    run = soda.call(c.StartRun("spec"))
    with closing(sqlite3.connect(soda_home / "projects" / project_of(repo).id / "soda.db")) as db:
        assert db.execute("SELECT id, status FROM runs").fetchall() == [(run.id, "running")]


def test_a_run_needs_no_git():
    with immediate_client() as soda:
        assert soda.call(c.StartRun("spec")).base_commit is None


def test_a_bad_base_starts_no_run(soda):
    with refused("not_found", "nowhere"):
        soda.call(c.StartRun("spec", base="nowhere"))
    assert soda.call(c.ListRuns()).runs == []


def test_beginning_an_iteration_links_it_to_the_run(soda):
    run = soda.call(c.StartRun("spec"))
    iteration = soda.call(c.BeginIteration("Scaffold"))
    assert (iteration.run_id, iteration.number, iteration.outcome) == (run.id, 1, None)
    assert soda.call(c.ShowIteration()) == iteration


def test_iteration_history_is_in_order_with_intent_and_outcome(soda):
    soda.call(c.StartRun("spec"))
    for intent, outcome in (("one", "continue"), ("two", None), ("three", "done")):
        soda.call(c.BeginIteration(intent))
        if outcome:  # The second agent died before it could finish.
            soda.call(c.FinishIteration(outcome))
    history = soda.call(c.ListIterations()).iterations
    assert [(i.number, i.intent, i.outcome) for i in history] == [
        (1, "one", "continue"),
        (2, "two", None),
        (3, "three", "done"),
    ]
    assert soda.call(c.ListIterations(limit=1, offset=1)).iterations == history[1:2]


@pytest.mark.parametrize("status", ["DONE", "Stuck", "aborted"])
def test_a_completed_run_is_done_or_stuck(soda, status):
    run = soda.call(c.StartRun("spec"))
    finished = soda.call(c.FinishRun(status))
    assert finished.status == status.lower() and finished.ended_at
    assert soda.call(c.ShowRun(run.id)) == finished


MOVES = {
    "paused": c.PauseRun,
    "running": c.ResumeRun,
    "aborted": c.AbortRun,
    "done": lambda run_id: c.FinishRun("done", run_id),
    "stuck": lambda run_id: c.FinishRun("stuck", run_id),
}


@pytest.mark.parametrize(
    ("start", "possible"),
    [
        ("running", {"paused", "done", "stuck", "aborted"}),
        ("paused", {"running", "done", "stuck", "aborted"}),
        ("stuck", {"running", "done", "aborted"}),
        ("done", set()),
        ("aborted", set()),
    ],
)
def test_impossible_status_changes_are_rejected(soda, start, possible):
    for target, move in MOVES.items():
        run = soda.call(c.StartRun("spec"))
        if start != "running":
            soda.call(MOVES[start](run.id))
        receipt = soda.send(move(run.id))
        assert receipt.status == ("applied" if target in possible else "rejected")
        after = soda.call(c.ShowRun(run.id))
        assert after.status == (target if target in possible else start)
        assert (after.ended_at is None) == (after.status in ("running", "paused"))


def test_only_the_newest_run_can_be_current(soda):
    soda.call(c.StartRun("older"))
    soda.call(c.StartRun("newer"))
    soda.call(c.FinishRun("stuck"))
    assert soda.call(c.ShowRun()).spec_content == "newer"
    soda.call(c.AbortRun())
    with refused("no_current_run", kind=Rejected):
        soda.call(c.ShowRun())
    assert soda.call(c.ListIterations()).iterations == []


def test_a_paused_run_begins_no_iteration(soda):
    soda.call(c.StartRun("spec"))
    soda.call(c.PauseRun())
    with refused("wrong_status", "run resume"):
        soda.call(c.BeginIteration("more"))


def test_an_iteration_finishes_once_but_can_be_corrected(soda):
    soda.call(c.StartRun("spec"))
    with refused("no_current_iteration"):
        soda.call(c.FinishIteration("done"))
    soda.call(c.BeginIteration("one"))
    soda.call(c.FinishIteration("done"))
    with refused("wrong_status"):
        soda.call(c.FinishIteration("stuck"))
    corrected = soda.call(c.UpdateIteration(outcome="stuck"))
    assert (corrected.intent, corrected.outcome) == ("one", "stuck")


def test_updating_a_run_changes_only_what_is_given(soda):
    soda.call(c.StartRun("spec", config={"a": 1}, branch="one"))
    run = soda.call(c.UpdateRun(root_task="t-1", config={}))
    assert (run.spec_content, run.branch, run.root_task, run.config) == ("spec", "one", "t-1", {})


def test_runs_are_listed_newest_first_with_paging(soda):
    for name in "abc":
        soda.call(c.StartRun(name))
    soda.call(c.PauseRun())

    def specs(**options):
        return [run.spec_content for run in soda.call(c.ListRuns(**options)).runs]

    assert specs() == ["c", "b", "a"]
    assert specs(limit=1, offset=1) == ["b"]
    assert specs(status="running") == ["b", "a"]


def test_outputs_that_count_for_a_run_are_its_own_without_an_iteration(soda):
    """A fleet begins no iterations."""
    for name in ("first", "second"):
        soda.call(c.StartRun(name, run_id=name))
        soda.call(c.RecordOutput("claude", name, cost=2))
    assert [o.summary for o in soda.call(c.ListOutputs(run_id="first")).outputs] == ["first"]
    assert soda.call(c.DeleteRun("first")).outputs == 1
    assert [o.summary for o in soda.call(c.ListOutputs()).outputs] == ["second"]
    soda.call(c.StartRun("Again", run_id="first"))
    assert soda.call(c.ShowBudget()).cost == 0


def test_deleting_a_run_takes_only_its_own_records(soda):
    for name in ("doomed", "kept"):
        soda.call(c.StartRun(name))
        for command in (c.BeginIteration(name), c.RecordOutput("a", name), c.AddInput(name)):
            soda.call(command)
    doomed = soda.call(c.ListRuns()).runs[1]
    assert soda.call(c.DeleteRun(doomed.id)) == c.DeletedRun(doomed.id, 1, 1, 1)
    assert [o.summary for o in soda.call(c.ListOutputs()).outputs] == ["kept"]
    assert [i.content for i in soda.call(c.ListInputs()).inputs] == ["kept"]


@pytest.mark.parametrize(
    "request_",
    [
        c.ShowRun("'; DROP TABLE runs; --"),
        c.UpdateRun("nope"),
        c.DeleteRun("nope"),
        c.BeginIteration("x", "nope"),
        c.ListIterations("nope"),
        c.FinishIteration("done", 99),
        c.RecordOutput("a", "s", iteration_id=99),
        c.ListOutputs(run_id="nope"),
        c.ShowOutput(99),
        c.UpdateOutput(99, "s"),
        c.AddInput("x", run_id="nope"),
        c.PendingInputs("nope"),
        c.ConsumeInputs([99]),
    ],
    ids=lambda request: request.kind,
)
def test_unknown_ids_are_rejected(soda, request_):
    soda.call(c.StartRun("spec"))
    with refused("not_found", kind=Rejected):
        soda.call(request_)


def test_a_completed_agent_is_recorded_with_type_path_and_summary(soda):
    soda.call(c.StartRun("spec"))
    iteration = soda.call(c.BeginIteration("one"))
    output = soda.call(c.RecordOutput("any name", "12 pass", "/no/such/file", "all\0of it"))
    assert (output.agent_type, output.summary) == ("any name", "12 pass")
    assert (output.output_path, output.iteration_id) == ("/no/such/file", iteration.id)
    assert soda.call(c.ListOutputs()).outputs == [output]
    assert soda.call(c.ShowOutput(output.id)).content == "all\0of it"


def test_outputs_are_filtered_paged_and_updated(soda):
    unlinked = soda.call(c.RecordOutput("planner", "before any run"))
    run = soda.call(c.StartRun("spec"))
    soda.call(c.BeginIteration("one"))
    linked = [soda.call(c.RecordOutput("executor", str(n))) for n in range(3)]
    assert unlinked.iteration_id is None
    assert soda.call(c.ListOutputs(run_id=run.id, limit=2, offset=1)).outputs == linked[1:]
    assert soda.call(c.ListOutputs(agent_type="planner")).outputs == [unlinked]
    assert soda.call(c.UpdateOutput(unlinked.id, content="more")) == unlinked
    assert soda.call(c.ShowOutput(unlinked.id)).content == "more"


def test_outputs_in_one_batch_follow_the_iterations_between_them(client):
    output = c.RecordOutput("executor", "one")
    mixed = [output, c.StartRun("spec"), c.BeginIteration("a"), output, output]
    for command in (*mixed, c.BeginIteration("b"), output):
        client.submit(command)
    outputs = client.call(c.ListOutputs()).outputs
    assert [one.iteration_id for one in outputs] == [None, 1, 1, 2]
