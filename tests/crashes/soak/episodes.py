"""Short sequences that between them use every command, and leave marks that can be counted.

`e.mark` is the id of the next command. Writing it into a store lets the checker find the effect.
"""

from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from soda_state import commands as c
from soda_state.commands.attempts import OpenApproval, OpenAttempt, TryCheck
from soda_state.commands.forges import AddForgeTasks, ForgeTask
from soda_state.commands.mirrors import CaptureWork, FetchWork, SendWork
from soda_state.commands.publishing import MergeUpstream
from soda_state.commands.upkeep import MigratePlugin
from soda_state.contrib.langgraph.commands import CopyThread, DeleteThreadRuns
from soda_state.landing import landing_queue
from soda_state.system import files
from tests.support import git, project_of, wait_until
from tests.upkeep.support import save_checkpoint


def outputs(e):
    for _ in range(6):
        e.submit(c.RecordOutput("executor", e.mark, iteration_id=e.site.iteration), "outputs")
    output = e.call(c.RecordOutput("executor", "draft", iteration_id=e.site.iteration))
    e.submit(c.UpdateOutput(output.id, content="x" * 100_000))


def inputs(e):
    first = e.call(c.AddInput(e.mark, run_id=e.site.run), "inputs")
    e.submit(c.AddInput(e.mark, run_id=e.site.run), "inputs")
    e.submit(c.ConsumeInputs([first.id]))
    e.submit(c.ForwardInput(first.id), expected=["wrong_status"])
    e.call(c.TakeInputs(e.site.run, limit=1))


def messages(e):
    question = e.call(c.SendMessage(e.mark, "human"), "messages", actor="asker")
    reply = e.call(c.SendMessage(e.mark, reply_to=question.id), "messages")
    e.call(c.AckMessages([reply.id]), actor="asker")
    e.submit(c.DismissAttention("flaky"))


def memory(e):
    for _ in range(4):
        e.submit(c.AppendMemory(e.mark), "memory")
    e.call(c.EditMemory("never written", "anything"), expected=["not_found"])
    old = e.client.call(c.ReadMemory())
    new = e.call(c.ReplaceMemory(f"{old.text}edited\n", old.version), expected=["stale_version"])
    if new.receipt.error is None:
        e.call(c.RestoreMemory(new.sent.if_version, new.version), expected=["stale_version"])
    else:
        e.call(c.RestoreMemory("unknown"), expected=["not_found"])


def a_run(e):
    run = e.call(c.StartRun(e.mark), "runs")
    iteration = e.call(c.BeginIteration(e.mark, run.id), "iterations")
    e.submit(c.FinishIteration("continue", iteration.id))
    e.submit(c.UpdateIteration(iteration.id, outcome="stuck"))
    e.submit(c.UpdateRun(run.id, branch="main"))
    e.submit(c.LimitRun(run.id, max_cost=20, max_seconds=3600))
    e.submit(c.NoteQuota("claude", "Its quota is used up.", 60))
    e.submit(c.PauseRun(run.id))
    early = e.call(c.BeginIteration(f"retried {e.mark}", run.id), expected=["wrong_status"])
    e.submit(c.ResumeRun(run.id))
    e.call(c.RetryCommand(early.receipt.id))
    e.submit(c.DismissFailures([early.receipt.id]))
    e.submit(c.FinishRun("done", run.id))


def an_aborted_run(e):
    run = e.call(c.StartRun("To be aborted"))
    e.submit(c.AbortRun(run.id))
    e.submit(c.DeleteRun(run.id))


def maintenance(e):
    e.submit(c.ChangeSetting("child_timeout_seconds", 120))
    unwanted = e.mark
    e.submit(MigratePlugin(), expected=["dropped"])
    e.call(c.DropCommand(unwanted), expected=["wrong_status"])
    e.submit(c.PruneJournal())
    e.submit(c.UseTracker(e.site.tracker, e.site.trace_home))


def comments(e):
    for _ in range(3):
        e.submit(c.CommentOnTask(e.site.task, e.mark), "comments")


def a_claim(e):
    task = e.call(c.CreateTask(e.mark), "tracker")
    e.call(c.ClaimTask(task.id))
    e.submit(c.RenewClaim(task.id))
    e.submit(c.ReleaseTask(task.id, e.mark), "tracker")
    e.call(c.ClaimTask(task.id))
    e.submit(c.HandBackTask(task.id, e.mark), "tracker")
    e.submit(c.CloseTask(task.id, e.mark), "tracker")
    e.submit(c.ReopenTask(task.id, e.mark), "tracker")


def a_blocked_task(e):
    task = e.call(c.CreateTask(e.mark, blocked_by=[e.site.task]), "tracker")
    e.submit(c.UnlinkTasks(e.site.task, "blocks", task.id))
    e.submit(c.LinkTasks(task.id, "related", e.site.task))
    e.submit(c.BlockTask(task.id, e.mark), "tracker")
    e.submit(c.UnblockTask(task.id, e.mark), "tracker")
    e.submit(c.UpdateTask(task.id, description=e.mark), "tracker")


def a_plan(e):
    part = c.PlannedTask(e.mark, key="part", parent="whole")
    e.call(c.PlanTasks([part, c.PlannedTask("The whole", key="whole")]), "tracker")


def a_spec(e):
    if e.site.tracker != "sudocode":
        comments(e)  # A successor finds its place by each episode's first command.
        return
    spec = e.call(c.CreateSpec("A spec", e.mark), "tracker")
    e.submit(c.CommentOnSpec(spec.id, e.mark, e.site.task), "tracker")
    e.submit(c.SetTrackerMode("markdown"))
    e.submit(c.UpdateSpec(spec.id, tags=[e.mark]), "tracker")
    e.submit(c.SyncTracker())
    e.submit(c.LoadTasks("no-such-branch"), expected=["not_found"])  # A load would drop marks.
    e.submit(c.SetTrackerMode("jsonl"))
    e.submit(c.InstallMergeDriver())
    e.submit(c.ImportTasks(f'{{"title": "{e.mark}"}}'), "tracker")
    e.submit(AddForgeTasks([ForgeTask(e.mark, "A review", "")]), "tracker")


def commits(e):
    e.submit(c.CreateBranch(e.mark), "branches")
    _write(e.site.repo / e.mark)
    e.submit(c.CommitFiles(e.mark, [e.mark]), "commits")
    e.submit(c.CommitTasks())


def a_worktree(e):
    worktree = e.call(c.AddWorktree(f"work-{e.mark}"))
    side = e.call(c.CreateBranch(f"side-{e.mark}")).branch
    e.call(c.CheckoutBranch(side), checkout=worktree.path)
    _write(Path(worktree.path, e.mark))
    e.call(c.CommitFiles(e.mark, [e.mark]), "merged", checkout=worktree.path)
    e.call(c.MergeBranch(side, into="main", force=True))
    e.call(c.RemoveWorktree(side))
    e.submit(c.DeleteBranch(side, into="main"))
    e.submit(c.DeleteBranch(worktree.branch, into="main"))


def a_landing(e):
    name, author, reviewer = e.mark, f"author-{e.mark}", f"reviewer-{e.mark}"
    task = e.call(c.CreateTask("To be landed"))
    e.call(OpenAttempt(c.BeginTask(task.id), "main"), actor=author)
    _write(Path(_begin(e, c.BeginTask(task.id), author).path, name))
    e.see_through(c.RequestReview(message="Add a file"), author)
    _begin(e, c.BeginTask(task.id, review=True), reviewer)
    e.call(c.RequestChanges(task.id, e.mark), "tracker", actor=reviewer)
    _begin(e, c.BeginTask(task.id), author)
    e.see_through(c.RunCheck(), author)
    e.see_through(TryCheck("true"), author)
    e.see_through(c.LandTask(message="Land a file"), author)
    e.see_through(c.RevertTask(task.id), reviewer)
    e.see_through(c.PruneWorktrees(), reviewer)


def an_approval(e):
    name, author, person = e.mark, f"author-{e.mark}", f"person-{e.mark}"
    task = e.call(c.CreateTask("To be approved"))
    _write(Path(_begin(e, c.BeginTask(task.id), author).path, name))
    e.see_through(c.RequestReview(message="Add a file"), author)
    e.call(OpenApproval(c.ApproveTask(task.id)), actor=person)
    e.see_through(c.ApproveTask(task.id), person)
    e.see_through(c.RevertTask(task.id), person)
    e.see_through(c.PruneWorktrees(), person)


def a_mirror(e):
    """The writer's folder is sent its own image, as by a clone that has changed nothing."""
    name, author = e.mark, f"far-{e.mark}"
    task = e.call(c.CreateTask("To be mirrored"))
    begun = _begin(e, c.BeginTask(task.id), author)
    _write(Path(begun.path, name))
    e.see_through(CaptureWork(begun.claim_id), author)
    fetched = e.client.send(FetchWork(begun.claim_id, [])).result  # A replay finds no folder.
    e.see_through(
        SendWork(begun.claim_id, b64decode(fetched["bundle"]) if fetched else b""), author
    )
    e.see_through(c.LandTask(), author)
    e.see_through(c.PruneWorktrees(), author)


def a_handover(e):
    """The first holder comes back too late, and the second fails its check once."""
    name, stale, heir = e.mark, f"stale-{e.mark}", f"heir-{e.mark}"
    task = e.call(c.CreateTask("To be handed over"))
    _write(Path(_begin(e, c.BeginTask(task.id), stale).path, name))
    e.call(c.ReleaseTask(task.id, force=True))
    bad = Path(_begin(e, c.BeginTask(task.id), heir).path, "bad")
    e.see_through(c.LandTask(), stale, "lease_expired")
    _write(bad)
    if e.see_through(c.LandTask(), heir, "check_failed").receipt.error:
        bad.unlink(missing_ok=True)
        e.see_through(c.LandTask(), heir)
    e.see_through(c.PruneWorktrees(), heir)


def a_batch(e):
    """Four land at once, since no check can start until all have come. One fails at first."""
    actors = [f"member-{number}-{e.mark}" for number in range(4)]
    paths = {}
    for actor in actors:
        task = e.call(c.CreateTask("To be landed in a batch"))
        paths[actor] = Path(_begin(e, c.BeginTask(task.id), actor).path, actor)
        _write(paths[actor])

    def land(number, actor):
        strand, bad = e.strand(number), paths[actor].with_name("bad")
        if number == 3:
            _write(bad)
        if strand.see_through(c.LandTask(), actor, "check_failed").receipt.error:
            assert number == 3, f"{actor} was blamed for another's change"
            bad.unlink(missing_ok=True)
            strand.see_through(c.LandTask(), actor)

    def have_all_come():
        queued = {entry.actor for entry in landing_queue.entries(project)}
        return all(actor in queued or one.done() for actor, one in landings.items())

    project = project_of(e.site.repo)
    with ThreadPoolExecutor(len(actors)) as threads:
        with files.locked(project.runtime / "actors" / "slot.1"):
            landings = {a: threads.submit(land, n, a) for n, a in enumerate(actors, 1)}
            wait_until(have_all_come, "the members to join the queue")
        for landing in landings.values():
            landing.result()
    e.see_through(c.PruneWorktrees(), actors[0])


def a_publication(e):
    """Upstream's commit changes no file, so that it conflicts with no other episode."""
    first = git(e.site.repo, "rev-list", "--max-parents=0", "main")
    theirs = git(e.site.repo, "commit-tree", "-p", first, "-m", "Upstream", f"{first}^{{tree}}")
    e.see_through(MergeUpstream("main", "team/main", theirs), "publisher")
    e.see_through(c.PublishRun(base="main"), "publisher")


def _begin(e, command, actor):
    """Other episodes pause and abort runs."""
    while (begun := e.see_through(command, actor)).reason == "paused":
        e.call(c.StartRun("For landing"))
    return begun


def threads(e):
    for _ in range(3):
        e.submit(save_checkpoint("shared", e.mark), "checkpoints")
    own = e.mark
    e.submit(save_checkpoint(own))
    e.submit(CopyThread(own, f"{own} copy"))
    e.submit(c.PruneThreads([own]))
    e.submit(DeleteThreadRuns([own]))
    e.submit(c.ClearThread(own))


def _write(path):
    """A replay must not touch a file that is being committed, nor bring back a worktree."""
    if path.parent.is_dir() and not path.exists():
        path.touch()


EPISODES = [
    outputs,
    inputs,
    messages,
    memory,
    a_run,
    an_aborted_run,
    maintenance,
    comments,
    a_claim,
    a_blocked_task,
    a_plan,
    a_spec,
    commits,
    a_worktree,
    threads,
    a_landing,
    an_approval,
    a_mirror,
    a_handover,
    a_batch,
    a_publication,
]
