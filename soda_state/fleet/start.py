"""Before any money is spent: checking the input, and finding or starting the run."""

import fcntl
import hashlib
import shlex
import shutil
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from soda_state import AsyncClient, Rejected
from soda_state.commands import (
    Budget,
    CreateBranch,
    CreateTask,
    LimitRun,
    ListSettings,
    ReadCodeState,
    ReadWorkState,
    Run,
    ShowBudget,
    ShowRun,
    ShowStatus,
    StartRun,
    UpdateRun,
)
from soda_state.fleet import actors
from soda_state.fleet.drivers.base import Brief
from soda_state.fleet.options import Options
from soda_state.fleet.state import Fleet, Provider, Slot
from soda_state.log import Log

PLAN_TITLE = "Plan the run's specification"
_PLAN = (
    "Read the run's specification and the code. Then create the tasks that remain, with "
    "`task_plan` or `soda-state task create`. Make each small enough for one session, say how to "
    "tell that it is done, and name the tasks that block it. Do none of them, and change no file."
)


@dataclass(frozen=True)
class Plan:
    """What a fleet would do. Making one changes nothing."""

    options: Options
    root: Path
    state_folder: Path
    settings: dict[str, Any]
    branch: str
    open_tasks: int
    warnings: list[str]
    is_remote: bool = False

    def describe(self, *, with_commands: bool) -> list[str]:
        check = self.settings["check_command"]
        lines = [
            f"Slots: {self.options.slots}. Open tasks: {self.open_tasks}. Lands on: {self.branch}.",
            f"Check: {check or 'none'}",
        ]
        for agent in self.options.agents:
            brief = Brief(
                prompt="PROMPT",
                actor="ACTOR",
                task_id="TASK",
                worktree=Path("/WORKTREE"),
                scratch=Path("/SCRATCH"),
                check=check,
                dollars_left=self.options.max_cost,
                skip_approvals=self.options.skip_approvals,
                extra_args=agent.extra_args,
            )
            lines.append(f"{agent.driver.name}: {agent.driver.permissions(brief)}")
            if with_commands:
                lines.append(f"  {shlex.join(agent.driver.launch(brief).argv)}")
        return lines


async def make_plan(soda: AsyncClient, options: Options) -> Plan:
    """Raises `Rejected` for whatever would keep the fleet from working."""
    for agent in options.agents:
        if shutil.which(agent.driver.program) is None:
            text = f"{agent.driver.program} is not installed, not on PATH, or not executable."
            raise Rejected("tool_missing", text)
    status = await soda.call(ShowStatus())
    clone = await soda.clone()
    if clone and options.publish:
        raise Rejected("local_only", "Only a fleet on the writer's machine can take --publish.")
    root = clone.location.root if clone else Path(status.root or ".")
    state_folder = clone.state_folder if clone else Path(status.state_folder)
    run = await soda.call(ShowRun(status.run_id)) if status.run_id else None
    branch = options.branch or (run and run.branch) or time.strftime("fleet/%Y%m%d-%H%M%S")
    _check_git(root, branch)
    if run and run.branch and run.branch != branch:
        raise Rejected(
            "invalid",
            f"The current run lands on {run.branch}. Leave out --branch, or first run "
            "`soda-state run finish done`.",
        )
    settings = await read_settings(soda)
    if options.needs_check and not settings["check_command"]:
        raise Rejected(
            "invalid",
            "There is no check, so broken work would land. Run `soda-state init` or "
            "`soda-state settings set check_command LINE`, or give --no-check.",
        )
    work = await soda.call(ReadWorkState(comment_limit=0))
    has_finished = run and run.branch and work.closed
    if not (work.open or has_finished or options.spec or options.watch):
        raise Rejected(
            "invalid",
            "No task is open. Add one with `soda-state task create TITLE`, or give --spec FILE.",
        )
    warnings = await _check_limits(soda, options, run)
    if settings["require_review"] and options.slots == 1:
        warnings.append("A slot cannot review its own work, so that will wait for you. Give -n 2.")
    return Plan(
        options, root, state_folder, settings, branch, len(work.open), warnings, bool(clone)
    )


@asynccontextmanager
async def open_fleet(soda: AsyncClient, plan: Plan, log: Log) -> AsyncIterator[Fleet]:
    # Two fleets that start together must not each start a run.
    with actors.open_lock(plan.state_folder, "start") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run = await _prepare_run(soda, plan)
        suffix = actors.suffix_for_clone(plan.state_folder) if plan.is_remote else ""
    with ExitStack() as stack:
        names = actors.take_first_free(plan.state_folder, plan.options.slots, suffix)
        yield Fleet(
            soda=soda,
            options=plan.options,
            log=log,
            run=run,
            root=plan.root,
            state_folder=plan.state_folder,
            is_remote=plan.is_remote,
            settings=plan.settings,
            slots=[Slot(stack.enter_context(closing(actor))) for actor in names],
            providers=[Provider(agent) for agent in plan.options.agents],
        )


async def read_settings(soda: AsyncClient) -> dict[str, Any]:
    return {setting.name: setting.value for setting in (await soda.call(ListSettings())).settings}


async def _prepare_run(soda: AsyncClient, plan: Plan) -> Run:
    options, branch = plan.options, plan.branch
    spec_path = str(options.spec_path) if options.spec_path else None
    if (status := await soda.call(ShowStatus())).run_id is None:
        start = StartRun(options.spec or "", spec_path, branch=branch)
        await _unless_another_was_quicker(soda, start, f"fleet-run-{status.last_seq}")
    if (run := await soda.call(ShowRun())).branch is None:
        if (await soda.send(ReadCodeState(base=f"refs/heads/{branch}"))).error:
            branch = (await soda.call(CreateBranch(branch))).branch
        update = UpdateRun(run.id, branch=branch)
        await _unless_another_was_quicker(soda, update, f"fleet-branch-{run.id}")
        run = await soda.call(ShowRun())
    if options.spec and options.spec != run.spec_content:
        run = await soda.call(UpdateRun(run.id, options.spec, spec_path))
    if options.max_cost or options.max_tokens or options.max_seconds:
        await soda.call(LimitRun(run.id, options.max_cost, options.max_tokens, options.max_seconds))
    if options.spec and not (await soda.call(ReadWorkState(comment_limit=0))).open:
        # With this id, starting again after the work is done does not plan it a second time.
        digest = hashlib.sha256(f"{run.id} {options.spec}".encode()).hexdigest()[:16]
        planning = CreateTask(PLAN_TITLE, _PLAN, parent=run.root_task, priority=0)
        await soda.call(planning, id=f"fleet-plan-{digest}")
    return run


async def _unless_another_was_quicker(
    soda: AsyncClient, command: StartRun | UpdateRun, id: str
) -> None:
    """Fleets on different machines share no lock, so they share the command's id."""
    try:
        await soda.call(command, id=id)
    except Rejected as error:
        if error.code != "id_conflict":
            raise


async def _check_limits(soda: AsyncClient, options: Options, run: Run | None) -> list[str]:
    """Gives the warnings. A person's own command is never refused, as it may record its cost."""
    stored = await soda.call(ShowBudget(run.id)) if run else Budget("", 0, 0)
    max_tokens = options.max_tokens or stored.max_tokens
    has_other_limit = max_tokens or options.max_seconds or stored.max_seconds
    warnings = []
    for driver in (agent.driver for agent in options.agents):
        if (options.max_cost or stored.max_cost) and not driver.reports_dollars:
            text = f"{driver.name} reports no dollars, so --budget cannot hold it back."
            if driver.reports_tokens and not has_other_limit:
                raise Rejected("invalid", f"{text} Give --max-tokens or --for as well.")
            warnings.append(text)
        if max_tokens and not driver.reports_tokens:
            warnings.append(
                f"{driver.name} reports no tokens, so --max-tokens cannot hold it back."
            )
    return warnings


def _check_git(root: Path, branch: str) -> None:
    if not _git_agrees(root, "rev-parse", "--verify", "HEAD"):
        raise Rejected("invalid", f"A fleet needs a git repository with a commit, unlike {root}.")
    if not _git_agrees(root, "check-ref-format", "--branch", branch):
        raise Rejected("invalid", f"{branch!r} cannot be the name of a branch.")
    if not all(_git_agrees(root, "var", f"GIT_{who}_IDENT") for who in ("AUTHOR", "COMMITTER")):
        raise Rejected(
            "invalid",
            "Git has no identity to commit with. Run `git config user.name NAME` and "
            "`git config user.email ADDRESS`.",
        )


def _git_agrees(root: Path, *args: str) -> bool:
    return subprocess.run(["git", *args], cwd=root, capture_output=True).returncode == 0
