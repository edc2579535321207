from soda_state.commands import (
    AddWorktree,
    CheckoutBranch,
    CommitFiles,
    CommitTasks,
    CreateBranch,
    CreateTask,
    DeleteBranch,
    MergeBranch,
    RemoveWorktree,
)
from tests.git.helpers import branch_with, write
from tests.support import git


def branch(soda, repo):
    git(repo, "branch", "topic")
    return CreateBranch("topic")


def checkout(soda, repo):
    branch_with(repo, "topic", {"README.md": "Changed\n", "src/new.py": "new\n"})
    write(repo, {"notes.txt": "Not committed\n"})
    return CheckoutBranch("topic")


def commit(soda, repo):
    write(repo, {"mine.txt": "Mine\n", "theirs.txt": "Theirs\n"})
    git(repo, "add", "theirs.txt")
    return CommitFiles("Add mine", ["mine.txt"])


def merge(soda, repo):
    branch_with(repo, "topic", {"README.md": "Changed\n"})
    git(repo, "commit", "--allow-empty", "--message=Diverge")
    return MergeBranch("topic")


def merge_tasks(soda, repo):
    """The branch brings one task, and another is live but not committed."""
    soda.call(CreateTask("Old"))
    soda.call(CommitTasks())
    git(repo, "checkout", "-b", "topic")
    soda.call(CreateTask("Brought"))
    soda.call(CommitTasks())
    soda.call(CheckoutBranch("main", follow_tasks=True))
    soda.call(CreateTask("Live"))
    return MergeBranch("topic")


def delete_branch(soda, repo):
    git(repo, "branch", "--track", "topic", "main")
    return DeleteBranch("topic")


def add_worktree(soda, repo):
    return AddWorktree("agent")


def remove_worktree(soda, repo):
    soda.call(AddWorktree("agent"))
    return RemoveWorktree("agent")


def commit_tasks(soda, repo):
    soda.call(CreateTask("Write the parser"))
    return CommitTasks()


SCENARIOS = {
    "git.branch": branch,
    "git.checkout": checkout,
    "git.commit": commit,
    "git.delete_branch": delete_branch,
    "git.merge": merge,
    "git.merge:tasks": merge_tasks,
    "task.commit": commit_tasks,
    "worktree.add": add_worktree,
    "worktree.remove": remove_worktree,
}
