"""A project's state folder, and what it remembers of the project's checkouts."""

import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import msgspec

from soda_state import settings
from soda_state.errors import Failed, Rejected, StoreError
from soda_state.project.checkouts import Location, as_id, locate, read_id
from soda_state.project.team_settings import TeamSettingsStore
from soda_state.system import files


def default_home() -> Path:
    return Path(os.environ.get("SODA_HOME") or "~/.soda").expanduser().absolute()


class Roots(msgspec.Struct):
    """Where the main checkout is, and where it has been."""

    root: str
    former: list[str] = []


class Project:
    def __init__(self, home: Path, project_id: str) -> None:
        self.id = project_id
        self.home = home
        self.folder = home / "projects" / project_id
        self.database = self.folder / "soda.db"
        self.queue = self.folder / "queue.db"
        self.memory = self.folder / "memory.md"
        self.settings_file = self.folder / "settings.json"
        self.runtime = self.folder / "run"  # Locks and sockets: nothing here needs a backup.
        self.writer_lock = self.runtime / "writer"
        self.child_record = self.runtime / "child"
        self.restore_marker = self.folder / "restoring"
        self.team_settings = TeamSettingsStore(self.folder, self.runtime)
        self._roots_file = self.folder / "project.json"

    def create_folder(self) -> None:
        if self.runtime.is_dir():
            return
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.folder.parent, self.folder, self.folder / "outputs", self.runtime):
            folder.mkdir(mode=0o700, exist_ok=True)
            files.sync_folder(folder.parent)

    @property
    def logs(self) -> Path:
        """The folder for what checks, setups and hooks have printed."""
        return self.folder / "checks"

    def new_log_path(self) -> Path:
        self.logs.mkdir(mode=0o700, exist_ok=True)
        return self.logs / f"{os.urandom(6).hex()}.log"

    def refuse_while_restoring(self) -> None:
        if os.access(self.restore_marker, os.F_OK):
            raise StoreError(
                "store_unavailable",
                f"A restore of {self.folder} is under way, or was cut short. If it was cut short, "
                "run `soda-state restore` again.",
            )

    def settings(self) -> settings.Settings:
        """With `soda.toml` as it was last read. A handler has the newer `ctx.settings()`."""
        return settings.load(self.settings_file, self.team_settings.last_read().values)

    def worktree_root(self) -> Path:
        """The folder for this project's worktrees, which may not exist yet."""
        return self.resolve_worktree_root(self.settings().worktree_root)

    def resolve_worktree_root(self, setting: str | None) -> Path:
        """Links are followed, because git records a worktree under its real path."""
        folder = Path(os.path.expanduser(setting or self.home.absolute() / "worktrees" / self.id))
        way_out = "Name another folder with `soda-state settings set worktree_root FOLDER`."
        if not folder.is_absolute():
            raise Rejected(
                "invalid", f"worktree_root must be an absolute path, not {setting!r}. {way_out}"
            )
        folder = Path(os.path.realpath(folder))
        if (known := self.roots()) and folder.is_relative_to(known.root):
            raise Rejected(
                "invalid",
                f"Worktrees would go in {folder}, which is inside the repository. Their tools "
                f"would find the main checkout's packages, and yours would find them. {way_out}",
            )
        return folder

    def roots(self) -> Roots | None:
        # Only a hint, which the next client to open the project writes again.
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._roots_file.read_bytes(), type=Roots)
        return None

    def remember_root(self, root: Path) -> None:
        known = self.roots()
        former = sorted({*known.former, known.root} - {str(root)}) if known else []
        files.replace(self._roots_file, msgspec.json.encode(Roots(str(root), former)))

    def locate(self, checkout: str | None) -> Location:
        """The checkout that a command came from, which must be ours. None means the main one."""
        known = self.roots()
        if known and (checkout is None or self._has_left(checkout, known)):
            checkout = known.root
        if checkout is None or not os.path.isdir(checkout):
            raise Failed(
                "bad_checkout",
                f"The checkout {checkout or 'of this project'} is gone. If it has moved, run "
                "`soda-state status` in its new place, then retry.",
            )
        location = locate(Path(checkout))
        found = read_id(location.root)
        id_was_cleaned = found is None and known is not None and known.root == str(location.root)
        if found != self.id and not id_was_cleaned:
            raise Rejected("bad_checkout", f"{checkout} is not a checkout of project {self.id}.")
        if problem := self.why_a_copy(location):
            raise Rejected("bad_checkout", problem)
        return location

    def why_a_copy(self, location: Location) -> str | None:
        """Tasks follow one repository's commits, so a copy of it must not land or close them."""
        known = self.roots()
        if known is None or known.root == str(location.root) or not self.is_rooted_at(known.root):
            return None
        original = locate(Path(known.root))
        if (original.git_folder or original.root).samefile(location.git_folder or location.root):
            return None
        return (
            f"{location.root} has the same project id as {known.root}, which holds the project's "
            "tasks and code. Run `soda-state project new` here to separate them, or `soda-state "
            f"project adopt {self.id}` to move the project here."
        )

    def is_rooted_at(self, root: str) -> bool:
        with suppress(OSError, Failed):
            return read_id(Path(root)) == self.id
        return False

    def _has_left(self, checkout: str, known: Roots) -> bool:
        return checkout in known.former and not self.is_rooted_at(checkout)


def projects_in(home: Path, leave_out: Container[str] = ()) -> list[Project]:
    try:
        names = sorted(os.listdir(home / "projects"))
    except FileNotFoundError:
        return []
    return [Project(home, name) for name in names if name not in leave_out and as_id(name) == name]
