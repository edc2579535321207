from soda_state import commands as c
from soda_state.commands.attempts import OpenApproval, OpenAttempt, TryCheck
from tests.crashes.callers import Prepared
from tests.git.helpers import commit, write


def at_work(soda, name="a.txt"):
    begun = soda.call(c.BeginTask(soda.call(c.CreateTask(f"Write {name}")).id))
    write(begun.path, {name: "Written\n"})
    return begun


def open_attempt(soda, repo):
    soda.call(c.CreateTask("Write the parser"))
    return OpenAttempt(c.BeginTask(), "main")


def begin(soda, repo):
    """It takes over the work of an earlier attempt."""
    soda.call(c.ReleaseTask(at_work(soda).task.id))
    return Prepared(c.BeginTask())


def land(soda, repo):
    soda.call(c.ChangeSetting("check_command", "test -e a.txt -a -e b.txt"))
    at_work(soda)
    commit(repo, {"b.txt": "Landed meanwhile\n"})
    return Prepared(c.LandTask())


def request_review(soda, repo):
    at_work(soda)
    return Prepared(c.RequestReview())


def approval_of_another(soda):
    begun = soda.call(c.BeginTask(soda.call(c.CreateTask("Write a.txt")).id), actor="author")
    write(begun.path, {"a.txt": "Written\n"})
    return c.ApproveTask(soda.call(c.RequestReview(), actor="author").id)


def request_changes(soda, repo):
    at_work(soda)
    return c.RequestChanges(soda.call(c.RequestReview()).id, "Add a test")


def last_release(soda, repo):
    soda.call(c.ChangeSetting("max_attempts", 1))
    return c.ReleaseTask(at_work(soda).task.id, "Hopeless")


def hand_back(soda, repo):
    soda.call(c.ChangeSetting("max_attempts", 1))
    return c.HandBackTask(at_work(soda).task.id, "The quota ran out")


def revert(soda, repo):
    for name in ("a.txt", "b.txt"):
        at_work(soda, name)
        soda.call(c.LandTask())
    return Prepared(c.RevertTask(reason="It leaks", by_actor=soda.actor))


def prune(soda, repo):
    soda.call(c.CloseTask(at_work(soda).task.id, force=True))
    return Prepared(c.PruneWorktrees())


def check(soda, repo):
    soda.call(c.ChangeSetting("check_command", "test -e a.txt"))
    at_work(soda)
    return Prepared(c.RunCheck())


SCENARIOS = {
    "project.check": check,
    "project.try_check": lambda soda, repo: Prepared(TryCheck("true")),
    "task.approve": lambda soda, repo: Prepared(approval_of_another(soda)),
    "task.begin": begin,
    "task.hand_back": hand_back,
    "task.hand_back:trace": hand_back,
    "task.land": land,
    "task.land:trace": land,
    "task.open_approval": lambda soda, repo: OpenApproval(approval_of_another(soda)),
    "task.open_attempt": open_attempt,
    "task.open_attempt:trace": open_attempt,
    "task.release:last-attempt:trace": last_release,
    "task.request_changes": request_changes,
    "task.request_changes:trace": request_changes,
    "task.request_review": request_review,
    "task.revert": revert,
    "task.revert:trace": revert,
    "worktree.prune": prune,
}
