"""What the fleet does about each thing that can happen to an agent."""

import signal
from pathlib import Path

import pytest

from soda_state import commands as c
from tests.fleet.crew import logged
from tests.git.helpers import commit, write
from tests.support import git, wait_until

pytestmark = pytest.mark.slow


def test_any_command_does_the_tasks_in_order_on_a_new_branch(crew):
    main = git(crew.repo, "rev-parse", "HEAD")
    first = crew.task()
    second = crew.task(f"test -e {first}.txt && work", blocked_by=[first])
    done = crew.run("-n", 2, "--", crew.agent)
    assert {f"{first}.txt", f"{second}.txt"} <= set(crew.landed_files())
    assert crew.call(c.ShowRun()).branch.startswith("fleet/")
    assert git(crew.repo, "rev-parse", "HEAD") == main
    assert "no sandbox" in done.stdout and second in done.stdout
    crew.run("--", crew.agent)
    assert len(crew.sessions(first)) == len(crew.sessions(second)) == 1


def test_the_prompt_holds_all_that_an_agent_needs(crew, tmp_path):
    write(tmp_path, {"spec.md": "\ufeffA cookbook\r\n", "team.md": "Write British English"})
    crew.call(c.AppendMemory("An aside"))
    crew.call(c.AppendMemory("Use grams", pin=True))
    parent = crew.task("true", "Import", description="From any format")
    script = '[ $n = 1 ] && { echo "The header is odd"; exit 1; }; work'
    task = crew.task(script, "Read CSV", description="With semicolons", parent=parent)
    crew.call(c.SendMessage("Mind the quotes", to="all"))
    crew.run("--spec", tmp_path / "spec.md", "--prompt", tmp_path / "team.md")
    prompt = crew.prompt(task, 2)
    for part in ("Read CSV", "With semicolons", "From any format", "\nA cookbook\n", "Use grams"):
        assert part in prompt
    for part in ("The header is odd", "Mind the quotes", "British", "test ! -e broken"):
        assert part in prompt
    assert "An aside" not in prompt
    assert crew.show(parent).status == "closed"


def test_a_refused_landing_resumes_the_session_with_the_error(crew):
    task = crew.task("echo session s1; work; if [ $n = 1 ]; then touch broken; else rm broken; fi")
    crew.run()
    assert [session[2] for session in crew.sessions(task)] == ["-", "s1"]
    assert "check_failed" in crew.prompt(task, 2) and "## Task" not in crew.prompt(task, 2)
    assert crew.endings(task) == ["landed"]


def test_a_command_that_cannot_resume_gets_the_task_again_with_the_error(crew):
    task = crew.task("work; if [ $n = 1 ]; then echo KEY=1 > .env; else rm .env; fi")
    crew.run("--", crew.agent)
    assert "unwanted_files" in crew.prompt(task, 2) and "## Task" in crew.prompt(task, 2)


def test_refusals_that_never_end_use_up_the_attempts(crew):
    crew.set(max_attempts=1, max_landing_failures=1)
    task = crew.task("echo KEY=1 > .env")
    crew.run(status=1)
    assert len(crew.sessions(task)) == 6 and crew.attention() == ["out_of_attempts"]


def test_the_lease_is_held_while_the_agent_lives(crew):
    crew.set(lease_seconds=3)
    task = crew.task("await go; work")
    fleet = crew.start()
    wait_until(lambda: len(crew.call(c.ListJournal(of_kind="task.renew")).entries) > 3)
    crew.signal("go")
    assert fleet.join() == 0 and crew.endings(task) == ["landed"]


def test_a_crash_hands_the_work_over_and_counts(crew):
    crew.set(max_attempts=2)
    saved = crew.task("[ $n = 1 ] && { touch half; exit 3; }; test -e half && work")
    hopeless = crew.task("kill -9 $$")
    crew.run(status=1)
    assert crew.endings(saved) == ["released", "landed"] and "half" in crew.landed_files()
    assert crew.endings(hopeless) == ["released"] * 2 and crew.attention() == ["out_of_attempts"]


@pytest.mark.parametrize(
    ("option", "script", "said"),
    [
        ("--idle-timeout", "trap '' TERM; hang", "silent"),
        ("--task-timeout", "hang & while echo busy; do sleep 0.05; done", "ran past"),
    ],
)
def test_an_agent_that_hangs_is_killed_with_its_children(crew, option, script, said):
    crew.set(max_attempts=1)
    task = crew.task(script)
    crew.run(option, "1s", status=1)
    assert said in crew.show(task).attempts[0].note and crew.attention() == ["out_of_attempts"]
    wait_until(lambda: not crew.agents_alive())


def test_what_an_agent_leaves_running_is_killed(crew):
    crew.task('hang & await "$SODA_TASK_ID.hangs"; work')
    crew.run()
    wait_until(lambda: not crew.agents_alive())


@pytest.mark.parametrize("exit_code", [75, 69])
def test_another_provider_takes_the_work_after_a_quota_or_an_outage(crew, exit_code):
    crew.set(max_attempts=1)
    task = crew.task(f"[ $PROVIDER = one ] && {{ echo resets 4e9; exit {exit_code}; }}; work")
    crew.run("--agent", "one", "--agent", "two", "-n", 1)
    assert [session[1] for session in crew.sessions(task)] == ["one", "two"]
    assert crew.attention() == []


def test_a_quota_pauses_its_provider_until_the_reset(crew):
    crew.set(max_attempts=1)
    reset = 'at=$(($(date +%s) + 3)); echo $at > "$own.reset"; echo resets $at; exit 75'
    task = crew.task(f'[ $n = 1 ] && {{ {reset}; }}; date +%s > "$own.again"; await go; work')
    fleet = crew.start()
    wait_until(lambda: crew.attention() == ["quota"])
    crew.signal("go")
    assert fleet.join() == 0 and crew.attention() == []
    reset_at, again_at = ((crew.scripts / f"{task}.{x}").read_text() for x in ("reset", "again"))
    assert int(again_at) >= int(reset_at) and fleet.logged("provider.resumed")


def test_a_bad_login_is_told_at_once_and_uses_no_attempt(crew):
    crew.set(max_attempts=1)
    tasks = [crew.task("echo Please log in; exit 77") for _ in range(2)]
    done = crew.run(status=1)
    assert logged(done, "provider.failed")[0]["text"] == "Please log in"
    assert "one cannot work: Please log in" in done.stdout
    assert sum(len(crew.sessions(task)) for task in tasks) == 1
    assert {crew.show(task).status for task in tasks} == {"open"}


def test_a_program_that_cannot_start_uses_no_attempt(crew):
    crew.set(max_attempts=1)
    task = crew.task()
    crew.agent.write_text("#!/no/such/interpreter\n")
    assert "cannot be started" in crew.run(status=1).stdout
    assert crew.show(task).status == "open"


@pytest.mark.parametrize(
    "then", ["--task-id $SODA_TASK_ID", "; soda-state task block $SODA_TASK_ID Waiting"]
)
def test_a_question_sets_the_task_aside_until_its_answer(crew, then):
    crew.set(max_attempts=1)
    ask = f'touch half; soda-state message send "Which unit?" --to human {then}'
    asking, other = crew.task(f"if [ $n = 1 ]; then {ask}; else work; fi", priority=0), crew.task()
    assert "Which unit?" in crew.run(status=1).stdout
    assert (crew.show(asking).status, crew.show(other).status) == ("blocked", "closed")

    fleet = crew.start("--watch")
    fleet.wait_for("fleet.waiting")
    (question,) = crew.call(c.ListMessages(open=True)).messages
    crew.call(c.SendMessage("Grams", reply_to=question.id))
    fleet.wait_for("task.landed", task=asking)
    assert "Grams" in crew.prompt(asking, 2) and "half" in crew.landed_files()
    assert fleet.stop() == 0


def test_an_answer_that_the_agent_has_missed_resumes_it(crew):
    ask = "soda-state message send Unit? --to human; await go"
    task = crew.task(f"echo session s1; if [ $n = 1 ]; then {ask}; else work; fi")
    fleet = crew.start()
    (question,) = wait_until(lambda: crew.call(c.ListMessages(open=True)).messages)
    crew.call(c.SendMessage("Grams", reply_to=question.id))
    crew.signal("go")
    assert fleet.join() == 0 and "Grams" in crew.prompt(task, 2)


def test_an_agent_that_changed_nothing_and_said_why_is_not_run_again(crew):
    task = crew.task("echo It is there already")
    assert "It is there already" in crew.run(status=1).stdout
    crew.run(status=1)
    assert len(crew.sessions(task)) == 1 and crew.attention() == ["question"]
    crew.call(c.CloseTask(task))
    assert crew.attention() == []


def test_an_agent_may_land_by_itself_and_what_else_it_begins_is_freed(crew):
    task = crew.task(
        "work; soda-state task land; soda-state task begin; echo spend 1 5", priority=0
    )
    other = crew.task()
    done = crew.run()
    assert [event["task"] for event in logged(done, "task.landed")] == [task, other]
    assert crew.endings(task) == ["landed"] and crew.show(task).outputs[0].cost == 1


def test_a_review_goes_to_another_slot_and_provider(crew):
    crew.set(require_review=True)
    task = crew.task(
        """case $n in
        1|3) echo $n > work.txt;;
        2) soda-state task request-changes $SODA_TASK_ID "Add a test";;
        4) echo Looks fine;;
        5) soda-state task land;;
        esac"""
    )
    crew.run("--agent", "one", "--agent", "two")
    author, reviewer = ["fleet-1", "one", "-"], ["fleet-2", "two", "-"]
    assert crew.sessions(task) == [author, reviewer, author, reviewer, reviewer]
    assert "Add a test" in crew.prompt(task, 3) and "no verdict" in crew.prompt(task, 5)


def test_a_review_that_keeps_failing_is_left_to_a_person(crew):
    crew.set(require_review=True, max_attempts=2)
    task = crew.task('[ -z "$SODA_REVIEW" ] && work')
    crew.run("-n", 2, "--", crew.agent, status=1)
    assert len(crew.sessions(task)) == 3 and crew.attention() == ["review"]


def test_a_review_that_needs_a_person_goes_to_no_agent(crew):
    task = crew.task("echo 'max_attempts = 9' > soda.toml")
    crew.run("-n", 2, "--", crew.agent, status=1)
    assert len(crew.sessions(task)) == 1 and crew.attention() == ["review"]


def test_a_failing_target_is_fixed_first_and_finished_work_is_not_done_again(crew):
    crew.set(max_attempts=1)
    commit(crew.repo, {"broken": ""})
    crew.agent.write_text(crew.agent.read_text().replace("else work", "else rm broken"))
    first, second = crew.task(priority=1), crew.task()
    done = crew.run()
    assert [event["task"] for event in logged(done, "task.landed")][1:] == [first, second]
    assert len(crew.sessions(first)) == len(crew.sessions(second)) == 1
    assert crew.attention() == []


def test_a_fix_that_is_only_ever_closed_is_not_tried_for_ever(crew):
    crew.set(max_attempts=1)
    commit(crew.repo, {"broken": ""})
    closing = "else soda-state task close $SODA_TASK_ID"
    crew.agent.write_text(crew.agent.read_text().replace("else work", closing))
    crew.task()
    assert len(logged(crew.run(status=1), "session.started")) == 2
    assert crew.attention() == ["target_failing"]


@pytest.mark.parametrize(
    ("option", "low", "high"), [("--budget", 2, 9), ("--max-tokens", 200, 900), ("--for", 3, "1h")]
)
def test_a_limit_stops_the_agents_and_outlasts_a_restart(crew, option, low, high):
    crew.set(max_attempts=1)
    task = crew.task("await go; work")
    if option != "--for":
        script = "[ $n = 1 ] && { touch half; echo spend 2 200; hang; }; test -e half && work"
        (crew.scripts / f"{task}.sh").write_text(script)
    crew.run(option, low, status=1)
    assert crew.attention() == ["budget"] and crew.show(task).status == "open"
    for again in ([option, low], []):
        assert not logged(crew.run(*again, status=1), "task.begun")
    crew.signal("go")
    crew.run(option, high)
    assert crew.attention() == []


def test_agents_that_report_dollars_only_as_they_end_share_the_budget(crew):
    crew.set(max_attempts=1)
    script = 'echo session s; touch "$own.hangs"; await go; echo spend $DOLLARS 1; exit 1'
    tasks = [crew.task(script) for _ in range(3)]
    fleet = crew.start("-n", 3, "--budget", 30)
    for task in tasks:
        crew.wait_for_hang(task)
    crew.signal("go")
    assert fleet.join() == 1 and crew.attention() == ["budget"]
    assert 30 <= crew.call(c.ShowBudget()).cost < 30.1


def test_an_agent_that_has_spent_its_share_is_resumed(crew):
    task = crew.task("echo session s; [ $n = 1 ] && { echo spend $DOLLARS 1; exit 1; }; work")
    crew.run("-n", 2, "--budget", 10)
    assert crew.endings(task) == ["landed"] and crew.sessions(task)[1][2] == "s"
    assert crew.call(c.ShowBudget()).cost == 5


def test_a_cost_that_was_lost_with_its_fleet_is_warned_of(crew):
    task = crew.task("[ $n = 1 ] && hang; echo spend 1 1; work")
    fleet = crew.start("--budget", 5)
    crew.wait_for_hang(task)
    crew.stop()
    assert fleet.join() == -9 and "killed" in logged(crew.run(), "budget.blind")[0]["text"]


def test_a_budget_that_cannot_hold_is_warned_of(crew):
    crew.task()
    assert logged(crew.run("--budget", 5), "budget.blind")
    crew.task()
    assert "command reports no dollars" in crew.run("--", crew.agent).stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_fleet_takes_its_agents_along_and_carries_on_later(crew, how):
    crew.set(max_attempts=1)
    task = crew.task("echo spend 1 10; [ $n = 1 ] && { touch half; hang; }; test -e half && work")
    fleet = crew.start()
    crew.wait_for_hang(task)
    wait_until(lambda: crew.call(c.ShowBudget()).cost == 1, "the cost to be recorded")
    fleet.process.send_signal(how)
    assert fleet.join() == (-9 if how == signal.SIGKILL else 1)
    wait_until(lambda: not crew.agents_alive())
    if how != signal.SIGKILL:
        assert git(crew.repo, "ls-tree", crew.show(task).attempts[0].saved, "half")
    crew.run()
    assert "half" in crew.landed_files() and crew.call(c.ShowBudget()).cost == 2


@pytest.mark.parametrize("pause", [c.PauseRun(), c.AddInput(type="pause")], ids=["run", "input"])
def test_a_paused_fleet_saves_the_work_and_goes_on_after_a_resume(crew, pause):
    crew.set(max_attempts=1)
    task = crew.task("[ $n = 1 ] && { touch half; hang; }; test -e half && work")
    fleet = crew.start()
    crew.wait_for_hang(task)
    crew.call(pause)
    assert "paused" in fleet.wait_for("task.handed_back")["reason"]
    assert not crew.agents_alive() and len(crew.sessions(task)) == 1
    crew.call(c.ResumeRun())
    assert fleet.join() == 0 and "half" in crew.landed_files()


def test_a_watching_fleet_waits_out_a_pause_and_takes_new_tasks(crew):
    fleet = crew.start("--watch")
    fleet.wait_for("fleet.waiting")
    crew.call(c.PauseRun())
    fleet.wait_for("fleet.halted")
    task = crew.task()
    crew.call(c.ResumeRun())
    fleet.wait_for("task.landed", task=task)
    crew.call(c.FinishRun("done"))
    assert fleet.join() == 0


def test_an_input_stops_a_fleet_s_agents_until_a_resume(crew):
    crew.set(max_attempts=1)
    task = crew.task("[ $n = 1 ] && hang; work")
    fleet = crew.start("--watch")
    crew.wait_for_hang(task)
    crew.call(c.AddInput(type="abort"))
    assert "asked to abort" in fleet.wait_for("task.handed_back")["reason"]
    assert not crew.agents_alive() and len(crew.sessions(task)) == 1
    crew.call(c.AddInput(type="resume"))
    fleet.wait_for("task.landed", task=task)


def test_a_transcript_is_recorded_without_secrets(crew):
    task = crew.task(
        'echo "key $MY_API_KEY"; printf "odd \\377\\n" >&2; echo spend 0.5 70; [ $n = 2 ] && work'
    )
    done = crew.run(env={"MY_API_KEY": "hunter2hunter2"})
    details = crew.show(task)
    output = crew.call(c.ShowOutput(details.outputs[0].id))
    assert (output.agent_type, output.cost, output.tokens) == ("one", 0.5, 70)
    transcript = Path(output.output_path).read_bytes()
    assert b"key [redacted]\n" in transcript and b"odd \xff\n" in transcript
    assert "key [redacted]" in output.content
    assert "hunter2" not in f"{details} {output} {done.stdout} {done.stderr} {crew.prompt(task, 2)}"


def test_two_fleets_and_a_person_work_side_by_side(crew):
    crew.call(c.StartRun("", branch="work"))
    by_hand = crew.task()
    begun = crew.call(c.BeginTask(by_hand), actor="ann")
    tasks = [crew.task("await go; work") for _ in range(2)]
    tasks += [crew.task(blocked_by=[by_hand]) for _ in range(2)]
    fleets = [crew.start(), crew.start()]
    for fleet in fleets:
        fleet.wait_for("session.started")
    crew.signal("go")
    for fleet in fleets:
        fleet.wait_for("fleet.waiting")
    write(begun.path, {"ann.txt": ""})
    crew.call(c.LandTask(), actor="ann")
    assert [fleet.join() for fleet in fleets] == [0, 0]
    assert [crew.endings(task) for task in tasks] == [["landed"]] * 4
    assert {crew.sessions(task)[0][0] for task in tasks} == {"fleet-1", "fleet-2"}


def test_a_specification_is_planned_once(crew, tmp_path):
    write(tmp_path, {"spec.md": "A cookbook"})
    planning = 'elif grep -q "Plan the run" "$own.prompt$n"; then soda-state task create Cook; else'
    crew.agent.write_text(crew.agent.read_text().replace("else", planning))
    for _ in range(2):
        crew.run("--spec", tmp_path / "spec.md", "--branch", "book")
    assert [task.status for task in crew.call(c.ListTasks()).tasks] == ["closed"] * 2
    run = crew.call(c.ShowRun())
    assert (run.branch, run.spec_content) == ("book", "A cookbook")


def test_a_fleet_that_an_error_ends_says_which(crew):
    crew.set(worktree_setup_command="echo no compiler; exit 1")
    task = crew.task()
    summary = crew.run(status=1).stdout
    assert f"{task} could not go on" in summary and "no compiler" in summary
