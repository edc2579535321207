"""Under Trace no task can change while a person resolves a conflict, so the fleet has to wait."""

import pytest

from soda_state import commands as c
from tests.support import git, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("double")]

# The merge must not meet the writer's `index.lock`, so only the file that marks it is made.
MERGING = ".git/MERGE_HEAD"


def begin_a_merge(repo):
    (repo / MERGING).write_text(git(repo, "rev-parse", "HEAD") + "\n")


def wait_for_refusals(crew, count=1):
    def refusals():
        entries = crew.call(c.ListJournal(limit=1000)).entries
        return sum(entry.error.code == "locked" for entry in entries if entry.error)

    wait_until(lambda: refusals() >= count, "a refusal")


def test_a_task_is_begun_once_the_merge_is_over(crew, repo):
    task = crew.task()
    begin_a_merge(repo)
    fleet = crew.start()
    wait_for_refusals(crew, 2)
    (repo / MERGING).unlink()
    assert fleet.join() == 0
    assert crew.endings(task) == ["landed"]
    assert sum("merge is under way" in e["text"] for e in fleet.logged("fleet.warning")) == 1


def test_finished_work_lands_once_the_merge_is_over(crew, repo):
    task = crew.task("await go; work")
    fleet = crew.start()
    fleet.wait_for("task.begun")
    begin_a_merge(repo)
    crew.signal("go")
    wait_for_refusals(crew)
    (repo / MERGING).unlink()
    assert fleet.join() == 0
    assert (crew.endings(task), crew.show(task).status) == (["landed"], "closed")


def test_an_answer_given_during_the_merge_frees_its_task_afterwards(crew, repo):
    ask = "soda-state message send Unit? --to human --task-id $SODA_TASK_ID"
    task = crew.task(f"if [ $n = 1 ]; then {ask}; else work; fi")
    crew.run(status=1)
    begin_a_merge(repo)
    crew.call(c.SendMessage("Grams", reply_to=1))
    fleet = crew.start()
    wait_for_refusals(crew)
    (repo / MERGING).unlink()
    assert fleet.join() == 0
    assert crew.endings(task) == ["blocked", "landed"]


def test_a_fleet_that_waits_can_be_stopped(crew, repo):
    task = crew.task()
    begin_a_merge(repo)
    fleet = crew.start()
    wait_for_refusals(crew)
    assert fleet.stop() == 1
    assert crew.sessions(task) == []


def test_a_landed_task_that_trace_could_not_close_holds_up_nothing(crew, tmp_path):
    first = crew.task()
    second = crew.task(blocked_by=[first])
    (tmp_path / "failure").write_text("close started 1")
    done = crew.run(env={"TRC_DOUBLE_DIE": str(tmp_path / "failure")})
    assert "could not update" in done.stderr
    assert crew.endings(first) == crew.endings(second) == ["landed"]
