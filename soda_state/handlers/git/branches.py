"""Creating and deleting branches."""

from soda_state.commands.git import Branch, CreateBranch, DeleteBranch
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.db.runs import current_run
from soda_state.errors import Busy, Failed, Rejected
from soda_state.git.branch_names import BranchNames, check_name
from soda_state.git.checkout import HEADS, Checkout
from soda_state.git.merging import is_squashed_into
from soda_state.git.preparing import prepares_git, wait_for_locks
from soda_state.git.resolve_paths import holder_of
from soda_state.git.runner import CallerRunner, Plans, WriterRunner, new_mark, open_runner
from soda_state.git.staged_branches import NewBranch as NewBranch
from soda_state.git.staged_branches import StagedBranches


@prepares_git(CreateBranch)
def prepare_creation(command: CreateBranch, runner: CallerRunner) -> None:
    """A caller waits for another program's lock before it queues, which holds up nobody else."""
    wait_for_locks(runner, command.name, index=False)


@prepares_git(DeleteBranch)
def prepare_deletion(command: DeleteBranch, runner: CallerRunner) -> None:
    wait_for_locks(runner, command.branch, index=False, shared=("packed-refs.lock", "config.lock"))


@handles(CreateBranch, Effect.BRANCHES)
def create_branch(command: CreateBranch, ctx: CommandContext) -> Branch:
    staged = ctx.staged("branches", lambda: StagedBranches(open_runner(ctx)))
    plan = staged.add(ctx, command.name, command.base)
    return Branch(plan.name, plan.commit)


@handles(DeleteBranch, Effect.EXTERNAL)
def delete_branch(command: DeleteBranch, ctx: CommandContext) -> Branch:
    runner, plans, name = open_runner(ctx), Plans(ctx, str), command.branch
    commit = plans.last
    if commit is None or name in runner.branches():
        commit = plans.intend(_deletable_tip(runner, name, command.into))
        delete(runner, name, commit)
    # The branch's settings go too, or the next one of this name would inherit its upstream.
    keys = runner.find("config", "--local", "--name-only", "--get-regexp", r"^branch\.") or ""
    if any(key.rpartition(".")[0] == f"branch.{name}" for key in keys.split("\n")):
        config_lock = runner.shared_folder / "config.lock"
        runner.run("config", "--remove-section", f"branch.{name}", takes={config_lock: None})
    return Branch(name, commit)


def plan_branch(checkout: Checkout, name: str, base: str | None) -> NewBranch:
    check_name(checkout, name)
    commit = checkout.commit_of(base or "HEAD")
    return NewBranch(BranchNames(checkout).free(name), commit, new_mark())


def create(runner: WriterRunner, plan: NewBranch) -> None:
    try:
        runner.move_branch(plan.name, None, plan.commit, f"branch: Created ({plan.mark})")
    except Failed as error:
        if is_created(runner, plan):
            return
        if plan.name in runner.branches():
            raise Busy("locked", f"Another program took the name {plan.name!r}.") from error
        raise


def create_if_missing(
    ctx: CommandContext, name: str, commit: str, *, may_follow_origin: bool
) -> None:
    """As with `git switch`, a branch that only `origin` has starts from there."""
    runner = open_runner(ctx)
    if name in runner.branches():
        return
    if may_follow_origin:
        commit = runner.find_commit(f"refs/remotes/origin/{name}") or commit
    plan = plan_branch(runner, name, commit)
    if plan.name != name:
        raise Rejected(
            "conflict", f"Other branches' names keep git from making {name!r}. Choose another."
        )
    create(runner, plan)


def is_created(runner: WriterRunner, plan: NewBranch) -> bool:
    return runner.logged(plan.name, plan.mark) is not None


def delete(runner: WriterRunner, name: str, commit: str) -> None:
    takes = {
        **runner.ref_locks(name, ""),
        runner.shared_folder / "packed-refs.lock": "",
        runner.shared_folder / "packed-refs.new": None,
    }
    try:
        runner.run("update-ref", "--no-deref", "-d", HEADS + name, commit, takes=takes)
    except Failed:
        if name in runner.branches():
            raise


def milestone_branch(checkout: Checkout) -> str:
    """Where work is merged unless the caller says otherwise."""
    run = current_run(checkout.ctx.db)
    if branch := (run and run.branch) or checkout.branch():
        return branch
    raise Rejected("invalid", "No run names a branch, and your HEAD is detached. Give into.")


def _deletable_tip(checkout: Checkout, name: str, into: str | None) -> str:
    commit = checkout.tip_of(name)
    if holder := holder_of(checkout, name):
        raise Rejected(
            "wrong_status",
            f"The branch {name!r} is checked out, or being rebased or bisected, in {holder.path}. "
            "Switch that to another branch, or remove the worktree.",
        )
    into = into or milestone_branch(checkout)
    if into == name:
        raise Rejected("invalid", f"Give into: a branch other than {name!r} that has its commits.")
    target = checkout.tip_of(into)
    if not checkout.is_ancestor(commit, target) and not is_squashed_into(checkout, commit, target):
        raise Rejected(
            "wrong_status",
            f"The branch {name!r} has commits that {into!r} lacks. Merge it first, or give into.",
        )
    return commit
