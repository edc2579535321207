"""State folders as releases left them. Their files never change."""

import shutil
from pathlib import Path


def install(release, repo, soda_home):
    """Put that release's project in place, as if it had since moved to `repo`."""
    stored = Path(__file__).parent / release
    project_id = (stored / "soda-id").read_text().strip()
    shutil.copytree(stored / "state", soda_home / "projects" / project_id)
    shutil.copytree(stored / "dot-sudocode", repo / ".sudocode")
    shutil.copy(stored / "soda-id", repo / ".soda-id")
