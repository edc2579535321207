"""A check tests the candidate and nothing else."""

from pathlib import Path

import pytest

from soda_state.commands import ReleaseTask
from soda_state.system.output_log import END_BYTES, START_BYTES
from tests.git.helpers import commit, write
from tests.support import git, make_repo, project_of, refused

LIST_FILES = "find . -type f ! -name .git ! -name '*.txt' ! -name README.md ! -name .gitignore"


def printed(team, name):
    """Land a change, and give what its check printed."""
    team.work("ann", {f"{name}.txt": name})
    return sorted(Path(team.land("ann").check.output_path).read_text().split())


@pytest.fixture
def setups(team, tmp_path):
    """A setup that, like pip, installs each requirement and never removes one."""
    log = tmp_path / "setups"
    team.set(
        worktree_setup_command=f"basename $(dirname $PWD) >> {log}; mkdir -p deps; "
        "for name in $(cat */requirements.txt); do test $name != bad || exit; : > deps/$name; done"
    )
    commit(team.repo, {".gitignore": "deps/\n", "app/requirements.txt": "one\n"})
    return lambda: log.read_text().split()


def test_a_stale_build_does_not_let_deleted_code_pass(tracker, team, repo):
    commit(repo, {".gitignore": "dist/\n", "src/app.sh": ". dist/util.sh\n", "src/util.sh": ":\n"})
    team.set(
        worktree_setup_command="mkdir -p dist",
        check_command="cp src/*.sh dist/ && sh dist/app.sh",
    )
    printed(team, "first")
    Path(team.work("ann", {}).path, "src/util.sh").unlink()
    with refused("check_failed"):
        team.land("ann")


def test_only_the_setups_files_and_caches_are_kept(team, repo):
    commit(repo, {".gitignore": "deps/\nout/\n"})
    team.set(
        worktree_setup_command="mkdir -p deps; : > deps/installed",
        check_keep=["*.o", "kept/"],
        check_command=f"{LIST_FILES}; mkdir -p out/cache out/kept out/locked; git init -q nested; "
        "touch deps/added out/cache/CACHEDIR.TAG out/cache/a out/kept/b out/c.o out/d stray "
        "out/locked/e; chmod 500 out/locked; ln -s $SODA_MAIN_CHECKOUT link",
    )
    assert printed(team, "first") == ["./deps/installed"]
    kept = "deps/installed out/c.o out/cache/CACHEDIR.TAG out/cache/a out/kept/b"
    assert printed(team, "second") == [f"./{path}" for path in kept.split()]
    assert (repo / "README.md").exists()


@pytest.mark.parametrize("harm", ["echo changed > deps/one", "rm deps/one"])
def test_the_setup_runs_again_after_a_check_has_changed_its_files(team, setups, harm):
    team.set(check_command=f"wc -c < deps/one; {harm}")
    assert printed(team, "first") == printed(team, "second") == ["0"]


def test_the_setup_follows_the_manifests(tracker, team, setups):
    team.set(check_command="ls deps")
    assert printed(team, "first") == printed(team, "second") == ["one"]
    assert setups() == ["actors", "checks"]
    team.work("bob", {"app/requirements.txt": "two\n"})
    assert Path(team.land("bob").check.output_path).read_text() == "two\n"
    assert Path(team.work("ann", {}).path, "deps/two").exists()


def test_the_setup_follows_a_target_that_is_merged_in_after_a_failure(team, repo, setups):
    team.set(check_command="test ! -e bad")
    path = team.work("ann", {"bad": ""}).path
    commit(repo, {"app/requirements.txt": "two\n"})
    with refused("check_failed"):
        team.land("ann")
    assert Path(path, "deps/two").exists()


@pytest.mark.parametrize("ending", ["", "bad"])
def test_a_cache_that_the_setup_made_does_not_outlast_it(team, repo, setups, ending):
    line = team.repo / "install.sh"
    commit(repo, {line.name: "mkdir -p deps; : > deps/CACHEDIR.TAG\n"})
    team.set(check_command="ls deps; false", worktree_setup_command="sh ./install.sh")
    begun = team.work("ann", {line.name: f"{line.read_text()}: > deps/extra; {ending}\n"})
    with refused("setup_failed" if ending else "check_failed"):
        team.land("ann")
    write(begun.path, {line.name: line.read_text(), "a.txt": ""})
    team.set(check_command="ls deps")
    assert Path(team.land("ann").check.output_path).read_text() == "CACHEDIR.TAG\n"


def test_a_setup_that_changes_tracked_files_fails_every_time(team):
    team.work("ann", {"a": "1"})
    team.set(worktree_setup_command="echo more >> $(ls *.md)", check_command="true")
    for _ in range(2):
        with refused("check_failed", "changed tracked files"):
            team.land("ann")


def test_a_broken_manifest_can_be_handed_over_and_mended(team, setups):
    begun = team.work("ann", {"app/requirements.txt": "bad\n"})
    team.call(ReleaseTask(begun.task.id), actor="ann")
    with pytest.warns(match="worktree_setup_command failed"):
        path = team.begin("bob", begun.task.id).path
    write(path, {"app/requirements.txt": "good\n"})
    assert Path(team.begin("bob").path, "deps/good").exists()


def test_a_submodule_keeps_nothing_either(team, repo, tmp_path):
    git(repo, "config", "--global", "protocol.file.allow", "always")
    git(repo, "submodule", "add", make_repo(tmp_path / "library"), "lib")
    git(repo, "commit", "-m", "Add a library")
    team.set(check_command="ls lib; touch lib/built")
    assert printed(team, "first") == printed(team, "second") == ["README.md"]


def test_included_files_are_copied_and_never_land(team, repo):
    commit(repo, {".gitignore": "*.local\n", ".worktreeinclude": "conf/\n:odd.local\n"})
    write(repo, {"conf/a.local": "one", "conf/draft": "", "other.local": "", ":odd.local": ""})
    team.set(check_command="cat conf/a.local; echo; ls conf/* *.local; echo spoilt > conf/a.local")
    assert printed(team, "first") == [":odd.local", "conf/a.local", "one"]
    assert printed(team, "second") == [":odd.local", "conf/a.local", "one"]
    write(repo, {"conf/a.local": "newer"})
    copy = Path(team.work("ann", {}).path, "conf/a.local")
    assert copy.read_text() == "newer"
    copy.write_text("the agent's")
    team.begin("ann")
    assert copy.read_text() == "the agent's"
    assert not [path for path in team.landed() if "local" in path or "conf" in path]


@pytest.mark.parametrize("setting", ["check_command", "worktree_setup_command"])
def test_a_secret_is_neither_stored_nor_shown(team, repo, monkeypatch, setting):
    monkeypatch.setenv("SHOP_API_KEY", "dummy-walrus-4711")
    write(repo, {".env": "export DB_PASSWORD='dummy-walrus-0815'\n"})
    team.work("ann", {"a": "1"})
    team.set(check_command="true")
    coloured = "printf $SHOP_API_KEY | grep --color=always 47"
    team.set(**{setting: f"{coloured}; cat $SODA_MAIN_CHECKOUT/.env >&2; test ! -e a"})
    with pytest.raises(Exception, match=r"\[redacted\]\nexport DB_PASSWORD='\[redacted\]'"):
        team.land("ann")
    stored = (path for path in project_of(repo).home.rglob("*") if path.is_file())
    assert not [path for path in stored if b"dummy-walrus" in path.read_bytes()]


@pytest.mark.parametrize("lines", [200_000, 2_000_000])
def test_a_long_log_keeps_its_start_and_its_end(team, lines):
    team.set(check_command=f"seq {lines}")
    team.work("ann", {"a": "1"})
    log = Path(team.land("ann").check.output_path).read_text()
    if lines == 200_000:
        assert log.split() == [str(number + 1) for number in range(lines)]
    else:
        assert log.startswith("1\n2\n") and log.endswith(f"\n{lines}\n") and "left out" in log
        assert len(log) < 1.1 * (START_BYTES + END_BYTES)
