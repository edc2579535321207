"""A project: its identity, its checkouts and its state folder."""

from soda_state.project.folder import Project, default_home, projects_in
from soda_state.project.identity import adopt, open_project

__all__ = ["Project", "adopt", "default_home", "open_project", "projects_in"]
