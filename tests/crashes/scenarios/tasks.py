from soda_state.commands import (
    BlockTask,
    ClaimTask,
    CloseTask,
    CommentOnTask,
    CreateTask,
    LinkTasks,
    ReleaseTask,
    RenewClaim,
    ReopenTask,
    UnblockTask,
    UnlinkTasks,
    UpdateTask,
    UseTracker,
)


def tasks(soda, *titles):
    return [soda.call(CreateTask(title)).id for title in titles]


def create_first(soda, repo):
    return CreateTask("The very first")


def create_a_linked_duplicate(soda, repo):
    parent, first, second, _ = tasks(soda, "Milestone", "Schema", "Queue", "Writer")
    return CreateTask("Writer", parent=parent, blocked_by=[first, second])


def update(soda, repo):
    task, parent = tasks(soda, "Schema", "Milestone")
    return UpdateTask(task, title="Tables", parent=parent, priority=0)


def comment_again(soda, repo):
    (task,) = tasks(soda, "Schema")
    soda.call(CommentOnTask(task, "Still failing"))
    return CommentOnTask(task, "Still failing")


def close_a_claimed_task(soda, repo):
    tasks(soda, "Schema")
    claim = soda.call(ClaimTask())
    return CloseTask(claim.task.id, "Done", claim_id=claim.claim_id)


def reopen(soda, repo):
    (task,) = tasks(soda, "Schema")
    soda.call(CloseTask(task))
    return ReopenTask(task, "A test fails")


def block(soda, repo):
    tasks(soda, "Schema")
    return BlockTask(soda.call(ClaimTask()).task.id, "Needs a key")


def unblock(soda, repo):
    (task,) = tasks(soda, "Schema")
    soda.call(BlockTask(task, "Needs a key"))
    return UnblockTask(task, "Got it")


def link(soda, repo):
    first, second = tasks(soda, "Schema", "Queue")
    return LinkTasks(first, "blocks", second)


def unlink(soda, repo):
    linked = soda.call(link(soda, repo))
    return UnlinkTasks(linked.source, linked.type, linked.target)


def claim_one_of_two(soda, repo):
    tasks(soda, "Schema", "Queue")
    return ClaimTask()


def renew(soda, repo):
    tasks(soda, "Schema")
    return RenewClaim(soda.call(ClaimTask()).task.id, lease_seconds=7200)


def release(soda, repo):
    tasks(soda, "Schema")
    return ReleaseTask(soda.call(ClaimTask()).task.id, "Out of my depth")


def use_tracker(soda, repo):
    return UseTracker("sudocode")


_ON_BOTH = {
    "task.create": create_a_linked_duplicate,
    "task.update": update,
    "task.comment": comment_again,
    "task.close": close_a_claimed_task,
    "task.link": link,
    "task.unlink": unlink,
    "task.claim": claim_one_of_two,
    "task.release": release,
    "task.create:first": create_first,
}
SCENARIOS = {
    **_ON_BOTH,
    **{f"{name}:trace": scenario for name, scenario in _ON_BOTH.items()},
    # These take the same steps as task.close.
    "task.reopen": reopen,
    "task.block": block,
    "task.unblock": unblock,
    "task.renew": renew,
    "tracker.use": use_tracker,
}
