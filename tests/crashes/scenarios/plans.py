from soda_state.commands import CreateTask, PlannedTask, PlanTasks


def plan(soda, repo):
    """Two of its tasks are alike, and one waits for a later one. Each has one link, as Trace sorts
    them by random ids.
    """
    root = soda.call(CreateTask("Milestone")).id
    return PlanTasks(
        [
            PlannedTask("Same", key="first", blocked_by=["second"]),
            PlannedTask("Same", key="second", parent=root),
        ]
    )


SCENARIOS = {"task.plan": plan, "task.plan:trace": plan}
