"""The projects of a home, as callers name them: by id, or by the name of their folder."""

import asyncio
from pathlib import Path

import msgspec

from soda_state.errors import Rejected
from soda_state.project.folder import Project, projects_in
from soda_state.web.gateway import Gateway


class KnownProject(msgspec.Struct):
    """`name` is that of the main checkout's folder, which is at `root`."""

    id: str
    name: str
    root: str | None


class KnownProjects(msgspec.Struct):
    projects: list[KnownProject]


class Projects:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._gateways: dict[str, Gateway] = {}

    def known(self) -> KnownProjects:
        found = (_describe(project) for project in projects_in(self._home))
        return KnownProjects(sorted(found, key=lambda project: project.name.casefold()))

    def gateway(self, id_or_name: str) -> Gateway:
        project = self._find(id_or_name)
        if project.id not in self._gateways:
            self._gateways[project.id] = Gateway(project)
        return self._gateways[project.id]

    async def close(self) -> None:
        await asyncio.gather(*(gateway.close() for gateway in self._gateways.values()))

    def _find(self, id_or_name: str) -> Project:
        projects = projects_in(self._home)
        found = [project for project in projects if project.id == id_or_name.lower()] or [
            project for project in projects if _describe(project).name == id_or_name
        ]
        if len(found) > 1:
            raise Rejected(
                "conflict",
                f"{len(found)} projects are named {id_or_name!r}. Use the id in its .soda-id.",
            )
        if not found:
            raise Rejected(
                "not_found", f"There is no project {id_or_name[:80]!r}. GET /projects lists them."
            )
        return found[0]


def _describe(project: Project) -> KnownProject:
    roots = project.roots()
    root = roots.root if roots else None
    return KnownProject(project.id, Path(root or "").name or project.id, root)
