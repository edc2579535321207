"""How the target stands to the remote's branches, which are fetched already."""

import os
import shlex

from soda_state.commands.publishing import Publication
from soda_state.errors import Rejected
from soda_state.git import merging
from soda_state.git.build_commit import accepted_message, commit_tree
from soda_state.git.checkout import HEADS, Checkout, shown
from soda_state.git.runner import GitRunner
from soda_state.git.status import changes_between
from soda_state.landing import rows
from soda_state.landing.candidate import has_same_code, merge_code
from soda_state.publishing.destination import Destination
from soda_state.publishing.remote import tracking_ref

_MAX_NAMED_COMMITS = 50


def earlier_commits(repository: Checkout, destination: Destination, tip: str) -> list[str]:
    """The commits that the target had before the run's work began, and that the remote lacks."""
    db, (remote, _, branch, run_id) = repository.ctx.db, destination
    first = db.execute(
        "SELECT base FROM attempts WHERE run_id IS ? AND target = ? AND base IS NOT NULL "
        "ORDER BY id",
        (run_id, branch),
    ).fetchone()
    # With no attempt yet, or after a rebase, the person's commits cannot be told from the run's.
    start = first[0] if first and repository.is_ancestor(first[0], tip) else tip
    log = repository.log("%h %s", "--no-merges", start, "--not", f"--remotes={remote}")
    named = [shown(line)[:200] for line in log]
    more = len(named) - _MAX_NAMED_COMMITS
    return [*named[:_MAX_NAMED_COMMITS], f"and {more} more"] if more > 0 else named


def refuse_rewritten_copy(
    repository: Checkout, destination: Destination, published: str, ours: str, theirs: str
) -> None:
    """Merging the two would bring back whatever somebody took out of one of them."""
    remote, _, branch, _ = destination
    is_in_ours, is_in_theirs = (repository.is_ancestor(published, tip) for tip in (ours, theirs))
    if is_in_ours and not is_in_theirs:
        raise Rejected(
            "conflict",
            f"Somebody has force-pushed {remote}/{branch}, which no longer holds {published[:12]}, "
            "so nothing was merged or pushed. To follow that, run `git rebase --onto "
            f"{remote}/{branch} {published[:12]} {branch}`. To undo it, merge and push by hand.",
            {"rewritten": f"{remote}/{branch}"},
        )
    if is_in_theirs and not is_in_ours:
        raise Rejected(
            "conflict",
            f"{branch} has been rewritten since {published[:12]} was published, and publish never "
            f"forces. If you mean it, run `git push --force-with-lease {remote} {branch}`.",
            {"rewritten": branch},
        )


def refuse_rewritten_base(repository: Checkout, destination: Destination, ours: str) -> None:
    """The reflog of the remote-tracking branch tells what the base once held."""
    remote, base, branch, _ = destination
    ref = tracking_ref(remote, base)
    fork = repository.find("merge-base", "--fork-point", ref, ours)
    if fork and not repository.is_ancestor(fork, ref):
        raise Rejected(
            "conflict",
            f"Somebody has force-pushed {remote}/{base}, and {branch} would bring back "
            f"{fork[:12]}, so nothing was merged or pushed. To leave that out, run `git rebase "
            f"--onto {remote}/{base} {fork[:12]} {branch}`. To keep it, run `git reflog expire "
            f"--expire=now {ref}`.",
            {"rewritten": f"{remote}/{base}"},
        )


def pushed_commits(
    repository: Checkout, destination: Destination, last: Publication | None
) -> list[str]:
    """What the remote is known to have had of this run, newest first.

    A push by hand, or by a caller that then died, is known only from the remote-tracking branch.
    """
    remote, _, branch, run_id = destination
    tracked = repository.find_commit(tracking_ref(remote, branch))
    if last and last.run_id == run_id:
        return [*dict.fromkeys(filter(None, [tracked, repository.find_commit(last.commit)]))]
    own = "run_id = ? AND target = ? AND landed_commit IS NOT NULL"
    landings = rows.select(repository.ctx.db, own, run_id, branch)
    if tracked and landings and repository.is_ancestor(str(landings[0].landed_commit), tracked):
        return [tracked]
    return []


def find_merge(repository: GitRunner, target: str, published: str, base: str) -> str | None:
    """The commit with which the base came to hold all that `published` changes, if it has.

    A squash or a rebase keeps none of our commits. So it is the first commit of the base's into
    which merging ours would change nothing, whatever later commits did to the same lines.
    """
    if repository.is_ancestor(published, base):
        return published
    fork = repository.find("merge-base", published, base)
    if fork is None or not (changes := changes_between(repository, fork, published)):
        return None
    # A commit can hold our changes only once it differs from the fork in each of our files.
    paths = {change.path for change in changes}
    listed = repository.line("rev-list", "--first-parent", "--reverse", base, f"^{published}")
    for commit in listed.split():
        if paths <= {change.path for change in changes_between(repository, fork, commit)}:
            merge = merging.try_merge_tree(repository, target, commit, published)
            if merge and merge.is_clean and not changes_between(repository, commit, merge.tree):
                return commit
    return None


def joined(repository: GitRunner, destination: Destination, published: str, base: str) -> str:
    """A commit with the base's files, and with what it squashed or rebased as a second parent.

    Merging the base itself would take our own changes for a teammate's, which conflict with later
    work and undo a revert.
    """
    remote, name, branch, _ = destination
    subject = f"what {remote}/{name} has taken from {branch}"
    message = merge_message(repository, subject)
    return commit_tree(repository, f"{base}^{{tree}}", [base, published], os.fsencode(message))


def pull_command(repository: Checkout, destination: Destination, merged: str) -> str | None:
    """How the person's own copy of the base gets the merged work, or None if it has that.

    A plain pull is refused once the two have diverged. They have after a squash or a rebase of
    commits from before the run, such as that of `init`, which must not be applied a second time.
    """
    remote, base, _, _ = destination
    ours, theirs = map(repository.find_commit, (HEADS + base, tracking_ref(remote, base)))
    if not (ours and theirs) or repository.is_ancestor(theirs, ours):
        return None
    went_out = repository.find_commit(merged) and repository.find("merge-base", ours, merged)
    if went_out and not repository.is_ancestor(went_out, theirs):
        return shlex.join(["git", "rebase", "--onto", f"{remote}/{base}", went_out[:12], base])
    pull = "git pull" if repository.is_ancestor(ours, theirs) else "git pull --rebase"
    return pull if repository.branch() == base else f"git switch {shlex.quote(base)} && {pull}"


def adds_code(repository: GitRunner, target: str, commit: str, base: str) -> bool:
    """Whether merging the commit would change more of the base than the tracker's files."""
    if repository.is_ancestor(commit, base) or has_same_code(repository, commit, base):
        return False
    merged = merge_code(repository, target, base, commit)
    return bool(merged.conflicts) or merged.changes_code


def merge_message(repository: GitRunner, what: str) -> str:
    """A hook may refuse git's own form, as one for Conventional Commits does."""
    forms = (os.fsencode(f"{verb} {what}\n") for verb in ("Merge", "chore: merge"))
    return os.fsdecode(accepted_message(repository, *forms))
