"""Finding out why a change failed its check: by itself, in a clash, or on a target that fails."""

from collections.abc import Callable

from soda_state.errors import Failed
from soda_state.git.checkout import Checkout
from soda_state.git.status import changes_between
from soda_state.landing import landed, rows
from soda_state.landing.batch import Offer
from soda_state.landing.candidate import LandingChange, has_same_code
from soda_state.landing.trials import Result, Trial
from soda_state.trackers.graph import name_some


def with_cause(
    repository: Checkout, trial: Trial, offer: Offer, base: str, result_of: Callable[[str], Result]
) -> Failed:
    """The error of a change that failed alone on `base`. `result_of` checks another commit."""
    error = trial.error
    assert error is not None
    if error.code not in ("check_failed", "setup_failed"):
        return error
    if not (target := result_of(base)).has_passed:
        error.details |= {"cause": "target", "target_output_path": target.output_path}
        error.message = (
            "The target fails without your change too, so this costs you no attempt. Land again "
            f"once it is fixed, or fix it in your change. {error.message}"
        )
        return error
    error.details["cause"] = "change"
    # A change that hangs would hold up the queue for a second time limit.
    if (landing := offer.landing) is None or trial.has_timed_out:
        return error
    head = landing.head.id
    if not has_same_code(repository, head, trial.commit) and result_of(head).has_passed:
        tasks = _clashing_tasks(repository, landing, base)
        error.details |= {"cause": "clash", "tasks": tasks}
        error.message = (
            "Your change passes by itself, but not with what has landed since"
            f"{f': {name_some(tasks)}' if tasks else ''}. {error.message}"
        )
    return error


def _clashing_tasks(repository: Checkout, landing: LandingChange, base: str) -> list[str]:
    """Those that landed since and touch the same files, or if none does, all that landed since."""
    attempt, head = landing.attempt, landing.head.id
    since = set(repository.line("rev-list", "--first-parent", base, f"^{head}").split())
    others = rows.select(
        repository.ctx.db,
        "ending = 'landed' AND target = ? AND ended_at >= "
        "(SELECT min(started_at) FROM attempts WHERE task_id = ?)",
        *(attempt.target, attempt.task_id),
    )
    commits = landed.present_commits(repository, others)
    newer = {other.task_id: commit for other in others if (commit := commits[other.id]) in since}

    def paths(old: str, new: str) -> set[str]:
        return {change.path for change in changes_between(repository, old, new)}

    own = paths(repository.find("merge-base", base, head) or base, head)
    return [task for task, one in newer.items() if own & paths(f"{one}^", str(one))] or [*newer]
