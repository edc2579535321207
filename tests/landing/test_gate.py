"""An agent cannot weaken the check unseen, or go round it."""

import threading
from contextlib import closing

import pytest

from soda_state import SodaWarning
from soda_state import commands as c
from soda_state.client.preparing import on_progress
from soda_state.landing.risks import scripts_run_by
from soda_state.system.files import FileLock
from tests.git.helpers import commit, tip, write
from tests.landing.helpers import outcome
from tests.support import git, project_of, refused


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("./verify.sh --fast", {"verify.sh"}),
        ("CI=1 timeout 60 bash -e ci/run.sh data.txt", {"ci/run.sh"}),
        ("cd api && uv run python -W error check.py", {"check.py", "api/check.py"}),
        ("sh -c '. env.sh; node t.js' > out.txt", {"env.sh", "t.js"}),
        ('"$SODA_WORKTREE/a b.sh"\npython -m tools.check', {"a b.sh", "tools/check.py"}),
        ("python -m pytest tests/test_a.py && grep -q right data.txt", set()),
        ("sh verify.sh # don't", {"verify.sh"}),
    ],
)
def test_the_scripts_that_a_check_runs(line, expected):
    found = set(scripts_run_by(line))
    assert {path for path in found if path.endswith((".sh", ".py", ".js", ".txt"))} - {
        "pytest.py"
    } == expected


@pytest.mark.parametrize("path", ["verify.sh", "soda.toml", "ci/deploy.yml"])
def test_a_protected_change_waits_for_a_person(tracker, team, repo, path):
    before = commit(repo, {"verify.sh": "true\n"})
    team.set(check_command="sh verify.sh", protected_paths=["ci"])
    task = team.work("ann", {path: "# Changed\n"}).task.id
    with refused("review_required", f"protected: {path}"):
        team.land("ann")
    (attempt,) = team.call(c.ListAttempts(task)).attempts
    assert (attempt.ending, tip(repo)) == ("review_requested", before)
    assert path in attempt.needs_person
    assert team.call(c.ListFailed(routine=False)).entries == []
    assert team.begin("bob", review=True).reason == team.begin("bob").reason == "stuck"
    team.begin("a person", task, review=True)
    with pytest.warns(SodaWarning, match="risky_change"):
        assert team.land("a person").task.status == "closed"


MAKEFILE = """\
RUNNER = sh
VERSION = 1
.PHONY: test lint
test: lint \\
    build
\t$(RUNNER) -c true

\t@./verify.sh
lint:
\tnpm run lint:all
docs:
\techo docs
"""
PACKAGE = """{"dependencies": {}, "scripts": {"test": "run-s test:*", "test:unit": "node test.js",
"lint:all": "node tools/lint.js", "start": "node app.js"}}"""
RECIPES = {"Makefile": MAKEFILE, "package.json": PACKAGE}
RECIPES |= dict.fromkeys(["verify.sh", "test.js", "tools/lint.js", "app.js"], "true")


@pytest.mark.parametrize(
    ("check", "path", "old", "new", "is_protected"),
    [
        ("make test", "Makefile", "@./verify.sh", "exit 0", True),
        ("make test", "Makefile", "npm run", "-npm run", True),
        ("make test", "Makefile", "= sh", "= true", True),
        ("make test", "Makefile", "docs:", ".IGNORE:\ndocs:", True),
        ("make test", "Makefile", "docs:", "build:", True),
        ("make -j 2", "Makefile", "@./verify.sh", "exit 0", True),
        ("make test", "GNUmakefile", "", "test:\n", True),
        ("make test", "verify.sh", "true", "exit 0", True),
        ("make test", "tools/lint.js", "true", "", True),
        ("make test", "Makefile", "VERSION = 1", "# The next.\nVERSION = 2", False),
        ("make test", "Makefile", "lint\n", "lint fmt\n", False),
        ("make test", "Makefile", "echo docs", "echo more\nfmt:\n\ttrue", False),
        ("make test", "lib/Makefile", "", "test:\n", False),
        ("npm test", "package.json", "run-s test:*", "exit 0", True),
        ("pnpm test", "package.json", "node test.js", "exit 0", True),
        ("yarn test", "package.json", '"start"', '"pretest"', True),
        ("npm test", "package.json", "{}", '{"left-pad": "1"}', False),
        ("npm test", "package.json", "node app.js", "node main.js", False),
        ("npm test", "test.js", "true", "true; true", False),
        ("npm test", "app.js", "true", "", False),
        ("npm test", "Makefile", "@./verify.sh", "exit 0", False),
        ("cargo test", "package.json", "run-s test:*", "exit 0", False),
    ],
)
def test_the_recipes_that_a_check_runs_are_protected(
    team, repo, check, path, old, new, is_protected
):
    commit(repo, RECIPES)
    team.set(check_command=f"true || {check}")
    team.work("ann", {path: RECIPES.get(path, "").replace(old, new, 1)})
    error = team.send(c.LandTask(), actor="ann").error
    assert (error and error.code) == ("review_required" if is_protected else None)


def test_asking_for_a_review_is_no_way_round(team):
    team.work("ann", {"soda.toml": ""})
    team.call(c.RequestReview(), actor="ann")
    assert team.begin("bob", review=True).task is None


def test_a_new_script_is_not_protected_nor_anything_where_the_list_is_empty(team):
    team.set(check_command="test ! -e new.sh || sh new.sh")
    team.work("ann", {"new.sh": "true\n"})
    team.land("ann")
    team.set(protected_paths=[])
    team.work("ann", {"new.sh": ":\n", "soda.toml": ""})
    assert team.land("ann").files == 2


def test_allowing_a_secret_takes_a_person(team):
    task = team.work("ann", {".env": "A=1"}).task.id
    with refused("review_required", "adds secrets in .env"):
        team.land("ann", allow_paths=[".env"])
    assert team.begin("bob", review=True).task is None
    team.begin("a person", task, review=True)
    team.quietly(team.land, "a person")
    assert team.landed() == [".env"]


TESTS = "def test_a(): ...\ndef test_b(): ...\n"
PROJECT = "[project]\nname = '{}'\n[tool.pytest]\naddopts = '{}'\n"


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"tests/test_a.py": None}, "deletes tests from tests/test_a.py"),
        ({"tests/test_a.py": "def test_a(): ...\n"}, "deletes tests from tests/test_a.py"),
        ({"package.json": '{"scripts": {"test": "true"}}'}, "tests run, in package.json"),
        ({"pyproject.toml": PROJECT.format("a", "-k none")}, "tests run, in pyproject.toml"),
        ({"Makefile": "", "conftest.py": ""}, "tests run, in Makefile, conftest.py"),
        ({"tests/test_a.py": None, "tests/test_b.py": TESTS + "# Moved\n"}, None),
        ({"package.json": '{"scripts": {"test": "jest"}, "dependencies": {}}'}, None),
        ({"pyproject.toml": PROJECT.format("b", "")}, None),
    ],
)
def test_a_change_to_the_tests_is_reported(team, repo, edits, words):
    package, project = '{"scripts": {"test": "jest"}}', PROJECT.format("a", "")
    commit(repo, {"tests/test_a.py": TESTS, "package.json": package, "pyproject.toml": project})
    team.set(check_command="true")
    team.work("ann", edits)
    receipt = team.send(c.LandTask(), actor="ann")
    told = [*receipt.warnings, *(text for _, text in team.risky_changes())]
    assert receipt.status == "applied"
    assert [words in text for text in told] == ([True, True] if words else [])


@pytest.mark.parametrize("state", ["edited", "committed", "released", "pruned", "in review"])
def test_a_task_with_unlanded_work_closes_only_by_force(tracker, team, state):
    begun = team.work("ann", {"a": "1"})
    task = begun.task.id
    if state == "committed":
        commit(begun.path, {"a": "1"})
    if state in ("released", "pruned"):
        team.call(c.ReleaseTask(task), actor="ann")
    if state == "pruned":
        team.call(c.PruneWorktrees())
    if state == "in review":
        team.call(c.RequestReview(), actor="ann")
    for way in (c.CloseTask(task), c.UpdateTask(task, status="closed")):
        with refused("uncommitted_work", "has not landed"):
            team.call(way, actor="ann")
    assert team.call(c.CloseTask(task, force=True), actor="ann").status == "closed"
    assert [task_id for task_id, _ in team.risky_changes()] == [task]


def test_archiving_is_no_way_round(embedded, team):
    task = team.work("ann", {"a": "1"}).task.id
    with refused("uncommitted_work"):
        team.call(c.UpdateTask(task, archived=True), actor="ann")


def test_a_task_closes_with_nothing_to_land(team, repo):
    task = team.work("ann", {"__pycache__/a.pyc": "1"}).task.id
    commit(repo, {"b": "1"})
    assert team.call(c.CloseTask(task), actor="ann").status == "closed"
    begun = team.work("bob", {})
    commit(begun.path, {"a": "1"})
    team.call(c.MergeBranch(begun.branch), actor="bob")
    assert team.call(c.CloseTask(begun.task.id), actor="bob").status == "closed"


@pytest.mark.parametrize("setting", [{"check_command": "true"}, {"require_review": True}])
def test_a_merge_into_a_gated_target_needs_force(team, repo, setting):
    team.set(**setting)
    begun = team.work("ann", {})
    commit(begun.path, {"a": "1"})
    with refused("wrong_status", "would go round"):
        team.call(c.MergeBranch(begun.branch, into="main"), actor="ann")
    git(repo, "branch", "side")
    team.call(c.MergeBranch(begun.branch, into="side"), actor="ann")
    assert team.landed() == []
    team.call(c.MergeBranch("side", force=True))
    assert team.landed() == ["a"]


@pytest.mark.parametrize("kind", [c.LandTask, c.RequestReview])
def test_anothers_claim_id_takes_that_actors_lock(team, repo, kind):
    begun, waited = team.work("ann", {}), threading.Event()
    with closing(FileLock(project_of(repo).runtime / "actors" / "ann")) as lock:
        lock.acquire()

        def finish(step):
            if "another command of this actor" in step:
                write(begun.path, {"a": "1"})
                waited.set()
                lock.release()

        token = on_progress.set(finish)
        try:
            team.call(kind(claim_id=begun.claim_id), actor="boss")
        finally:
            on_progress.reset(token)
    assert waited.is_set() and team.landed(begun.branch) == ["a"]


def test_a_revert_of_what_is_protected_needs_force(team, repo):
    team.set(check_command="true")
    task = team.work("ann", {"soda.toml": "require_review = true\n"}).task.id
    with refused("review_required"):
        team.land("ann")
    team.begin("pat", task, review=True)
    landed = team.quietly(team.land, "pat").commit
    with refused("review_required", "soda.toml"):
        team.call(c.RevertTask(task))
    assert tip(repo) == landed
    team.call(c.RevertTask(task, force=True))
    assert team.landed() == []


def test_an_edit_is_protected_under_the_name_that_it_gets_from_the_merge(team, repo):
    commit(repo, {"old.sh": "# The\n# check\n# of all\n! ls bad\n"})
    team.set(check_command="true")
    task = team.work("ann", {"old.sh": "# The\n# check\n# of all\ntrue\n", "bad": ""}).task.id
    git(repo, "mv", "old.sh", "new.sh")
    git(repo, "commit", "--message", "Rename")
    team.set(check_command="sh new.sh")
    for _ in range(2):
        with refused("review_required", "new.sh"):
            team.land("ann")
    assert (team.landed(), team.endings(task)) == (["new.sh"], [("ann", "review_requested")])


@pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")
def test_those_behind_a_change_to_the_settings_are_judged_by_it(team, repo):
    commit(repo, {"soda.toml": 'check_command = "true"\n'})
    task = team.work("ann", {"soda.toml": 'check_command = "! ls bad"\n'}).task.id
    with refused("review_required"):
        team.land("ann")
    team.begin("pat", task, review=True)
    team.work("bob", {"bad": ""})
    with team.holding_the_slots():
        landings = [*map(team.start_landing, ("pat", "bob"))]
    assert [*map(outcome, landings)] == ["applied", "check_failed"]
