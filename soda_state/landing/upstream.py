"""What sets a merge from upstream apart from other landings.

Its changes are the team's, so only the check judges them. Where a task makes the merge, that task's
own changes are judged as usual.
"""

from soda_state.db import merge_tasks
from soda_state.git.checkout import Checkout
from soda_state.git.status import Change, changes_between
from soda_state.landing.rows import AttemptRow


def commit_for(repository: Checkout, work: AttemptRow) -> str | None:
    """The commit that the attempt's task is to merge, if it is such a task."""
    commit = merge_tasks.commit_of(repository.ctx.db, work.task_id, work.target)
    return commit and repository.find_commit(commit)


def without_theirs(
    repository: Checkout, changes: list[Change], base: str, upstream: str
) -> list[Change]:
    """Leave out the files that upstream changed, if they are just as it has them."""
    fork = repository.find("merge-base", base, upstream)
    theirs = {change.new for change in changes_between(repository, fork, upstream)}
    return [change for change in changes if change.new not in theirs]
