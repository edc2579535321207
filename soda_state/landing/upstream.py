"""What sets a merge from upstream apart from other landings.

Its changes are the team's, so only the check judges them. Where a task makes the merge, that task's
own changes are judged as usual.
"""

from soda_state.db import merge_tasks
from soda_state.git import merging
from soda_state.git.checkout import Checkout
from soda_state.git.runner import GitRunner
from soda_state.landing.rows import AttemptRow


def commit_for(repository: Checkout, work: AttemptRow) -> str | None:
    """The commit that the attempt's task is to merge, if it is such a task."""
    commit = merge_tasks.commit_of(repository.ctx.db, work.task_id, work.target)
    return commit and repository.find_commit(commit)


def merged_by_git(repository: GitRunner, target: str, ours: str, theirs: str) -> str:
    """The tree of the plain merge, with any conflicts. All that differs from it is the task's own.

    A comparison with the target would miss whatever the task has dropped of upstream's.
    """
    return merging.merge_tree(repository, target, ours, theirs).tree
