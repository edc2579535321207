"""Merging two commits outside any checkout, as `git merge` on the target branch would."""

from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from soda_state.errors import Rejected
from soda_state.git.build_commit import own_identity
from soda_state.git.checkout import Checkout, fields
from soda_state.git.resolve_paths import holder_of
from soda_state.git.runner import GitRunner
from soda_state.system.processes import Finished


class TreeMerge(NamedTuple):
    tree: str  # It holds any conflict markers.
    is_clean: bool
    conflicted: list[str]  # A conflict between renamed folders names no file.
    messages: list[str]  # Each is a count, so many paths, a type and a text.


def merge_tree(runner: GitRunner, into: str, ours: str, theirs: str) -> TreeMerge:
    git = _run_merge_tree(runner, into, ours, theirs)
    output = git.stdout if _has_merged(git) else runner.output_of(git, "merge-tree")
    return _parse(output, git.status)


def try_merge_tree(runner: GitRunner, into: str, ours: str, theirs: str) -> TreeMerge | None:
    """None where git will not merge the two at all, as when they share no history."""
    git = _run_merge_tree(runner, into, ours, theirs)
    return _parse(git.stdout, git.status) if _has_merged(git) else None


def require_signature(checkout: Checkout, name: str, commit: str) -> None:
    """Where `merge.verifySignatures` asks for it."""
    if not checkout.is_set("merge.verifySignatures"):
        return
    trust = checkout.find("config", "gpg.minTrustLevel") or "marginal"  # As `git merge` has it.
    git = checkout.ask("-c", f"gpg.minTrustLevel={trust}", "verify-commit", commit)
    if git.status != 0:
        raise Rejected(
            "wrong_status",
            f"merge.verifySignatures is set, and the tip of {name!r} has no trusted signature, so "
            f"nothing was merged. Sign it with `git commit --amend -S`. {git.error_text}".strip(),
        )


def no_common_history(checkout: Checkout, name: str, other: str) -> Rejected:
    is_shallow = checkout.line("rev-parse", "--is-shallow-repository") == "true"
    way_out = " This clone is shallow: run `git fetch --unshallow`." if is_shallow else ""
    return Rejected("invalid", f"{name!r} shares no history with {other!r}.{way_out}")


def is_squashed_into(checkout: Checkout, commit: str, target: str) -> bool:
    """Whether the target has all the changes of this commit's branch, in commits of its own."""
    base = checkout.find("merge-base", commit, target)
    if base is None:
        return False
    if "+" not in checkout.line("cherry", target, commit) and not checkout.line(
        "rev-list", "--merges", "--max-count=1", f"{target}..{commit}"
    ):
        return True  # It was rebased.
    squash = ("commit-tree", "-p", base, "-m", "x", f"{commit}^{{tree}}")
    squashed = checkout.read(*squash, env=own_identity()).decode().strip()
    return checkout.line("cherry", target, squashed).startswith("-")


def _run_merge_tree(runner: GitRunner, into: str, ours: str, theirs: str) -> Finished:
    """Git reads attributes, such as merge drivers, from where it runs. The target's must count."""
    args = ("merge-tree", "--write-tree", "-z", "--name-only", ours, theirs)
    holder = holder_of(runner, into)
    if holder and holder.branch == into and (holder.path / ".git").exists():
        return runner.at(holder.path).attempt(*args)
    with TemporaryDirectory(prefix="soda-merge-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        _write_attributes(runner, ours, scratch)
        env = {"GIT_DIR": str(runner.own_folder), "GIT_INDEX_FILE": str(scratch / ".no-index")}
        return runner.at(scratch).attempt(*args, env={**env, "GIT_WORK_TREE": str(scratch)})


def _has_merged(git: Finished) -> bool:
    """Git exits with 1 for a conflict, but also for some errors, after which it names no tree."""
    return git.status in (0, 1) and bool(git.stdout)


def _parse(output: bytes, status: int) -> TreeMerge:
    tree, *rest = fields(output)
    conflicted = list(takewhile(bool, rest))
    return TreeMerge(tree, status == 0, conflicted, rest[len(conflicted) + 1 :])


def _write_attributes(checkout: Checkout, commit: str, folder: Path) -> None:
    for path in fields(checkout.read("ls-tree", "-r", "-z", "--name-only", commit)):
        if path.rpartition("/")[2] == ".gitattributes" and ".." not in path.split("/"):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(checkout.read("cat-file", "blob", f"{commit}:{path}"))
