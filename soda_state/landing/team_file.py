"""No landing leaves its target with a broken `soda.toml`."""

from soda_state.errors import Failed, Rejected
from soda_state.git.checkout import Checkout
from soda_state.settings import TEAM_FILE


def refusal(repository: Checkout, target: str, candidate: str) -> Rejected | None:
    """Why the candidate may not land. While the file is broken, only one that mends it may."""
    found = repository.ask("cat-file", "blob", f"{candidate}:{TEAM_FILE}")
    problem = repository.ctx.team_settings(target).problem
    if found.status != 0:
        return Rejected("bad_file", f"Nothing was landed. {problem}") if problem else None
    from soda_state.project import soda_toml

    try:
        soda_toml.parse(found.stdout, TEAM_FILE)
    except Failed as error:
        whose = f"{target} has a broken" if problem else "this change would bring a broken"
        return Rejected("bad_file", f"Nothing was landed: {whose} {error.message}", error.details)
    return None
