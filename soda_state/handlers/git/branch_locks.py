"""A caller waits for another program's lock on a branch before it queues its command."""

from soda_state.commands.git import CreateBranch, DeleteBranch
from soda_state.git.preparing import prepares_git, wait_for_locks
from soda_state.git.runner import CallerRunner


@prepares_git(CreateBranch)
def prepare_creation(command: CreateBranch, runner: CallerRunner) -> None:
    wait_for_locks(runner, command.name, index=False)


@prepares_git(DeleteBranch)
def prepare_deletion(command: DeleteBranch, runner: CallerRunner) -> None:
    wait_for_locks(runner, command.branch, index=False, shared=("packed-refs.lock", "config.lock"))
