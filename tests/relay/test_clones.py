"""Beginning and landing in a clone that reaches the writer only through Redis."""

import filecmp
import os
import subprocess
from pathlib import Path

import pytest

from soda_state import Client, SodaWarning
from soda_state import commands as c
from soda_state.broker.redis import Broker
from soda_state.client import remote_clone, remote_folders
from soda_state.client.remote import RemoteTransport
from soda_state.commands.mirrors import (
    MAX_FETCHED_MEGABYTES,
    MAX_SENT_MEGABYTES,
    CaptureWork,
    FetchWork,
    SendWork,
)
from soda_state.landing.mirror import IMAGE
from soda_state.landing.worktree import folder_name
from tests.git.helpers import branches, changes, commit, files_in, tip, write
from tests.landing.conftest import gate, team  # noqa: F401
from tests.landing.helpers import Team
from tests.support import git, refused
from tests.tasks.fixtures import embedded  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture
def near(embedded, team, relay):  # noqa: F811
    """Those who work on the writer's machine."""
    team.set(remote_landing="true", check_command="! ls bad")
    return team


@pytest.fixture
def clone_of(near, repo, broker, project, tmp_path):
    clients = []

    def clone_of(name, path=None):
        if path is None:
            git(tmp_path, "clone", "--quiet", "--no-local", repo, path := tmp_path / name)
            git(path, "remote", "remove", "origin")
            git(path, "config", "user.name", f"Owner of {name}")
        clients.append(Client(RemoteTransport(Broker(broker.url), project.id, path), timeout=120))
        return Team(clients[-1], path)

    yield clone_of
    for client in clients:
        client.close()


@pytest.fixture
def far(clone_of):
    return clone_of("far")


def writers_folder(project, actor):
    return project.worktree_root() / "actors" / folder_name(actor)


def test_work_lands_from_a_folder_of_the_clone(near, far, repo):
    commit(repo, {"newer": "The clone lacks this\n", "gone": ""})
    first = far.work("ann", {"a": "1\n", "gone": None, os.fsdecode(b"caf\xe9 *"): ""})
    folder, main = Path(first.path), tip(far.repo)
    assert git(folder, "rev-parse", "--git-common-dir") == str(far.repo / ".git")
    commit(folder, {"b": ""}, "Ann's own commit")
    (folder / "a").chmod(0o755)
    assert far.begin("ann").path == first.path
    assert far.call(c.RunCheck(), actor="ann").task_id == first.task.id

    landed = far.land("ann", message="Land from afar")
    assert (landed.commit, landed.files, near.status(first.task.id)) == (tip(repo), 4, "closed")
    assert git(repo, "ls-tree", "main", "a").startswith("100755")
    assert git(repo, "log", "-3", "--topo-order", "--format=%an: %s").splitlines() == [
        "Owner of far: Land from afar",
        "Owner of far: Land from afar",
        "Owner of far: Ann's own commit",
    ]
    assert changes(folder) == []

    second = far.work("ann", {})
    assert (second.path, second.saved, tip(folder)) == (first.path, None, landed.commit)
    assert branches(far.repo) == ["main", second.branch]
    assert (tip(far.repo), tip(far.repo, "writer/main")) == (main, landed.commit)


def test_a_conflict_and_a_failed_check_are_mended_in_the_clone(near, far, repo):
    folder = far.work("ann", {"README.md": "Ann's\n", "bad": ""}).path
    commit(repo, {"README.md": "Bob's\n", "other": ""})
    with refused("conflict", "README.md"):
        far.land("ann")
    assert changes(folder) == ["UU README.md", "A. other"]
    with refused("conflict", "markers"):
        far.land("ann")
    assert git(folder, "show", ":3:README.md") == "Bob's"

    write(folder, {"README.md": "Both\n"})
    with refused("check_failed", "bad"):
        far.land("ann")
    write(folder, {"bad": None})
    far.land("ann")
    assert (near.landed(), git(repo, "show", "main:README.md")) == (["other"], "Both")


def test_a_conflict_with_no_markers_stays_one(near, far, repo):
    folder = far.work("ann", {"logo": "\0ann"}).path
    commit(repo, {"logo": "\0bob"})
    with refused("conflict", "logo"):
        far.land("ann")
    with refused("conflict", "not resolved"):
        far.land("ann")
    write(folder, {"logo": "\0both"})
    assert far.land("ann").files == 1


def test_the_gate_holds(near, far, repo):
    (repo / git(repo, "rev-parse", "--git-path", "info/exclude")).write_text("wanted\n")
    begun = far.work("ann", {".env": "KEY=1", "wanted": "", "inner/file": ""})
    git(Path(begun.path, "inner"), "init", "--quiet")
    with refused("uncommitted_work"):
        far.call(c.CloseTask(begun.task.id), actor="ann")
    with refused("unwanted_files", "inner is a repository of its own"):
        far.land("ann")
    write(begun.path, {".gitignore": "inner\n"})
    with refused("unwanted_files", ".env holds secrets"):
        far.land("ann")
    write(begun.path, {".gitignore": "inner\n.env\n", "__pycache__/a.pyc": ""})
    with pytest.warns(SodaWarning, match="left out: __pycache__"):
        far.land("ann")
    assert near.landed() == [".gitignore", "wanted"]
    assert ".env" not in git(repo, "log", "--name-only", "--format=", "main").split()
    assert Path(begun.path, ".env").read_text() == "KEY=1"

    far.work("ann", {"soda.toml": 'check_command = "true"\n'})
    with refused("review_required", "protected"):
        far.land("ann")
    assert "soda.toml" not in near.landed()


def test_files_in_lfs_are_refused_since_only_their_pointers_would_land(near, far, repo):
    commit(repo, {".gitattributes": "*.psd filter=lfs\n", "old.psd": ""})
    folder = far.work("ann", {"new.psd": ""}).path
    commit(folder, {"committed.psd": ""})
    with refused("unwanted_files", "Git LFS") as error:
        far.land("ann")
    assert error.value.details["paths"] == ["committed.psd", "new.psd"]


def test_a_submodule_keeps_its_commit_and_lands_once_that_is_pushed(near, far, repo, tmp_path):
    git(repo, "config", "--global", "protocol.file.allow", "always")
    git(tmp_path, "init", "--quiet", library := tmp_path / "library")
    commit(library, {"old": ""})
    git(repo, "submodule", "--quiet", "add", library, "sub")
    git(repo, "commit", "--quiet", "--message", "Add a submodule")
    sub = Path(far.work("ann", {}).path, "sub")
    made = commit(sub, {"new": ""})
    with refused("unwanted_files", "has not been pushed"):
        far.land("ann")
    assert tip(sub) == made
    git(sub, "push", "--quiet", "origin", "HEAD:refs/heads/next")
    far.land("ann")
    assert tip(repo, "main:sub") == made


def test_a_review_on_a_third_machine(near, far, clone_of, repo):
    other = clone_of("other")
    near.set(require_review="true")
    task = far.work("ann", {"a": "First\n"}).task.id
    with refused("review_required"):
        far.land("ann")
    far.call(c.RequestReview(), actor="ann")
    review = other.begin("bob", review=True)
    assert git(review.path, "diff", "--name-only", "main...") == "a"
    other.call(c.RequestChanges(task, "Again"), actor="bob")

    write(far.begin("ann").path, {"a": "Second\n"})
    far.call(c.RequestReview(), actor="ann")
    write(other.begin("bob", review=True).path, {"a": "The reviewer's\n"})
    with pytest.warns(SodaWarning, match="Only the commit that was reviewed"):
        other.land("bob")
    assert git(repo, "show", "main:a") == "Second"


def test_work_is_handed_over_between_machines(near, far, clone_of, repo):
    begun = far.work("ann", {"uncommitted": ""})
    task, made = begun.task.id, commit(begun.path, {"committed": ""})
    far.call(c.RenewClaim(task), actor="ann")
    write(begun.path, {"unsaved": ""})
    near.expire(task)

    other = clone_of("other")
    heir = other.begin("bob").path
    assert (tip(heir), changes(heir)) == (made, ["A. uncommitted"])
    with refused("lease_expired"):
        far.land("ann")
    write(heir, {"more": ""})
    other.call(c.HandBackTask(task), actor="bob")
    near.begin("cat")
    near.land("cat")
    assert near.landed() == ["committed", "more", "uncommitted"]

    saved = far.work("ann", {}).saved
    assert "unsaved" in git(far.repo, "ls-tree", "--name-only", saved).split()


def test_edits_during_a_landing_are_kept_and_a_repeat_joins_it(near, far, gate, repo):  # noqa: F811
    folder = far.work("ann", {"a": ""}).path
    with refused("still_queued"):
        far.call(c.LandTask(), id="once", actor="ann", timeout=0)
    gate.wait_for("a")
    gate.open()
    assert far.call(c.LandTask(), id="once", actor="ann").commit == tip(repo)

    far.work("ann", {"b": "Sent\n"})
    near.set(check_command=f"echo Later > {folder}/b")
    with pytest.warns(SodaWarning, match="was edited meanwhile"):
        far.land("ann")
    assert (git(repo, "show", "main:b"), files_in(folder)["b"]) == ("Sent", "Later\n")


def test_a_stale_copy_never_lands(near, far, remote, project, repo, monkeypatch):
    begun = far.work("ann", {"a": "Old\n"})
    far.call(c.RenewClaim(begun.task.id), actor="ann")
    near.call(CaptureWork(begun.claim_id))
    old = near.call(FetchWork(begun.claim_id, [])).bundle
    write(begun.path, {"a": "New\n"})
    with refused("bad_checkout", "is in a clone"):
        remote.call(c.LandTask(), actor="ann")

    def send_and_be_overtaken(*args, send=remote_folders._send):
        sent = send(*args)
        near.call(SendWork(begun.claim_id, old))
        return sent

    with monkeypatch.context() as patch, refused("abandoned", "Another version"):
        patch.setattr(remote_folders, "_send", send_and_be_overtaken)
        far.land("ann")
    far.land("ann")
    assert git(repo, "show", "main:a") == "New"


def test_the_setup_runs_in_the_clone_and_a_failure_there_costs_no_attempt(near, far, repo):
    commit(repo, {".gitignore": "installed\n"})
    near.set(
        max_attempts=1, worktree_setup_command='test ! -e "$SODA_MAIN_CHECKOUT/no" && >installed'
    )
    write(far.repo, {"no": ""})
    task = far.new()
    with refused("setup_failed"):
        far.begin("ann")
    assert near.status(task) == "open"
    write(far.repo, {"no": None})
    assert Path(far.begin("ann").path, "installed").exists()


def test_too_much_work_is_refused_and_kept(near, far, project):
    begun = far.work("ann", {})
    Path(begun.path, "large").write_bytes(os.urandom(MAX_SENT_MEGABYTES * 1_000_000))
    git(far.repo, "config", "core.compression", "0")
    with refused("too_large", "over 30 MB"):
        far.land("ann")
    with pytest.warns(SodaWarning, match="The latest work is only in"):
        far.call(c.ReleaseTask(begun.task.id), actor="ann")
    assert (changes(begun.path), changes(writers_folder(project, "ann"))) == (["?? large"], [])


def commit_noise(repo, megabytes):
    git(repo, "config", "core.compression", "0")
    (repo / "large").write_bytes(os.urandom(megabytes * 1_000_000))
    git(repo, "add", "large")
    git(repo, "commit", "--quiet", "-m", "Add a large file")


def test_a_clone_gets_as_much_as_the_limit_allows(near, far, repo):
    commit_noise(repo, MAX_FETCHED_MEGABYTES - 1)
    begun = far.work("ann", {})
    assert filecmp.cmp(Path(begun.path, "large"), repo / "large", shallow=False)


def test_a_clone_that_is_too_far_behind_begins_once_it_has_fetched(near, far, repo):
    commit_noise(repo, MAX_FETCHED_MEGABYTES)
    task = far.new()
    with refused("too_large", "over 90 MB"):
        far.begin("ann")
    assert near.status(task) == "open"
    git(far.repo, "fetch", "--quiet", repo, "main:refs/remotes/origin/main")
    assert Path(far.begin("ann").path, "large").exists()


def test_a_bad_bundle_changes_no_ref_and_no_file(near, far, remote, project, repo):
    begun = far.work("ann", {})
    folder, refs = begun.path, git(repo, "for-each-ref")

    def bundle_of(*revisions):
        argv = ["git", "bundle", "create", "--quiet", "-", *revisions]
        return subprocess.check_output(argv, cwd=folder)

    def git_with(text, *args):
        return subprocess.check_output(["git", *args], cwd=folder, input=text, text=True).strip()

    git(folder, "update-ref", IMAGE, commit(folder, {"a": ""}))
    git(folder, "update-ref", "refs/heads/main", commit(folder, {"b": ""}))
    bundles = [
        (b"Not a bundle", "cannot use"),
        (bundle_of(IMAGE)[:-30], "cannot use"),
        (bundle_of("main", f"^{IMAGE}"), "prerequisite"),
        (bundle_of("main"), "no other ref"),
        (bundle_of(IMAGE, "main"), "no other ref"),
        (bundle_of(IMAGE), "not the image"),
    ]
    tree = git_with(f"040000 tree {tip(folder, 'HEAD^{tree}')}\t.git\n", "mktree")
    git(folder, "update-ref", IMAGE, git_with("{}", "commit-tree", "-p", "HEAD", tree))
    for bundle, words in [*bundles, (bundle_of(IMAGE), "hasDotgit")]:
        with refused("invalid", words):
            remote.call(SendWork(begun.claim_id, bundle))
    assert (git(repo, "for-each-ref"), changes(writers_folder(project, "ann"))) == (refs, [])


def test_a_landing_whose_files_could_not_be_sent_is_not_called_queued(
    embedded,  # noqa: F811
    team,  # noqa: F811
    serve,
    broker,
    project,
    repo,
    tmp_path,
    monkeypatch,
):
    team.set(remote_landing="true")
    git(tmp_path, "clone", "--quiet", repo, clone := tmp_path / "far")
    with Client(RemoteTransport(Broker(broker.url), project.id, clone), "ann") as client:
        with serve():
            client.call(c.BeginTask(team.new()))
        monkeypatch.setattr(remote_clone, "DEFAULT_TIMEOUT_SECONDS", 0)
        receipt = client.send(c.LandTask(), timeout=0)
    assert (receipt.status, receipt.error.code) == ("failed", "time_limit")


def test_nothing_travels_without_remote_landing(near, far, remote):
    begun = far.work("ann", {"a": ""})
    near.set(remote_landing="false")
    for request in (c.BeginTask(), c.LandTask()):
        with refused("local_only", "runs their code"):
            far.call(request, actor="ann")
    claim = begun.claim_id
    for request in (SendWork(claim, b""), CaptureWork(claim), FetchWork(claim, [])):
        with refused("local_only", "remote_landing"):
            remote.call(request)


def test_outside_a_clone_the_folder_is_the_writers(near, clone_of, project, repo, tmp_path):
    git(tmp_path, "init", "--quiet", other := tmp_path / "unrelated")
    commit(other, {"x": ""})
    with pytest.warns(SodaWarning, match="no recent commit"):
        assert clone_of("", other).work("ann", {}).path == str(writers_folder(project, "ann"))
    assert branches(other) == [git(other, "branch", "--show-current")]

    same = clone_of("", repo)
    assert same.work("bob", {"b": ""}).path == str(writers_folder(project, "bob"))
    assert same.land("bob").files == 1
