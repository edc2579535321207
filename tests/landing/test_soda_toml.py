"""A team's settings come from `soda.toml`, and nothing but a commit takes its check away."""

import subprocess
import sys

import pytest

from soda_state.commands import ChangeSetting, ListSettings, StartRun
from soda_state.errors import Failed
from soda_state.project import soda_toml
from soda_state.system import processes
from tests.support import cli, git, refused

CHECK = 'check_command = "test ! -e bad"\n'


def setting(team, name="check_command"):
    found = next(one for one in team.call(ListSettings()).settings if one.name == name)
    return found.value, found.source


def commit(repo, text):
    (repo / "soda.toml").write_text(text)
    git(repo, "add", "soda.toml")
    git(repo, "commit", "-m", "Change the settings")


def test_each_value_names_its_source(team, repo):
    assert setting(team) == (None, "default")
    (repo / "soda.toml").write_text('check_command = "one"\n')
    assert setting(team) == ("one", "soda.toml in the main checkout")
    commit(repo, 'check_command = "two"\n')
    (repo / "soda.toml").write_text('check_command = "uncommitted"\n')
    assert setting(team) == ("two", "soda.toml on main")
    team.set(check_command="mine")
    assert setting(team) == ("mine", "settings set")
    assert team.call(ChangeSetting("check_command")).value == "two"


def test_the_runs_branch_has_the_say(team, repo):
    commit(repo, 'check_command = "night"\n')
    git(repo, "branch", "night")
    commit(repo, 'check_command = "day"\n')
    git(repo, "pack-refs", "--all")
    assert setting(team)[0] == "day"
    team.call(StartRun(spec_content="s", branch="night"))
    assert setting(team) == ("night", "soda.toml on night")
    git(repo, "branch", "--force", "night", "main")
    git(repo, "pack-refs", "--all")
    assert setting(team) == ("day", "soda.toml on night")


def test_a_landing_is_judged_by_its_own_target(tracker, team, repo):
    commit(repo, CHECK)
    team.work("ann", {"bad": ""})
    git(repo, "switch", "-c", "lax")
    commit(repo, 'check_command = "true"\n')
    with refused("check_failed"):
        team.land("ann")


@pytest.mark.parametrize("text", [None, "", "max_attempts = 5\n", 'check_command = ""\n'])
def test_an_uncommitted_edit_takes_no_check_away(team, repo, text):
    (repo / "soda.toml").write_text(CHECK)
    team.work("ann", {"bad": ""})
    (repo / "soda.toml").unlink()
    if text is not None:
        (repo / "soda.toml").write_text(text)
    assert setting(team) == ("test ! -e bad", "soda.toml as last read")
    with refused("check_failed"):
        team.land("ann")
    team.set(check_command="")
    assert team.land("ann").check is None


def test_another_branchs_settings_reach_only_a_target_that_is_new(team, repo):
    git(repo, "branch", "old")
    assert setting(team)[0] is None
    git(repo, "switch", "-c", "strangers")
    commit(repo, CHECK)
    for branch, line in [("old", "test ! -e bad"), ("main", None)]:
        git(repo, "switch", "strangers")
        setting(team)
        git(repo, "switch", branch)
        assert setting(team)[0] == line


def test_looking_at_a_strangers_branch_during_a_run_brings_none_of_its_settings(team, repo):
    team.call(StartRun("A night's work", branch="night"))
    git(repo, "switch", "-c", "strangers")
    commit(repo, CHECK)
    assert setting(team)[0] is None
    git(repo, "switch", "main")
    git(repo, "merge", "strangers")
    assert setting(team)[0] == "test ! -e bad"


def test_a_commit_takes_the_check_away_and_a_reset_does_not(team, repo):
    commit(repo, CHECK)
    with_file = git(repo, "rev-parse", "HEAD")
    setting(team)
    git(repo, "reset", "--hard", "HEAD^")
    assert setting(team)[0] == "test ! -e bad"
    git(repo, "reset", "--hard", with_file)
    git(repo, "revert", "--no-edit", "HEAD")
    assert setting(team) == (None, "default")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'\n\ncheck_comand = "x"\n', "line 3: .*Did you mean 'check_command'"),
        (b'# A note\n"check-command" = "x"\n', "line 2: .*Did you mean 'check_command'"),
        (b'max_attempts = 2\n[soda]\ncheck_command = "x"\n', "line 2: There is no setting 'soda'"),
        (b"\ncheck_command = make test\n", "line 2: Invalid value"),
        (b'\ncheck_command = "make test\n', "line 2: "),
        (b'check_command = "a"\ncheck_command = "b"\n', "line 2: "),
        (b'check_command = """\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> x\n"""', "line 2: .*conflict"),
        (b"\r\nmax_attempts = 0\r\n", "line 2: .*max_attempts"),
        (b"check_command = false\n", "line 1: .*check_command"),
        (b"\nremote_landing = true\n", "line 2: .*settings set remote_landing"),
        (b'worktree_root = "/x"\n', "line 1: .*each machine"),
        (b'checkpoints_path = "x"\n', "line 1: .*each machine"),
        ('\ncheck_command = "make\xa0test"'.encode(), "line 2: .*no-break space"),
        (CHECK.encode("utf-16"), "line 1: .*UTF-8"),
        pytest.param(b"a = " + b"[" * 60_000, "too deeply", id="deep"),
        pytest.param(b"#" * 70_000, "64 KiB", id="large"),
    ],
)
def test_a_fault_is_named_with_its_line(content, said):
    with pytest.raises(Failed, match=said):
        soda_toml.parse(content, "soda.toml")


def test_a_file_from_windows_is_read():
    content = CHECK.replace("\n", "\r\n").encode("utf-8-sig")
    assert soda_toml.parse(content, "soda.toml") == {"check_command": "test ! -e bad"}


@pytest.mark.parametrize("was_sound", [False, True])
@pytest.mark.parametrize("is_committed", [False, True])
def test_a_broken_file_stops_landings_and_nothing_else(team, repo, was_sound, is_committed):
    def save(text):
        commit(repo, text) if is_committed else (repo / "soda.toml").write_text(text)

    if was_sound:
        save(CHECK)
        setting(team)
    save('\ncheck_comand = "true"\n')
    team.work("ann", {"a": "1"})
    team.set(max_attempts=4)
    for ask in (lambda: team.land("ann"), lambda: setting(team)):
        with refused("bad_file", "soda.toml.*line 2"):
            ask()
    assert "line 2" in cli(repo, "doctor", status=1).stdout
    save(CHECK)
    assert team.land("ann").check.outcome == "passed"


def test_a_landing_cannot_bring_a_broken_file(team):
    team.work("ann", {"soda.toml": "check_command = make\n"})
    with refused("bad_file", "would bring a broken soda.toml, line 1"):
        team.land("ann")
    assert team.landed() == []


def test_the_usual_case_runs_no_git_and_no_parser(team, repo, monkeypatch):
    commit(repo, CHECK)
    setting(team)
    code = (
        "import sys; from soda_state import Client, commands;"
        "Client.open('.').call(commands.ListSettings()); print('tomllib' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=repo) == b"False\n"
    monkeypatch.setattr(processes, "run", None)
    assert setting(team)[0] == "test ! -e bad"


@pytest.mark.parametrize("text", ['["a b", "c/"]', "'a b' c/", '"a b", c/', ["a b", "c/"]])
def test_a_list_is_set_as_json_or_as_words(team, text):
    assert team.call(ChangeSetting("check_keep", text)).value == ["a b", "c/"]
