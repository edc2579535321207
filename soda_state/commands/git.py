"""Git: the state of the code, branches, commits, merges and a worktree for each agent."""

from typing import Annotated, Literal

from msgspec import Meta

from soda_state.commands.base import Command, Name, Query, Result, Words, about
from soda_state.errors import Rejected

FilePath = Annotated[str, Meta(min_length=1, max_length=4096)]
NewBranch = Annotated[Name, about("The new branch. If it is taken, -2, -3 and so on is added.")]
Base = Annotated[Name | None, about("The commit that it starts from; by default your HEAD.")]
InWorktree = Annotated[
    FilePath | None, about("Use this worktree, by branch or path, instead of your own checkout.")
]
_MILESTONE = "by default the current run's branch, else the one that you are on"


class Commit(Result):
    id: str
    subject: str
    author: str
    committed_at: str


class ChangedFile(Result):
    """A binary file has no counts of lines. `old_path` is set for a renamed one."""

    path: str
    status: Literal["added", "modified", "deleted", "renamed"]
    insertions: int | None
    deletions: int | None
    old_path: str | None = None

    def as_text(self) -> str:
        name = f"{self.old_path} -> {self.path}" if self.old_path else self.path
        lines = "binary" if self.insertions is None else f"+{self.insertions} -{self.deletions}"
        return f"{self.status} {name} ({lines})"


class Diff(Result):
    """What the commits changed, from the merge base to HEAD."""

    files: list[ChangedFile]
    insertions: int
    deletions: int

    def as_text(self) -> str:
        count = f"{len(self.files)} file{'' if len(self.files) == 1 else 's'}"
        total = f"{count}, +{self.insertions} -{self.deletions}"
        return "\n".join([total, *(file.as_text() for file in self.files)])


class CodeState(Result):
    """`branch` is null on a detached HEAD, `head` before the first commit, `diff` with no base.

    Commits come newest first. A path that is `conflicted` is also `unstaged`.
    """

    branch: str | None
    head: str | None
    staged: list[str]
    unstaged: list[str]
    untracked: list[str]
    conflicted: list[str]
    base: str | None
    commits: list[Commit]
    diff: Diff | None


class Branch(Result):
    """A branch, and the commit at its tip."""

    branch: str
    commit: str


class CheckedOut(Branch):
    """`changed_tasks` names the tasks that differ because the tracker's files did."""

    changed_tasks: list[str]


class Committed(Result):
    """`commit` is null if nothing had changed."""

    commit: str | None
    branch: str | None
    paths: list[str]


class Merged(Result):
    """`commit` is the new tip of `into`, or null if that held every commit already."""

    into: str
    commit: str | None
    changed_tasks: list[str]


class Worktree(Result):
    path: str
    branch: str | None
    commit: str | None
    is_main: bool = False


class Worktrees(Result):
    worktrees: list[Worktree]


class ReadCodeState(Query[CodeState]):
    """Show the branch, what is uncommitted, and the commits and their diff since a base."""

    kind = "git.state"
    origin = ("folder",)

    base: Annotated[
        Name | None, about("Compare with this commit; by default the current run's base.")
    ] = None
    worktree: InWorktree = None
    run_id: Annotated[
        Name | None, about("List this run's commits: those on its branch while it was current.")
    ] = None

    def __post_init__(self) -> None:
        if self.base and self.run_id:
            raise Rejected("invalid", "git.state takes either base or run_id, and not both.")


class CreateBranch(Command[Branch]):
    """Create a branch, without switching to it."""

    kind = "git.branch"
    positional = ("name",)
    origin = ("environment",)
    prepared = True

    name: NewBranch
    base: Base = None


class CheckoutBranch(Command[CheckedOut]):
    """Switch your checkout to a branch. It is refused if that would overwrite anyone's work."""

    kind = "git.checkout"
    positional = ("branch",)
    origin = ("environment", "tracker")
    prepared = True

    branch: Annotated[Name, about("A local branch.")]
    follow_tasks: Annotated[
        bool, about("Take the branch's tracker files, instead of carrying the live ones across.")
    ] = False


class CommitFiles(Command[Committed]):
    """Commit the named files as they are now, and nothing that others have staged. Hooks run."""

    kind = "git.commit"
    positional = ("paths",)
    origin = ("author", "branch", "environment", "folder", "ignore_file", "tracker")
    prepared = True

    message: Annotated[Words, about("The commit message.")]
    paths: Annotated[
        list[FilePath],
        about(
            "Files or folders, never patterns, from the top of the checkout. "
            "One that starts with ./ or ../ is taken from your current folder."
        ),
    ] = []
    all: Annotated[bool, about("Commit every change, new files too, except the tracker's.")] = False
    branch: Annotated[
        Name | None,
        about("Refuse unless the checkout is on this branch; by default the one it is on now."),
    ] = None
    worktree: InWorktree = None
    allow_conflict_markers: Annotated[
        bool, about("Commit files even if they seem to hold an unresolved conflict.")
    ] = False
    allow_empty: Annotated[bool, about("Make a commit even if nothing has changed.")] = False

    def __post_init__(self) -> None:
        if bool(self.paths) == self.all and (self.all or not self.allow_empty):
            raise Rejected("invalid", "git.commit needs either paths or all, and not both.")


class CommitTasks(Command[Committed]):
    """Commit the tasks, and nothing else, on the target; under Trace, in the main checkout."""

    kind = "task.commit"
    origin = ("author", "environment", "tracker")
    prepared = True

    message: Annotated[Words, about("The commit message.")] = "Update tasks"
    branch: Annotated[Name | None, about("Refuse unless they would go on this branch.")] = None


class MergeBranch(Command[Merged]):
    """Merge one branch into another, from any worktree. On a conflict nothing changes."""

    kind = "git.merge"
    positional = ("branch",)
    origin = ("author", "environment", "tracker")
    prepared = True

    branch: Annotated[Name, about("The branch to take commits from.")]
    into: Annotated[Name | None, about(f"The branch that gets them; {_MILESTONE}.")] = None
    message: Annotated[Words | None, about("The message, if a merge commit is needed.")] = None
    force: Annotated[bool, about("Merge into the target without its check or review.")] = False


class DeleteBranch(Command[Branch]):
    """Delete a branch that has been merged."""

    kind = "git.delete_branch"
    positional = ("branch",)
    destructive = True
    origin = ("environment",)
    prepared = True

    branch: Annotated[Name, about("The branch to delete.")]
    into: Annotated[Name | None, about(f"Where it was merged; {_MILESTONE}.")] = None


class AddWorktree(Command[Worktree]):
    """Add a checkout on a fresh branch. It shares this project, its memory and its tasks."""

    kind = "worktree.add"
    positional = ("branch",)
    origin = ("environment", "folder")
    prepared = True

    branch: NewBranch
    base: Base = None
    path: Annotated[
        FilePath | None,
        about("A new or empty folder; by default one in the setting worktree_root."),
    ] = None


class ListWorktrees(Query[Worktrees]):
    """List the checkouts, the main one first."""

    kind = "worktree.list"


class RemoveWorktree(Command[Worktree]):
    """Remove a worktree that holds no uncommitted work. Its branch stays."""

    kind = "worktree.remove"
    positional = ("worktree",)
    destructive = True
    origin = ("environment", "folder")
    prepared = True

    worktree: Annotated[FilePath, about("Its branch or its path.")]
    discard_ignored: Annotated[bool, about("Delete its ignored files too.")] = False
