"""Creating and deleting branches."""

import os
from itertools import count

import msgspec

from soda_state.commands.git import Branch, CreateBranch, DeleteBranch
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.db.runs import current_run
from soda_state.errors import Busy, Failed, Rejected
from soda_state.git.checkout import HEADS, Checkout
from soda_state.git.resolve_paths import holder_of
from soda_state.git.runner import Attempts, GitRunner, new_mark, open_runner

_LONGEST_PART_BYTES = 240  # A file's name, less room for a number and `.lock`.


class NewBranch(msgspec.Struct):
    name: str
    commit: str
    mark: str


@handles(CreateBranch, Effect.EXTERNAL)
def create_branch(command: CreateBranch, ctx: CommandContext) -> Branch:
    runner, attempts = open_runner(ctx), Attempts(ctx, NewBranch)
    plan = attempts.last
    if plan is None or not is_created(runner, plan):
        plan = attempts.intend(plan_branch(runner, command.name, command.base))
        create(runner, plan)
    return Branch(plan.name, plan.commit)


@handles(DeleteBranch, Effect.EXTERNAL)
def delete_branch(command: DeleteBranch, ctx: CommandContext) -> Branch:
    runner, attempts, name = open_runner(ctx), Attempts(ctx, str), command.branch
    commit = attempts.last
    if commit is None or name in runner.branches():
        commit = attempts.intend(_deletable_tip(runner, name, command.into))
        delete(runner, name, commit)
    # Or the next branch of this name would inherit its upstream.
    keys = runner.find("config", "--local", "--name-only", "--get-regexp", r"^branch\.") or ""
    if any(key.rpartition(".")[0] == f"branch.{name}" for key in keys.split("\n")):
        config_lock = runner.shared_folder / "config.lock"
        runner.run("config", "--remove-section", f"branch.{name}", takes={config_lock: None})
    return Branch(name, commit)


def plan_branch(checkout: Checkout, name: str, base: str | None) -> NewBranch:
    _check_name(checkout, name)
    commit, branches = checkout.commit_of(base or "HEAD"), checkout.branches()
    if parent := next((b for b in branches if name.startswith(f"{b}/")), None):
        raise Rejected(
            "conflict",
            f"Git cannot have both the branch {parent!r} and {name!r}. Choose another name.",
        )

    def is_free(candidate: str) -> bool:
        # On a case-insensitive disk, the file reveals a name that differs only in case.
        return not (checkout.shared_folder / HEADS / candidate).is_file() and not any(
            f"{branch}/".startswith(f"{candidate}/") for branch in branches
        )

    candidates = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return NewBranch(next(filter(is_free, candidates)), commit, new_mark())


def create(runner: GitRunner, plan: NewBranch) -> None:
    try:
        runner.move_branch(plan.name, None, plan.commit, f"branch: Created ({plan.mark})")
    except Failed as error:
        if is_created(runner, plan):
            return
        if plan.name in runner.branches():
            raise Busy("locked", f"Another program took the name {plan.name!r}.") from error
        raise


def is_created(runner: GitRunner, plan: NewBranch) -> bool:
    return runner.logged(plan.name, plan.mark) is not None


def delete(runner: GitRunner, name: str, commit: str) -> None:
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
            f"The branch {name!r} is checked out in {holder.path}. Switch that to another "
            "branch, or remove the worktree.",
        )
    into = into or milestone_branch(checkout)
    if into == name:
        raise Rejected("invalid", f"Give into: a branch other than {name!r} that has its commits.")
    if not checkout.is_ancestor(commit, checkout.tip_of(into)):
        raise Rejected(
            "wrong_status",
            f"The branch {name!r} has commits that {into!r} lacks. Merge it first, or give into.",
        )
    return commit


def _check_name(checkout: Checkout, name: str) -> None:
    if (
        name.startswith("-")
        or name in ("HEAD", "@")
        or "\0" in name
        or max(map(len, os.fsencode(name).split(b"/"))) > _LONGEST_PART_BYTES
        or checkout.ask("check-ref-format", HEADS + name).status != 0
    ):
        raise Rejected(
            "invalid",
            f"{name!r} cannot be the name of a branch. Use a short one such as feature/login, "
            "with no spaces, no leading - and none of ~^:?*[\\.",
        )
