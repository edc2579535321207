"""What the tracker asks of git. Nothing here takes a lock or writes."""

import os
from collections.abc import Collection, Iterable
from functools import cached_property

from soda_state.git.checkout import HEADS, Checkout, fields
from soda_state.trackers.sudocode import jsonl_file
from soda_state.trackers.sudocode.differences import Steps
from soda_state.trackers.sudocode.entity import Kind
from soda_state.trackers.sudocode.folder import JSONL, NAME, Folder, is_page
from soda_state.trackers.sudocode.jsonl_file import Row
from soda_state.trackers.sudocode.store import Tip

# While one of these exists, git is partway through changing the working files.
_IN_PROGRESS = (
    "index.lock",
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
)
# A person's configuration must not change what `git log` prints.
_PLAIN_LOG = ("--no-show-signature", "--no-follow", "--no-renames", "--root")


class CommitFolder(Folder):
    def __init__(self, git: Checkout, commit: str) -> None:
        self._git, self.commit = git, commit
        self._contents: dict[str, bytes] = {}

    @cached_property
    def blobs(self) -> dict[str, str]:
        """The id of each regular file, by its name."""
        listed = fields(self._git.read("ls-tree", "-r", "-z", self.commit, "--", f"{NAME}/"))
        entries = (entry.split("\t", 1) for entry in listed)
        return {
            path.removeprefix(f"{NAME}/"): about.split()[2]
            for about, path in entries
            if about.startswith("100")
        }

    def has(self, name: str) -> bool:
        return name in self.blobs

    def read(self, name: str) -> bytes | None:
        if self.has(name) and name not in self._contents:
            self._contents[name] = self._git.content_of(f"{NAME}/{name}", self.blobs[name])
        return self._contents.get(name)

    def load(self, names: Iterable[str]) -> None:
        """Fetch many pages with one run of git."""
        wanted = [name for name in names if self.has(name) and name not in self._contents]
        contents = self._git.read_blobs(self.blobs[name] for name in wanted)
        self._contents |= {name: contents[self.blobs[name]] for name in wanted}

    def page_names(self) -> list[str]:
        return sorted(filter(is_page, self.blobs))

    def place(self, name: str) -> str:
        return f"{NAME}/{name} in commit {self.commit[:12]}"


class Repository:
    """The main checkout, at one look."""

    def __init__(self, git: Checkout) -> None:
        self.git = git
        self._folders: dict[str, CommitFolder] = {}

    @cached_property
    def branch(self) -> str | None:
        if self.git.uses_reftable:
            return self.git.branch()
        head = os.fsdecode((self.git.own_folder / "HEAD").read_bytes()).strip()
        return head.removeprefix(f"ref: {HEADS}") if head.startswith("ref:") else None

    @cached_property
    def head(self) -> CommitFolder | None:
        commit = self.git.find_commit("HEAD")
        return self.folder(commit) if commit else None

    def folder(self, commit: str) -> CommitFolder:
        return self._folders.setdefault(commit, CommitFolder(self.git, commit))

    def is_busy(self) -> bool:
        return any(os.path.lexists(self.git.own_folder / name) for name in _IN_PROGRESS)

    def tips(self, *branches: str | None) -> list[Tip | None]:
        """None stands for a branch that does not exist."""
        refs = [f"{HEADS}{branch}" if branch and "\n" not in branch else "" for branch in branches]
        asked = "".join(f"{ref}\n{ref}^{{commit}}:{NAME}\n{ref}\n" for ref in refs)
        output = self.git.read("cat-file", "--batch-check=%(objectname)", stdin=os.fsencode(asked))
        ids = [None if b" " in line else line.decode() for line in output.split(b"\n")[:-1]]
        if ids[0::3] != ids[2::3]:  # A branch moved between the questions.
            return self.tips(*branches)
        return [Tip(id, tree) if id else None for id, tree in zip(ids[::3], ids[1::3], strict=True)]

    def merge_base(self, one: str, other: str) -> str | None:
        """None if they share no history, or if `git gc` has deleted one of them."""
        return self.git.ask("merge-base", one, other).stdout.decode().strip() or None

    def lacks_tasks_of(self, ref: str) -> bool:
        """Whether the ref has changed the tracker's folder since it parted from HEAD."""
        fork = self.merge_base("HEAD", ref)
        return bool(fork and self.folder(fork).blobs != self.folder(ref).blobs)

    def steps(self, last: str, tip: str) -> dict[str, Steps]:
        """What the commits that are new since `last` did to the lines of each entity."""
        patches = self.git.ask(
            *("log", "--format=", "--patch", "--unified=0", "--text", "--no-merges", *_PLAIN_LOG),
            *("--no-color", "--no-ext-diff", "--no-textconv", "--full-history", f"{last}..{tip}"),
            *("--", *(f"{NAME}/{name}" for name in JSONL)),
        ).stdout
        found: dict[str, Steps] = {}
        kind: Kind = "issue"
        for line in patches.split(b"\n"):
            if line.startswith(b"diff "):
                kind = "spec" if line.endswith(b"specs.jsonl") else "issue"
            elif line.startswith((b"+", b"-")) and not line.startswith((b"+++", b"---")):
                for row in jsonl_file.parse("", kind, line[1:])[0].values():
                    steps = found.setdefault(row.entity.id, Steps([], []))
                    (steps.added if line.startswith(b"+") else steps.removed).append(row)
        return found

    def has_revert(self, last: str | None, tip: str) -> bool:
        """Whether a `git revert` has changed the JSONL files since `last`."""
        reverts = ("rev-list", "--max-count=1", "--full-history", "--grep=This reverts commit")
        paths = (f"{NAME}/{name}" for name in JSONL)
        return bool(last and self.git.ask(*reverts, f"{last}..{tip}", "--", *paths).stdout)

    def has_returned(self, tip: CommitFolder, name: str) -> bool:
        """Whether an earlier commit had the file as it is now, and a later one changed it."""
        found = self.git.read(
            *("log", "--format=%H", "--no-patch", "--max-count=2", *_PLAIN_LOG),
            *(f"--find-object={tip.blobs[name]}", tip.commit, "--", f"{NAME}/{name}"),
        )
        return len(found.split()) > 1

    def was_put_back(self, tip: CommitFolder, row: Row) -> bool:
        """Whether a commit once removed this entity's line, as when a revert is reverted."""
        found = self.git.read(
            *("log", "--format=%H", "--no-patch", "--max-count=3", *_PLAIN_LOG),
            *(f"-S{row.entity.uuid or row.entity.id}", tip.commit, "--"),
            *(f"{NAME}/{name}" for name in tip.jsonl_names(row.entity.kind)),
        )
        return len(found.split()) > 2

    def is_default(self, branch: str) -> bool:
        upstream = self.git.find("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
        if upstream is None:
            return branch in ("main", "master")
        return upstream == f"refs/remotes/origin/{branch}"

    def committed(self, names: Collection[str]) -> set[str]:
        """Those of the working files that are as some commit has them, so that git wrote them."""
        names = [name for name in names if "\n" not in name]
        if not names or self.head is None:
            return set()
        paths = os.fsencode("".join(f"{NAME}/{name}\n" for name in names))
        hashed = self.git.ask("hash-object", "--stdin-paths", stdin=paths).stdout.decode().split()
        blobs = dict(zip(names, hashed, strict=False))  # Git stops at a file that has just gone.
        found = {name for name, blob in blobs.items() if self.head.blobs.get(name) == blob}
        if len(found) < len(blobs):
            history = self._history()
            found |= {name for name, blob in blobs.items() if (name, blob) in history}
        return found

    def _history(self) -> set[tuple[str, str]]:
        """Each name with each id that it has had. Stashes are left out, as they hold edits."""
        listed = fields(
            self.git.read(
                *("log", "--format=", "--raw", "-z", "--no-abbrev", "-m", *_PLAIN_LOG),
                "--ignore-missing",
                *("--branches", "--tags", "--remotes", "HEAD", "FETCH_HEAD", "--", f"{NAME}/"),
            )
        )
        return {
            (path.removeprefix(f"{NAME}/"), about.split()[3])
            for about, path in zip(listed[::2], listed[1::2], strict=True)
        }
